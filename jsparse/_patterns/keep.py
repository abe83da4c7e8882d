"""Patterns that keep the entries which meet a condition, in their old places."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core.host import is_known
from jsparse._core.limits import MAX_INDEX
from jsparse._core.status import limited, make_status, raise_on_error
from jsparse._patterns import host
from jsparse._patterns.base import Pattern
from jsparse._patterns.coo import CooPattern, is_stored
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.index_op import capacity_for, index_op, traced_capacity
from jsparse.primitives import indexing, indexing_patterns, indexing_picks

_PIECE_BITS = 16


def _kept_on_host(op: str, pattern: Pattern, keep: Any, capacity: int | None) -> Any:
    raise_on_error(op, pattern.host_status)
    source = np.flatnonzero(np.asarray(keep)[: pattern.host_status[0]]).astype(np.int32)
    room, buffers = capacity_for(op, len(source), capacity), host.stored_buffers(pattern)
    if pattern.layout == "csr":
        buffers = source.searchsorted(buffers[0]).astype(np.int32), buffers[1].take(source)
    else:
        buffers = tuple(axis.take(source) for axis in buffers)
    out = host.placed(type(pattern), buffers, pattern.shape, room, pattern.status)
    return out.freeze_owned() if pattern.frozen else out, host.placed_sources(source, out)


@index_op()
def _kept(pattern: Pattern, keep: Array, *, size: int) -> tuple[Pattern, Array]:
    is_csr = pattern.layout == "csr"
    offsets = pattern.buffers[0] if is_csr else jnp.zeros(1, jnp.int32)
    axes = pattern.buffers[is_csr:]
    count, source, offsets, axes = indexing_picks.keep_entries(
        keep & is_stored(pattern), offsets, axes, extents=pattern.shape[-len(axes) :], size=size
    )
    status = limited(make_status(count, pattern.error), size)
    if is_csr:
        return CsrPattern((offsets, *axes), status, pattern.shape), source
    return CooPattern(axes, status, pattern.shape), source


def kept(
    op: str, pattern: Pattern, keep: Any, capacity: int | None, most: int = MAX_INDEX
) -> tuple[Pattern, Array]:
    """The entries whose flags are set, of which there are at `most` so many, and their sources."""
    if pattern.is_known and is_known(keep):
        return _kept_on_host(op, pattern, keep, capacity)
    if is_known(keep):
        most = min(most, int(np.count_nonzero(np.asarray(keep))))
    return _kept(pattern, keep, size=traced_capacity(op, capacity, min(most, pattern.capacity)))


@index_op(jit=False)
def band(
    pattern: Pattern, *, op: str, lowest: int, highest: int, capacity: int | None
) -> tuple[Pattern, Array]:
    """The entries from one diagonal of the last two axes to another, and their sources."""
    *_, rows, cols = host.stored_coordinates(pattern) if pattern.is_known else pattern.coordinates()
    lowest, highest = (max(-MAX_INDEX, min(k, MAX_INDEX)) for k in (lowest, highest))
    diagonal = cols - rows
    return kept(op, pattern, (diagonal >= lowest) & (diagonal <= highest), capacity)


def _magnitudes(values: Array) -> Array:
    if values.dtype.kind == "i":  # The least integer has no opposite of its own type.
        return jnp.abs(values).astype(f"uint{8 * values.dtype.itemsize}")
    return jnp.abs(values)


def _falling_keys(values: Array) -> list[Array]:
    """Coordinates that rise as `values` fall. NaN comes first, and -0 equals 0."""
    values = values.astype(jnp.uint8) if values.dtype == jnp.bool_ else values
    width = 8 * values.dtype.itemsize
    unsigned = np.dtype(f"uint{width}").type
    bits, sign = lax.bitcast_convert_type(values, unsigned), unsigned(1 << (width - 1))
    if jnp.issubdtype(values.dtype, jnp.floating):
        bits = jnp.where(values == 0, sign, jnp.where(bits >= sign, ~bits, bits | sign))
        bits = jnp.where(jnp.isnan(values), ~unsigned(0), bits)
    elif values.dtype.kind == "i":
        bits ^= sign
    shifts = range(0, width, _PIECE_BITS)[::-1]
    return [(~bits >> unsigned(at)).astype(jnp.uint16).astype(jnp.int32) for at in shifts]


@index_op()
def is_among_largest(
    pattern: Pattern, values: Array, *, k: int, groups: tuple[int, ...], magnitude: bool
) -> Array:
    """Which entries are among the `k` largest of those that agree along the axes `groups`."""
    coordinates = pattern.coordinates()
    with jax.enable_x64(True):  # 64-bit values may outlive the block that enabled them.
        keys = _falling_keys(_magnitudes(values) if magnitude else values)
    keys = [*(coordinates[axis] for axis in groups), *keys]
    extents = tuple(pattern.shape[axis] for axis in groups)
    extents += (1 << _PIECE_BITS,) * (len(keys) - len(groups))
    order, _, ordered = indexing_patterns.sort_coordinates(
        indexing_patterns.pad_unless(is_stored(pattern), tuple(keys), extents), extents=extents
    )
    # An entry stays unless the one that ranks k places ahead is of its group.
    ahead = jnp.arange(pattern.capacity, dtype=jnp.int32) - k
    stays = ahead < 0
    for axis in ordered[: len(groups)]:
        stays |= indexing.gather(ahead, axis) != axis
    return indexing.add_indices_at(order, stays.astype(jnp.int32), size=pattern.capacity) > 0

"""Patterns made of slices of another, which indices pick in any order and any number of times.

Indices are int32 and not negative, but for -1, which stands for a traced one that was out of range.
"""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core.host import is_known
from jsparse._core.limits import MAX_INDEX, require_index
from jsparse._core.status import BAD_PICK, limited, make_status
from jsparse._patterns import host, host_take
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import in_layout_of, is_worth_compressing
from jsparse._patterns.coo import CooPattern, ravel
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.find import leading_runs
from jsparse._patterns.host_build import merge_coordinates
from jsparse._patterns.index_op import index_op, traced_capacity
from jsparse._patterns.picking import Picking
from jsparse.primitives import indexing, indexing_patterns, indexing_picks
from jsparse.primitives.indexing_masked import Coordinates

_LEAST_ROOM = 4096  # It costs nothing, and spares small arrays an overflow from repeated picks.


def fault_of(picks: Coordinates) -> Array:
    least = jnp.ravel(functools.reduce(jnp.minimum, picks))
    return BAD_PICK * jnp.minimum(indexing_picks.count_negative(least), 1)


def _picked_rows(extents: tuple[int, ...], picks: Coordinates, how: Picking) -> Array:
    """The compressed row that each of the result's rows comes from, or -1."""
    if len(extents) == 1:
        return picks[0]
    if len(picks) == len(extents):
        is_sound = functools.reduce(jnp.minimum, picks) >= 0
        return jnp.where(is_sound, ravel(picks, extents, is_sound), -1)
    batches, rows = (
        picks[0] if axis in how.axes else jnp.arange(n, dtype=jnp.int32)
        for axis, n in enumerate(extents)
    )
    batches = batches[:, None]
    return jnp.where((batches < 0) | (rows < 0), -1, batches * extents[1] + rows).ravel()


def _compressed(pattern: Pattern, picks: Coordinates, how: Picking, size: int) -> Any:
    """The count, source, offsets and columns, if compressed rows give them without a sort."""
    if pattern.layout != "csr":
        return None
    (offsets, cols), n_cols = pattern.buffers, pattern.shape[-1]
    if how.axes[-1] < len(pattern.shape) - 1 and how.at == how.axes[0]:
        rows = _picked_rows(pattern.shape[:-1], picks, how)
        return indexing_picks.take_rows(offsets, cols, rows, n_cols=n_cols, size=size)
    if how.is_of_columns(pattern) and is_worth_compressing(n_cols, pattern):
        return indexing_picks.take_columns(offsets, cols, picks[0], n_cols=n_cols, size=size)
    return None


def _of_leading_axes(pattern: Pattern, picks: Coordinates, size: int) -> Any:
    rank = len(picks)
    count, source, offsets, rest = indexing_picks.take_runs(
        *leading_runs(pattern, picks),
        pattern.buffers[rank:],
        extents=pattern.shape[rank:],
        size=size,
    )
    return count, source, (indexing_patterns.entry_rows(offsets, capacity=size), *rest)


def _of_any_axes(pattern: Pattern, picks: Coordinates, how: Picking, size: int) -> Any:
    coordinates, extents = pattern.coordinates(), how.arranged(pattern.shape, picks[0].shape[0])
    count, source, places = indexing_picks.matches(
        how.picked(coordinates), picks, how.picked(pattern.shape), size
    )
    moved = how.arranged([indexing.gather(source, axis) for axis in coordinates], places)
    order, _, ordered = indexing_patterns.sort_coordinates(moved, extents=extents)
    return count, indexing.gather(order, source + 1) - 1, ordered


@index_op()
def _taken(pattern: Pattern, picks: Coordinates, *, op: str, how: Picking, size: int) -> Any:
    extents = how.arranged(pattern.shape, picks[0].shape[0])

    def status(count: Array) -> Array:
        return limited(make_status(count, pattern.error, fault_of(picks)), size)

    if rows := _compressed(pattern, picks, how, size):
        count, source, offsets, (cols,) = rows
        return CsrPattern((offsets, cols), status(count), extents), source
    if how.is_leading and len(picks) < len(pattern.shape):
        count, source, coordinates = _of_leading_axes(pattern, picks, size)
    else:
        count, source, coordinates = _of_any_axes(pattern, picks, how, size)
    return in_layout_of(op, pattern, CooPattern(coordinates, status(count), extents)), source


def _most_alike(coordinates: Any, extents: tuple[int, ...]) -> int:
    return int(merge_coordinates(coordinates, extents).multiplicities().max(initial=0))


def most_repeats(pattern: Pattern, picks: Any, how: Picking) -> int | None:
    """How often the commonest pick occurs, if that is known."""
    if is_known(picks):
        return _most_alike(picks, how.picked(pattern.shape))
    return 1 if picks[0].shape[0] == 1 else None


def _default_capacity(pattern: Pattern, picks: Any, how: Picking) -> int:
    """Room for any result, but for traced picks that repeat much more than they must."""
    n_picks, extents = picks[0].shape[0], how.picked(pattern.shape)
    if pattern.is_known:
        fullest = _most_alike(how.picked(host.stored_coordinates(pattern)), extents)
    else:
        fullest = min(pattern.capacity, math.prod(how.arranged(pattern.shape, 1)))
    if (repeats := most_repeats(pattern, picks, how)) is not None:
        return min(n_picks * fullest, repeats * pattern.capacity)
    rounds = -(-n_picks // max(math.prod(extents), 1))
    return min(n_picks * fullest, max(rounds * pattern.capacity, _LEAST_ROOM), MAX_INDEX)


def taken(
    op: str, pattern: Pattern, picks: Any, how: Picking, capacity: int | None
) -> tuple[Pattern, Array]:
    """The picked slices, and the source of each of their entries. Known picks are in NumPy."""
    extents = how.arranged(pattern.shape, picks[0].shape[0])
    if pattern.layout == "csr":
        require_index(op, "the number of rows", math.prod(extents[:-1]))
    if pattern.is_known and is_known(picks):
        coordinates, source = host_take.entries_picked(op, pattern, picks, how)
        out = host.result_like(op, pattern, coordinates, extents, capacity)
        out = out.freeze_owned() if pattern.frozen else out
        return out, host.placed_sources(source.astype(np.int32, copy=False), out)
    default = _default_capacity(pattern, picks, how) if capacity is None else 0
    return _taken(pattern, picks, op=op, how=how, size=traced_capacity(op, capacity, default))

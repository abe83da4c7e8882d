"""The positions that two patterns both store once each is broadcast along axes of the other."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core.limits import MAX_INDEX, require_index
from jsparse._core.status import limited, make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.coo import CooPattern, is_stored
from jsparse._patterns.index_op import capacity_for, index_op
from jsparse.primitives import indexing_patterns
from jsparse.primitives.indexing import gather
from jsparse.primitives.indexing_slots import Slots


class _Partners(NamedTuple):
    """Entry `k` of `x` meets `counts[k]` entries of `y`, listed in `order` from `first[k]` on."""

    counts: Array
    first: Array
    order: Array


def _spanned(pattern: Pattern, shape: tuple[int, ...]) -> dict[int, Array]:
    """The coordinates on the axes of `shape` along which the pattern is not broadcast."""
    pairs = enumerate(zip(pattern.shape, pattern.coordinates(), strict=True), -len(pattern.shape))
    return {axis % len(shape): at for axis, (size, at) in pairs if size == shape[axis]}


@index_op(cache=None)
def _partners(x: Pattern, y: Pattern, *, shape: tuple[int, ...]) -> _Partners:
    x_at, y_at = _spanned(x, shape), _spanned(y, shape)
    shared = sorted(x_at.keys() & y_at.keys())
    # An axis of size 1 puts the padding out of range, even if no axis is shared.
    padding = (~jnp.concatenate([is_stored(x), is_stored(y)])).astype(jnp.int32)
    keys = (padding, *(jnp.concatenate([x_at[axis], y_at[axis]]) for axis in shared))
    extents = (1, *(shape[axis] for axis in shared))
    groups = indexing_patterns.merge_duplicates(keys, extents=extents)[0]
    x_groups, y_groups = groups[: x.capacity], groups[x.capacity :]
    offsets, _, order = Slots(y_groups).segments(x.capacity + y.capacity)
    assert order is not None
    return _Partners(gather(x_groups, jnp.diff(offsets)), gather(x_groups, offsets), order)


@index_op(cache=None)
def _paired(
    x: Pattern, y: Pattern, partners: _Partners, *, shape: tuple[int, ...], capacity: int
) -> tuple[CooPattern, Array, Array]:
    offsets = jnp.cumsum(jnp.pad(partners.counts, (1, 0)), dtype=jnp.int32)
    has_wrapped = jnp.any(offsets < 0)
    count = jnp.where(has_wrapped, MAX_INDEX, offsets[-1])
    offsets = jnp.where(has_wrapped, 0, jnp.minimum(offsets, capacity))
    x_source = indexing_patterns.entry_rows(offsets, capacity=capacity)
    shifts = gather(x_source, partners.first - offsets[:-1])
    y_source = gather(jnp.arange(capacity, dtype=jnp.int32) + shifts, partners.order)
    sides = ((x, x_source), (y, y_source))
    found = {a: gather(source, at) for p, source in sides for a, at in _spanned(p, shape).items()}
    unsorted = tuple(found[axis] for axis in range(len(shape)))
    order, _, coordinates = indexing_patterns.sort_coordinates(
        indexing_patterns.pad_unless(x_source < x.capacity, unsorted, shape), extents=shape
    )
    pattern = CooPattern(
        coordinates, limited(make_status(count, x.error, y.error), capacity), shape
    )
    return pattern, gather(order, x_source + 1) - 1, gather(order, y_source + 1) - 1


def _most_entries(x: Pattern, y: Pattern, shape: tuple[int, ...]) -> int:
    def copies(pattern: Pattern) -> int:
        return math.prod(shape) // max(math.prod(pattern.shape), 1)

    return min(x.capacity * y.capacity, x.capacity * copies(x), y.capacity * copies(y))


def joined(
    x: Pattern, y: Pattern, *, op: str, capacity: int | None
) -> tuple[CooPattern, Array, Array]:
    """The common positions, and the source in `x` and in `y` of each."""
    require_index(op, "the sum of the capacities", x.capacity + y.capacity)
    shape = jnp.broadcast_shapes(x.shape, y.shape)
    partners = _partners(x, y, shape=shape)
    if x.is_known and y.is_known:
        capacity = capacity_for(op, int(np.asarray(partners.counts).sum(dtype=np.int64)), capacity)
    elif capacity is None:
        capacity = _most_entries(x, y, shape)
        require_index(op, "without capacity=, the room that the result may need", capacity)
    return _paired(x, y, partners, shape=shape, capacity=capacity)

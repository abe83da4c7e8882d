"""Patterns on other axes: reshaped, projected, or cut into groups along the last axis."""

import functools
import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core.settings import expects_gpu_kernels
from jsparse._core.status import make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows, is_worth_compressing
from jsparse._patterns.coo import CooPattern, is_stored, ravel, unravel
from jsparse._patterns.index_op import fit, index_op
from jsparse._patterns.slots import keeps_order
from jsparse.primitives import indexing, indexing_patterns
from jsparse.primitives.indexing_slots import Slots
from jsparse.primitives.reduction_extrema import slot_extrema
from jsparse.primitives.shape import reshape_coordinates

Axes = tuple[int | None, ...]


@index_op()
def reshaped(pattern: Pattern, *, extents: tuple[int, ...]) -> CooPattern:
    moved = reshape_coordinates(pattern.coordinates(), extents=pattern.shape, new_extents=extents)
    return CooPattern(
        indexing_patterns.pad_unless(is_stored(pattern), moved, extents), pattern.status, extents
    )


def _with_unit_axes(
    pattern: Pattern, coordinates: Sequence[Array], stored: Array, axes: Axes
) -> tuple[tuple[Array, ...], tuple[int, ...]]:
    """The coordinates and the extents on `axes`."""
    kept = tuple((~stored).astype(jnp.int32) if a is None else coordinates[a] for a in axes)
    return kept, tuple(1 if axis is None else pattern.shape[axis] for axis in axes)


@index_op(cache=None)
def _merged(
    pattern: Pattern, *, axes: Axes, with_order: bool
) -> tuple[CooPattern, Array, Array | None]:
    kept, extents = _with_unit_axes(pattern, pattern.coordinates(), is_stored(pattern), axes)
    slots, count, merged = indexing_patterns.merge_duplicates(kept, extents=extents)
    # XLA merges this sort with the one above.
    order = indexing_patterns.sort_coordinates(kept, extents=extents)[0] if with_order else None
    return CooPattern(merged, make_status(count, pattern.error), extents), slots, order


@index_op(cache=None)
def _marked(pattern: Pattern, *, axes: Axes) -> tuple[CooPattern, Array]:
    """`_merged` without a sort, for a result that has few positions."""
    stored = is_stored(pattern)
    kept, extents = _with_unit_axes(pattern, pattern.coordinates(), stored, axes)
    position, size = ravel(kept, extents, stored), math.prod(extents)
    is_hit = indexing.add_indices_at(position, jnp.ones_like(position), size=size) > 0
    source, count = indexing_patterns.compact(is_hit, size=min(size, pattern.capacity))
    numbers = jnp.arange(1, source.shape[0] + 1, dtype=jnp.int32)
    slots = indexing.gather(position, indexing.add_indices_at(source, numbers, size=size)) - 1
    return CooPattern(unravel(source, extents), make_status(count, pattern.error), extents), slots


@index_op(cache=None)
def _runs(pattern: Pattern, *, axes: Axes) -> tuple[CooPattern, Array]:
    """The projection on axes by which the entries are sorted, and where each of its runs starts."""
    rank = max((axis + 1 for axis in axes if axis is not None), default=0)
    leading = pattern.shape[:rank]
    room = min(pattern.capacity, math.prod(leading))
    if rank == 0 or (pattern.layout == "csr" and rank < len(pattern.shape) and all(pattern.shape)):
        # The offsets tell where each run starts, so no entry is read.
        if rank == 0:
            bounds = jnp.stack([jnp.int32(0), pattern.status[0]])
        else:
            bounds = pattern.buffers[0][:: math.prod(pattern.shape[rank:-1])]
        source, count = indexing_patterns.compact(bounds[1:] > bounds[:-1], size=room)
        starts, coordinates = indexing.gather(source, bounds), unravel(source, leading)
    else:
        given = pattern.coordinates()[:rank]
        changed = (axis != jnp.roll(axis, 1) for axis in given)
        is_first = functools.reduce(jnp.logical_or, changed, jnp.arange(pattern.capacity) == 0)
        source, count = indexing_patterns.compact(is_first & is_stored(pattern), size=room)
        found = tuple(indexing.gather(source, axis) for axis in given)
        starts, coordinates = source, indexing_patterns.pad_unless(source >= 0, found, leading)
    kept, extents = _with_unit_axes(pattern, coordinates, source >= 0, axes)
    out = CooPattern(kept, make_status(count, pattern.error), extents)
    return out, jnp.where(source >= 0, starts, pattern.status[0])


@index_op(cache=None)
def _slots_of_runs(starts: Array, status: Array, *, size: int, capacity: int) -> Slots:
    ends = jnp.broadcast_to(status[0], (size + 1,))
    offsets = jnp.concatenate([starts, ends])[: size + 1]
    return Slots.of_rows(offsets, indexing_patterns.entry_rows(offsets, capacity=capacity))


@index_op(jit=False)
def _fitted_projection(
    pattern: Pattern, *, op: str, axes: Axes, capacity: int | None, for_gpu: bool
) -> tuple[CooPattern, Slots]:
    spanned = [axis for axis in axes if axis is not None]
    if keeps_order(pattern, spanned):
        out, starts = _runs(pattern, axes=axes)
        out = fit(op, out, capacity, bounded=True)
        sizes = {"size": out.capacity, "capacity": pattern.capacity}
        return out, _slots_of_runs(starts, pattern.status, **sizes)
    if not for_gpu and is_worth_compressing(math.prod(pattern.shape[a] for a in spanned), pattern):
        (out, index), order = _marked(pattern, axes=axes), None
    else:
        out, index, order = _merged(pattern, axes=axes, with_order=for_gpu)
    out = fit(op, out, capacity, bounded=True)
    return out, Slots(index) if order is None else Slots.in_order(index, order, out.capacity)


def projected(
    pattern: Pattern, *, op: str, axes: Axes, capacity: int | None
) -> tuple[CooPattern, Slots]:
    """The pattern on some of its axes, and each entry's slot there. None is an axis of size 1."""
    for_gpu = expects_gpu_kernels()
    return _fitted_projection(pattern, op=op, axes=axes, capacity=capacity, for_gpu=for_gpu)


def group_counts(slots: Slots, size: int) -> Array:
    """The number of entries in each of `size` slots."""
    if slots.cached_segments is not None:
        return jnp.diff(slots.cached_segments.offsets)
    return indexing.add_indices_at(slots.index, jnp.ones_like(slots.index), size=size)


@index_op()
def positions_along(pattern: Pattern, *, axes: tuple[int, ...], dtype: np.dtype) -> Array:
    """Each entry's row-major position on some axes, which `dtype` must hold."""
    coordinates = pattern.coordinates()
    position = coordinates[axes[0]].astype(dtype)
    for axis in axes[1:]:
        position = position * pattern.shape[axis] + coordinates[axis].astype(dtype)
    return position


def first_gaps(slots: Slots, positions: Array, size: int) -> Array:
    """For each slot, the least position that none of its entries has. Positions rise in a slot."""
    offsets, row_of, order = slots.segments(size)
    positions = positions if order is None else indexing.gather(order, positions)
    ranks = jnp.arange(row_of.shape[0], dtype=jnp.int32) - indexing.gather(row_of, offsets)
    is_past_gap = positions != ranks.astype(positions.dtype)
    has_gap, first = slot_extrema(
        Slots.of_rows(offsets, row_of), is_past_gap, size=size, largest=True
    )
    return jnp.where(has_gap, first, offsets[1:]) - offsets[:-1]


@index_op()
def group_offsets(pattern: Pattern) -> Array:
    """Where each run of entries that differ only on the last axis starts. Some may be empty."""
    if pattern.layout == "csr" or is_worth_compressing(math.prod(pattern.shape[:-1]), pattern):
        return as_rows("softmax", pattern).offsets
    changed = [axis != jnp.roll(axis, 1) for axis in pattern.coordinates()[:-1]]
    starts = functools.reduce(jnp.logical_or, changed) & is_stored(pattern)
    first, _ = indexing_patterns.compact(
        starts | (jnp.arange(pattern.capacity) == 0), size=pattern.capacity + 1
    )
    return jnp.where(first < 0, pattern.status[0], first)

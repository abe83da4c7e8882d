"""Patterns on other axes: reshaped, projected, or cut into groups along the last axis."""

import functools
import math

import jax.numpy as jnp
from jax import Array

from jsparse._core.settings import expects_gpu_kernels
from jsparse._core.status import make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows, is_worth_compressing
from jsparse._patterns.coo import CooPattern, is_stored
from jsparse._patterns.index_op import fit, index_op
from jsparse._patterns.slots import keeps_order
from jsparse.primitives import indexing_patterns
from jsparse.primitives.indexing_slots import Slots
from jsparse.primitives.shape import reshape_coordinates


@index_op()
def reshaped(pattern: Pattern, *, extents: tuple[int, ...]) -> CooPattern:
    moved = reshape_coordinates(pattern.coordinates(), extents=pattern.shape, new_extents=extents)
    return CooPattern(
        indexing_patterns.pad_unless(is_stored(pattern), moved, extents), pattern.status, extents
    )


@index_op(cache=None)
def _projected(
    pattern: Pattern, *, axes: tuple[int | None, ...], with_order: bool
) -> tuple[CooPattern, Array, Array | None]:
    coordinates, unit = pattern.coordinates(), (~is_stored(pattern)).astype(jnp.int32)
    kept = tuple(unit if axis is None else coordinates[axis] for axis in axes)
    extents = tuple(1 if axis is None else pattern.shape[axis] for axis in axes)
    slots, count, merged = indexing_patterns.merge_duplicates(kept, extents=extents)
    # XLA merges this sort with the one above.
    order = indexing_patterns.sort_coordinates(kept, extents=extents)[0] if with_order else None
    return CooPattern(merged, make_status(count, pattern.error), extents), slots, order


@index_op(jit=False)
def _fitted_projection(
    pattern: Pattern, *, op: str, axes: tuple[int | None, ...], capacity: int | None, for_gpu: bool
) -> tuple[CooPattern, Slots]:
    rises = keeps_order(pattern, [axis for axis in axes if axis is not None])
    out, index, order = _projected(pattern, axes=axes, with_order=for_gpu and not rises)
    out = fit(op, out, capacity, bounded=True)
    if order is not None:
        return out, Slots.in_order(index, order, out.capacity)
    slots = Slots(index, "rising" if rises else "any")
    return out, slots.with_segments(out.capacity) if for_gpu else slots


def projected(
    pattern: Pattern, *, op: str, axes: tuple[int | None, ...], capacity: int | None
) -> tuple[CooPattern, Slots]:
    """The pattern on some of its axes, and each entry's slot there. None is an axis of size 1."""
    for_gpu = expects_gpu_kernels()
    return _fitted_projection(pattern, op=op, axes=axes, capacity=capacity, for_gpu=for_gpu)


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

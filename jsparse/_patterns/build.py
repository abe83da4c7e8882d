"""Canonical patterns from indices as users give them.

Each builder returns the pattern and the slot of each given entry, or None for slots if the
entries stay where they are. What cannot be checked on the host is checked here, and recorded.
"""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jsparse._core.limits import MAX_INDEX
from jsparse._core.settings import expects_gpu_kernels
from jsparse._core.status import BAD_COUNT, BAD_CROWS, BAD_INDICES, make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import to_csr
from jsparse._patterns.coo import CooPattern, unravel
from jsparse._patterns.csr import CsrPattern, running_offsets
from jsparse._patterns.index_op import fit, index_op
from jsparse.primitives import indexing_patterns
from jsparse.primitives.indexing_slots import Slots

Built = tuple[Pattern, Slots | None]
_Merged = tuple[
    Pattern, Array | None, Array | None
]  # With the slots, and an order that sorts them.


def narrowed(indices: Array) -> Array:
    """As int32, with -1 for what would wrap around."""
    if indices.dtype.itemsize < 4 or indices.dtype == jnp.int32:
        return indices.astype(jnp.int32)
    return jnp.where((indices >= 0) & (indices <= MAX_INDEX), indices.astype(jnp.int32), -1)


def _given_entries(
    coordinates: tuple[Array, ...], count: Any, extents: tuple[int, ...], *errors: Array
) -> CooPattern:
    """The first `count` entries, in the order given."""
    size, count = coordinates[0].shape[0], narrowed(jnp.asarray(count))
    given = jnp.arange(size, dtype=jnp.int32) < count
    inside = indexing_patterns.within(coordinates, extents)
    errors += (BAD_COUNT * ((count < 0) | (count > size)), BAD_INDICES * jnp.any(given & ~inside))
    status = make_status(jnp.clip(count, 0, size), *errors)
    return CooPattern(
        indexing_patterns.pad_unless(given & inside, coordinates, extents), status, extents
    )


def _canonical(entries: CooPattern, canonical: bool) -> _Merged:
    if canonical:
        return entries, None, None
    slots, count, coordinates = indexing_patterns.merge_duplicates(
        entries.buffers, extents=entries.shape
    )
    order = None
    if expects_gpu_kernels():  # XLA merges this sort with the one above.
        order = indexing_patterns.sort_coordinates(entries.buffers, extents=entries.shape)[0]
    return CooPattern(coordinates, make_status(count, entries.error), entries.shape), slots, order


def _fitted(op: str, merged: _Merged, capacity: int | None) -> Built:
    pattern, (_, index, order) = fit(op, merged[0], capacity), merged
    if index is None:
        return pattern, None
    return pattern, Slots(index) if order is None else Slots.in_order(
        index, order, pattern.capacity
    )


@index_op(cache=None)
def _from_indices(indices: Array, count: Any, *, extents: Any, canonical: bool) -> _Merged:
    return _canonical(_given_entries(tuple(narrowed(indices)), count, extents), canonical)


@index_op(cache=None)
def _from_crows(crows: Array, cols: Array, count: Any, *, extents: Any, canonical: bool) -> _Merged:
    crows, size = narrowed(crows), cols.shape[0]
    table = crows.reshape(math.prod(extents[:-2]), extents[-2] + 1)
    offsets = running_offsets(crows, extents)
    sound = jnp.all(table[:, 0] == 0) & jnp.all(offsets[1:] >= offsets[:-1])
    sound &= jnp.all(offsets >= 0) & (offsets[-1] == count)
    offsets = jnp.where(sound, jnp.minimum(offsets, size), 0)
    rows = unravel(indexing_patterns.entry_rows(offsets, capacity=size), extents[:-1])
    entries = _given_entries((*rows, narrowed(cols)), count, extents, BAD_CROWS * ~sound)
    if canonical:
        return CsrPattern((offsets, entries.buffers[-1]), entries.status, extents), None, None
    pattern, index, order = _canonical(entries, canonical)
    return to_csr("sparse_csr_tensor", pattern), index, order


@index_op(jit=False)
def from_indices(indices: Array, count: Any, *, op: str, capacity: int | None, **how: Any) -> Built:
    return _fitted(op, _from_indices(indices, count, **how), capacity)


@index_op(jit=False)
def from_crows(
    crows: Array, cols: Array, count: Any, *, op: str, capacity: int | None, **how: Any
) -> Built:
    return _fitted(op, _from_crows(crows, cols, count, **how), capacity)

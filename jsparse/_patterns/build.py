"""Canonical patterns from indices as users give them.

Each builder returns the pattern and the slot of each given entry, or None for slots if the
entries stay where they are. What cannot be checked on the host is checked here, and recorded.
"""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jsparse._core.limits import MAX_INDEX
from jsparse._core.status import BAD_COUNT, BAD_CROWS, BAD_INDICES, make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import to_csr
from jsparse._patterns.coo import CooPattern, unravel
from jsparse._patterns.csr import CsrPattern, running_offsets
from jsparse._patterns.index_op import fit, index_op
from jsparse.primitives import indexing_patterns
from jsparse.primitives.indexing_slots import Slots

Built = tuple[Pattern, Slots | None]
# With the slots, sources and starts of `group_coordinates`.
_Merged = tuple[Pattern, tuple[Array, Array, Array] | None]


def narrowed(indices: Array) -> Array:
    """As int32, with -1 for what would wrap around."""
    if indices.dtype.itemsize < 4 or indices.dtype == jnp.int32:
        return indices.astype(jnp.int32)
    return jnp.where((indices >= 0) & (indices <= MAX_INDEX), indices.astype(jnp.int32), -1)


def _canonical(
    coordinates: tuple[Array, ...], count: Any, extents: Any, canonical: bool, *errors: Array
) -> _Merged:
    """The first `count` entries, sorted and merged unless they are `canonical` already."""
    size, count = coordinates[0].shape[0], narrowed(jnp.asarray(count))
    errors += (BAD_COUNT * ((count < 0) | (count > size)),)
    given, count = jnp.arange(size, dtype=jnp.int32) < count, jnp.clip(count, 0, size)
    if canonical:
        inside = indexing_patterns.within(coordinates, extents)
        status = make_status(count, *errors, BAD_INDICES * jnp.any(given & ~inside))
        coordinates = indexing_patterns.pad_unless(given & inside, coordinates, extents)
        return CooPattern(coordinates, status, extents), None
    # The sort drops what is out of range, so its count of sources shows whether anything was.
    slots, nnz, coordinates, source, starts = indexing_patterns.group_coordinates(
        (jnp.where(given, coordinates[0], -1), *coordinates[1:]), extents=extents
    )
    status = make_status(nnz, *errors, BAD_INDICES * (starts[-1] < count))
    return CooPattern(coordinates, status, extents), (slots, source, starts)


def _fitted(op: str, merged: _Merged, capacity: int | None) -> Built:
    pattern, groups = fit(op, merged[0], capacity), merged[1]
    return pattern, None if groups is None else Slots.of_groups(*groups, pattern.capacity)


@index_op(cache=None)
def _from_indices(indices: Array, count: Any, *, extents: Any, canonical: bool) -> _Merged:
    return _canonical(tuple(narrowed(indices)), count, extents, canonical)


@index_op(cache=None)
def _from_crows(crows: Array, cols: Array, count: Any, *, extents: Any, canonical: bool) -> _Merged:
    crows, size = narrowed(crows), cols.shape[0]
    table = crows.reshape(math.prod(extents[:-2]), extents[-2] + 1)
    offsets = running_offsets(crows, extents)
    sound = jnp.all(table[:, 0] == 0) & jnp.all(offsets[1:] >= offsets[:-1])
    sound &= jnp.all(offsets >= 0) & (offsets[-1] == count)
    offsets = jnp.where(sound, jnp.minimum(offsets, size), 0)
    rows = unravel(indexing_patterns.entry_rows(offsets, capacity=size), extents[:-1])
    coordinates = (*rows, narrowed(cols))
    entries, groups = _canonical(coordinates, count, extents, canonical, BAD_CROWS * ~sound)
    if canonical:
        return CsrPattern((offsets, entries.buffers[-1]), entries.status, extents), None
    return to_csr("sparse_csr_tensor", entries), groups


@index_op(jit=False)
def from_indices(indices: Array, count: Any, *, op: str, capacity: int | None, **how: Any) -> Built:
    return _fitted(op, _from_indices(indices, count, **how), capacity)


@index_op(jit=False)
def from_crows(
    crows: Array, cols: Array, count: Any, *, op: str, capacity: int | None, **how: Any
) -> Built:
    return _fitted(op, _from_crows(crows, cols, count, **how), capacity)

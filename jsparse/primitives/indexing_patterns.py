"""Primitives that work on indices alone.

Padding has each axis's extent for a coordinate, and -1 for a source or a slot.
"""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core.infer_meta import infer_meta, int32s, require, require_indices, require_rank
from jsparse._core.kernel_choice import Kernel
from jsparse._core.primitive import SparsePrimitive
from jsparse.kernels.cpu import indexing as native
from jsparse.primitives.indexing_masked import Coordinates, add_at, gather_or_zero


@infer_meta
def sort_coordinates_infer_meta(op: str, coordinates: Any, *, extents: tuple[int, ...]) -> Any:
    require_indices(op, "coordinates", *coordinates)
    require(len(extents) == len(coordinates), op, f"{len(coordinates)} axes cannot fill {extents}")
    return coordinates[0], int32s(), tuple(coordinates)


@infer_meta
def group_coordinates_infer_meta(op: str, coordinates: Any, *, extents: tuple[int, ...]) -> Any:
    merged = sort_coordinates_infer_meta(op, coordinates, extents=extents)
    return *merged, coordinates[0], int32s(coordinates[0].shape[0] + 1)


@infer_meta
def row_offsets_infer_meta(op: str, rows: Any, *, n_rows: int) -> Any:
    require_indices(op, "rows", rows)
    return int32s(n_rows + 1)


@infer_meta
def entry_rows_infer_meta(op: str, offsets: Any, *, capacity: int) -> Any:
    require_indices(op, "offsets", offsets)
    require(offsets.shape[0] > 0, op, "offsets must hold at least a leading 0")
    return int32s(capacity)


@infer_meta
def transpose_rows_infer_meta(op: str, offsets: Any, cols: Any, *, n_cols: int) -> Any:
    require_indices(op, "cols", cols)
    new_cols = entry_rows_infer_meta(op, offsets, capacity=cols.shape[0])
    return int32s(n_cols + 1), new_cols, cols, cols


@infer_meta
def compact_infer_meta(op: str, keep: Any, *, size: int) -> Any:
    require_rank(op, "keep", keep, 1)
    require(keep.dtype == np.bool_, op, f"keep must be boolean, got {keep.dtype}")
    return int32s(size), int32s()


@infer_meta
def unite_rows_infer_meta(
    op: str, x_offsets: Any, x_cols: Any, y_offsets: Any, y_cols: Any, *, n_cols: int
) -> Any:
    require_indices(op, "offsets", x_offsets, y_offsets)
    require_indices(op, "x_cols", x_cols)
    require_indices(op, "y_cols", y_cols)
    return x_offsets, int32s(x_cols.shape[0] + y_cols.shape[0]), x_cols, y_cols


def within(coordinates: Coordinates, extents: tuple[int, ...]) -> Array:
    """Which entries lie inside the extents."""
    inside = [(axis >= 0) & (axis < n) for axis, n in zip(coordinates, extents, strict=True)]
    return functools.reduce(jnp.logical_and, inside)


def pad_unless(keep: Array, coordinates: Coordinates, extents: tuple[int, ...]) -> Coordinates:
    """The coordinates, with padding for the entries that are not kept."""
    return tuple(jnp.where(keep, axis, n) for axis, n in zip(coordinates, extents, strict=True))


def _positions(like: Array) -> Array:
    return jnp.arange(like.shape[0], dtype=jnp.int32)


def _sort_coordinates(coordinates: Coordinates, *, extents: tuple[int, ...]) -> Any:
    # The barrier stops XLA from sorting a constant pattern while it compiles, which is very slow.
    coordinates = lax.optimization_barrier(coordinates)
    keys = pad_unless(within(coordinates, extents), coordinates, extents)
    *ordered, source = lax.sort((*keys, _positions(keys[0])), num_keys=len(keys), is_stable=True)
    stored = ordered[0] < extents[0]
    return jnp.where(stored, source, -1), jnp.sum(stored, dtype=jnp.int32), tuple(ordered)


def _group_coordinates(coordinates: Coordinates, *, extents: tuple[int, ...]) -> Any:
    source, kept, ordered = _sort_coordinates(coordinates, extents=extents)
    changed = [axis != jnp.roll(axis, 1) for axis in ordered]
    fresh = functools.reduce(jnp.logical_or, changed, _positions(source) == 0) & (source >= 0)
    slots = add_at(jnp.full_like(source, -1), source, jnp.cumsum(fresh, dtype=jnp.int32))
    first, count = _compact(fresh, size=source.shape[0])
    distinct = tuple(gather_or_zero(axis, first) for axis in ordered)
    starts = jnp.append(jnp.where(first >= 0, first, kept), kept)
    return slots, count, pad_unless(first >= 0, distinct, extents), source, starts


def _group_coordinates_native(coordinates: Coordinates, *, extents: tuple[int, ...]) -> Any:
    source, count, merged, starts = native.group_coordinates(coordinates, extents=extents)
    # A call of its own, which XLA drops if nothing reads the slots.
    return native.group_slots(source, starts), count, merged, source, starts


def _merge_duplicates(coordinates: Coordinates, *, extents: tuple[int, ...]) -> Any:
    return _group_coordinates(coordinates, extents=extents)[:3]


def _compact(keep: Array, *, size: int) -> tuple[Array, Array]:
    keep = lax.optimization_barrier(keep)
    slots = jnp.where(keep, jnp.cumsum(keep, dtype=jnp.int32) - 1, -1)
    source = add_at(jnp.full(size, -1, jnp.int32), slots, _positions(keep) + 1)
    return source, jnp.sum(keep, dtype=jnp.int32)


def _row_offsets(rows: Array, *, n_rows: int) -> Array:
    starts = jnp.arange(n_rows + 1, dtype=jnp.int32)
    return jnp.searchsorted(rows, starts, method="scan_unrolled").astype(jnp.int32)


def _entry_rows(offsets: Array, *, capacity: int) -> Array:
    ends = lax.optimization_barrier(offsets)[1:]
    rows_ended = add_at(jnp.zeros(capacity, jnp.int32), ends, jnp.ones_like(ends))
    return jnp.cumsum(rows_ended, dtype=jnp.int32)


def _transpose_rows(offsets: Array, cols: Array, *, n_cols: int) -> tuple[Array, ...]:
    n_rows = offsets.shape[0] - 1
    rows = _entry_rows(offsets, capacity=cols.shape[0])
    # The sort is stable and the rows already rise, so the columns are key enough.
    keys = (jnp.where(rows < n_rows, cols, n_cols),)
    source, _, (ordered,) = _sort_coordinates(keys, extents=(n_cols,))
    new_cols = jnp.where(source >= 0, gather_or_zero(rows, source), n_rows)
    return _row_offsets(ordered, n_rows=n_cols), new_cols, source, ordered


def _transpose_rows_native(offsets: Array, cols: Array, *, n_cols: int) -> tuple[Array, ...]:
    transpose = native.transpose_rows(offsets, cols, n_cols=n_cols)
    # No native kernel reads the rows of the entries, so XLA drops this call.
    return *transpose, native.entry_rows(transpose[0], capacity=cols.shape[0])


def _unite_rows(*buffers: Array, n_cols: int) -> tuple[Array, ...]:
    x_offsets, x_cols, y_offsets, y_cols = buffers
    n_rows, split = x_offsets.shape[0] - 1, x_cols.shape[0]
    rows = _entry_rows(x_offsets, capacity=split), _entry_rows(y_offsets, capacity=y_cols.shape[0])
    sites = jnp.concatenate(rows), jnp.concatenate([x_cols, y_cols])
    slots, _, (row_of, cols) = _merge_duplicates(sites, extents=(n_rows, n_cols))
    return _row_offsets(row_of, n_rows=n_rows), cols, slots[:split], slots[split:]


unite_rows = SparsePrimitive(
    "unite_rows", [Kernel.xla(_unite_rows), Kernel.native(native.unite_rows)]
)
sort_coordinates = SparsePrimitive(
    "sort_coordinates", [Kernel.xla(_sort_coordinates), Kernel.native(native.sort_coordinates)]
)
merge_duplicates = SparsePrimitive(
    "merge_duplicates", [Kernel.xla(_merge_duplicates), Kernel.native(native.merge_duplicates)]
)
group_coordinates = SparsePrimitive(
    "group_coordinates", [Kernel.xla(_group_coordinates), Kernel.native(_group_coordinates_native)]
)
compact = SparsePrimitive("compact", [Kernel.xla(_compact), Kernel.native(native.compact)])
row_offsets = SparsePrimitive(
    "row_offsets", [Kernel.xla(_row_offsets), Kernel.native(native.row_offsets)]
)
entry_rows = SparsePrimitive(
    "entry_rows", [Kernel.xla(_entry_rows), Kernel.native(native.entry_rows)]
)
transpose_rows = SparsePrimitive(
    "transpose_rows", [Kernel.xla(_transpose_rows), Kernel.native(_transpose_rows_native)]
)

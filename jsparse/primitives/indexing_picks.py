"""Primitives that find entries, and pick them by flags, by runs or by columns.

A pick gives the count of all that was picked, and for the `size` entries that fit their sources,
the offsets of their rows, and their coordinates.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core.infer_meta import infer_meta, int32s, require, require_indices, require_status
from jsparse._core.kernel_choice import Kernel
from jsparse._core.limits import MAX_INDEX
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.status import mask_padding
from jsparse.kernels.cpu import gather_scatter
from jsparse.kernels.cpu import picks as native
from jsparse.primitives import indexing, indexing_patterns
from jsparse.primitives.indexing_masked import Coordinates, gather_or_zero
from jsparse.primitives.indexing_patterns import pad_unless, within
from jsparse.primitives.indexing_slots import Slots


def _pick_types(n_offsets: int, rank: int, size: int) -> Any:
    return int32s(), int32s(size), int32s(n_offsets), (int32s(size),) * rank


@infer_meta
def wrap_indices_infer_meta(op: str, indices: Any, *, extent: int) -> Any:
    require_indices(op, "indices", indices)
    return int32s(*indices.shape)


@infer_meta
def count_negative_infer_meta(op: str, indices: Any) -> Any:
    require_indices(op, "indices", indices)
    return int32s()


@infer_meta
def keep_entries_infer_meta(
    op: str, keep: Any, offsets: Any, coordinates: Any, *, extents: Any, size: int
) -> Any:
    require_indices(op, "offsets", offsets)
    require_indices(op, "coordinates", *coordinates)
    fits = keep.dtype == np.bool_ and keep.shape == coordinates[0].shape
    require(fits, op, f"keep must be bool{coordinates[0].shape}, got {keep.dtype}{keep.shape}")
    return _pick_types(offsets.shape[0], len(extents), size)


@infer_meta
def take_runs_infer_meta(
    op: str, starts: Any, stops: Any, coordinates: Any, *, extents: Any, size: int
) -> Any:
    require_indices(op, "starts and stops", starts, stops)
    require_indices(op, "coordinates", *coordinates)
    return _pick_types(starts.shape[0] + 1, len(extents), size)


@infer_meta
def take_columns_infer_meta(
    op: str, offsets: Any, cols: Any, picks: Any, *, n_cols: int, size: int
) -> Any:
    for name, buffer in (("offsets", offsets), ("cols", cols), ("picks", picks)):
        require_indices(op, name, buffer)
    return _pick_types(offsets.shape[0], 1, size)


@infer_meta
def take_rows_infer_meta(
    op: str, offsets: Any, cols: Any, picks: Any, *, n_cols: int, size: int
) -> Any:
    take_columns_infer_meta(op, offsets, cols, picks, n_cols=n_cols, size=size)
    return _pick_types(picks.shape[0] + 1, 1, size)


@infer_meta
def find_runs_infer_meta(op: str, coordinates: Any, queries: Any, bounds: Any) -> Any:
    require_indices(op, "coordinates", *coordinates)
    require_indices(op, "queries and bounds", *queries, *(bounds or ()))
    ranks = len(coordinates), len(queries)
    require(ranks[0] == ranks[1], op, f"coordinates and queries have {ranks} axes")
    return queries[0], queries[0]


@infer_meta
def picked_values_infer_meta(op: str, status: Any, source: Any, x: Any) -> Any:
    require_status(op, status)
    return indexing.gather_infer_meta(op, source, x)


def _picked_values_xla(status: Array | None, source: Slots, x: Array) -> Array:
    return mask_padding(status, indexing.gather(source, x))


def _picked_values_native(status: Array | None, source: Slots, x: Array) -> Array:
    if status is None or x.dtype not in (np.float32, np.float64):
        return mask_padding(status, gather_scatter.take(source.index, x))
    return gather_scatter.take_if_valid(status, source.index, x)


def _wrap_indices(indices: Array, *, extent: int) -> Array:
    picks = jnp.where(indices < 0, indices + extent, indices)
    return jnp.where((picks >= 0) & (picks < extent), picks, -1)


def _count_negative(indices: Array) -> Array:
    return jnp.sum(indices < 0, dtype=jnp.int32)


def _coordinates_at(source: Array, coordinates: Coordinates, extents: Any) -> Coordinates:
    return pad_unless(source >= 0, tuple(gather_or_zero(x, source) for x in coordinates), extents)


def _keep_entries(
    keep: Array, offsets: Array, coordinates: Coordinates, *, extents: Any, size: int
) -> Any:
    source, count = indexing_patterns.compact(keep, size=size)
    kept_before = gather_or_zero(jnp.cumsum(keep, dtype=jnp.int32), offsets - 1)
    offsets = jnp.minimum(kept_before, size)
    return count, source, offsets, _coordinates_at(source, coordinates, extents)


def _take_runs(
    starts: Array, stops: Array, coordinates: Coordinates, *, extents: Any, size: int
) -> Any:
    with jax.enable_x64(True):  # Repeated runs may hold more entries than int32 counts.
        ends = jnp.cumulative_sum((stops - starts).astype(jnp.int64), include_initial=True)
        ends = jnp.minimum(ends, MAX_INDEX).astype(jnp.int32)
    offsets, entry = jnp.minimum(ends, size), jnp.arange(size, dtype=jnp.int32)
    run = indexing_patterns.entry_rows(offsets, capacity=size)
    source = jnp.where(entry < offsets[-1], entry + gather_or_zero(starts - offsets[:-1], run), -1)
    return ends[-1], source, offsets, _coordinates_at(source, coordinates, extents)


def _take_rows(offsets: Array, cols: Array, picks: Array, *, n_cols: int, size: int) -> Any:
    starts, stops = gather_or_zero(offsets[:-1], picks), gather_or_zero(offsets[1:], picks)
    return _take_runs(starts, stops, (cols,), extents=(n_cols,), size=size)


def matches(
    coordinates: Coordinates, picks: Coordinates, extents: tuple[int, ...], size: int
) -> tuple[Array, Array, Array]:
    """Every pair of an entry and a pick with the same coordinates, in the order of the entries.

    It gives their count, and for `size` of them the entry and the place of the pick.
    """
    order, _, ordered = indexing_patterns.sort_coordinates(picks, extents=extents)
    queries = pad_unless(within(coordinates, extents), coordinates, (-1,) * len(extents))
    starts, stops = find_runs(ordered, queries, None)
    count, found, offsets, (places,) = take_runs(
        starts, stops, (order,), extents=order.shape, size=size
    )
    entries = indexing_patterns.entry_rows(offsets, capacity=size)
    return count, jnp.where(found >= 0, entries, -1), places


def _take_columns(offsets: Array, cols: Array, picks: Array, *, n_cols: int, size: int) -> Any:
    count, source, places = matches((cols,), (picks,), (n_cols,), size)
    rows = gather_or_zero(indexing_patterns.entry_rows(offsets, capacity=cols.shape[0]), source)
    extents = offsets.shape[0] - 1, picks.shape[0]
    order, _, (rows, places) = indexing_patterns.sort_coordinates((rows, places), extents=extents)
    offsets = indexing_patterns.row_offsets(rows, n_rows=extents[0])
    return count, gather_or_zero(source + 1, order) - 1, offsets, (places,)


def _find_runs(coordinates: Coordinates, queries: Coordinates, bounds: Any) -> tuple[Array, Array]:
    size = coordinates[0].shape[0]
    bounds = bounds or (jnp.zeros_like(queries[0]), jnp.full_like(queries[0], size))
    passes_equals = jnp.array([[False], [True]])  # Both ends of each run are sought at once.

    def halve(_: Any, span: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = span
        middle, is_before = low + (high - low) // 2, passes_equals
        for axis, wanted in zip(coordinates[::-1], queries[::-1], strict=True):
            found = gather_or_zero(axis, middle)
            is_before = (found < wanted[None]) | ((found == wanted[None]) & is_before)
        is_before &= low < high
        return jnp.where(is_before, middle + 1, low), jnp.where(is_before, high, middle)

    low, high = (jnp.stack([bound, bound]) for bound in bounds)
    steps = size.bit_length() if isinstance(size, int) else MAX_INDEX.bit_length()
    starts, stops = lax.fori_loop(0, steps, halve, (low, high))[0]
    return starts, stops


# As XLA's own ops, these two would send a small pick to another thread, which doubles its time.
wrap_indices = SparsePrimitive(
    "wrap_indices", [Kernel.xla(_wrap_indices), Kernel.native(native.wrap_indices)]
)
count_negative = SparsePrimitive(
    "count_negative", [Kernel.xla(_count_negative), Kernel.native(native.count_negative)]
)
picked_values = SparsePrimitive(
    "picked_values", [Kernel.xla(_picked_values_xla), Kernel.native(_picked_values_native)]
)
keep_entries = SparsePrimitive(
    "keep_entries", [Kernel.xla(_keep_entries), Kernel.native(native.keep_entries)]
)
take_runs = SparsePrimitive("take_runs", [Kernel.xla(_take_runs), Kernel.native(native.take_runs)])
take_rows = SparsePrimitive("take_rows", [Kernel.xla(_take_rows), Kernel.native(native.take_rows)])
take_columns = SparsePrimitive(
    "take_columns", [Kernel.xla(_take_columns), Kernel.native(native.take_columns)]
)
find_runs = SparsePrimitive("find_runs", [Kernel.xla(_find_runs), Kernel.native(native.find_runs)])

"""Primitives that put arrays together."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.infer_meta import infer_meta, int32s, require, require_indices, require_status
from jsparse._core.kernel_choice import Kernel
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.status import error_of, filler, mask_padding
from jsparse.kernels.cpu import joins as native
from jsparse.primitives import indexing, indexing_patterns
from jsparse.primitives.indexing_masked import gather_or_zero


def _joined_type(op: str, runs: Any, parts: Any, size: int) -> ShapeDtypeStruct:
    require_indices(op, "runs", *runs)
    kinds = {(part.dtype, part.shape[1:]) for part in parts}
    require(len(kinds) == 1, op, f"the parts must have one dtype and block, got {kinds}")
    require(len(runs) == len(parts), op, f"{len(parts)} parts have {len(runs)} lists of runs")
    return ShapeDtypeStruct((size, *parts[0].shape[1:]), parts[0].dtype)


@infer_meta
def join_values_infer_meta(
    op: str, status: Any, runs: Any, x: Any, *, capacities: Any, size: int
) -> ShapeDtypeStruct:
    require_status(op, status)
    found = tuple(part.shape[0] for part in x)
    require(found == capacities, op, f"the parts must have {capacities} entries, got {found}")
    return _joined_type(op, runs, x, size)


@infer_meta
def join_indices_infer_meta(
    op: str, runs: Any, x: Any, *, shifts: Any, extent: int, size: int
) -> ShapeDtypeStruct:
    require_indices(op, "x", x[0])
    return _joined_type(op, runs, x, size)


@infer_meta
def kron_rows_infer_meta(
    op: str, x_offsets: Any, x_cols: Any, y_offsets: Any, y_cols: Any, *, n_cols: Any, size: int
) -> Any:
    for buffer in (x_offsets, x_cols, y_offsets, y_cols):
        require_indices(op, "offsets and cols", buffer)
    n_rows = (x_offsets.shape[0] - 1) * (y_offsets.shape[0] - 1)
    return int32s(n_rows + 1), int32s(size), int32s(size), int32s(size)


def joined_slots(runs: Sequence[Array], capacities: Sequence[int]) -> list[Array]:
    """Where each part's entries go, if the first runs of all parts come first. -1 for padding."""
    slots, start = [], functools.reduce(jnp.add, runs)[:-1]
    for offsets, capacity in zip(runs, capacities, strict=True):
        entry, moves = jnp.arange(capacity, dtype=jnp.int32), start - offsets[:-1]
        if moves.shape != (1,):
            moves = indexing.gather(indexing_patterns.entry_rows(offsets, capacity=capacity), moves)
        slots.append(jnp.where(entry < offsets[-1], entry + moves, -1))
        start += jnp.diff(offsets)
    return slots


def _joined(runs: Sequence[Array], parts: Sequence[Array], fill: int, size: int) -> Array:
    out = jnp.full((size, *parts[0].shape[1:]), fill, parts[0].dtype)
    slots = jnp.concatenate(joined_slots(runs, [part.shape[0] for part in parts]))
    if size == 0:
        return out
    return out.at[slots].set(jnp.concatenate(parts), mode="drop", wrap_negative_indices=False)


def _join_values_xla(status: Any, runs: Any, x: Any, *, capacities: Any, size: int) -> Array:
    return mask_padding(status, _joined(runs, x, 0, size))


def _join_values_native(status: Any, runs: Any, x: Any, *, capacities: Any, size: int) -> Array:
    if status is not None:  # All of an invalid result is filler.
        runs = [jnp.where(error_of(status) == 0, offsets, 0) for offsets in runs]
    fill = filler(status, x[0].dtype)
    return native.join_runs(runs, x, fill, shifts=[0] * len(x), size=size)


def _join_indices_xla(runs: Any, x: Any, *, shifts: Any, extent: int, size: int) -> Array:
    return _joined(
        runs, list(itertools.starmap(jnp.add, zip(x, shifts, strict=True))), extent, size
    )


def _join_indices_native(runs: Any, x: Any, *, shifts: Any, extent: int, size: int) -> Array:
    return native.join_runs(runs, x, jnp.int32(extent), shifts=shifts, size=size)


def _kron_rows(*buffers: Array, n_cols: tuple[int, int], size: int) -> tuple[Array, ...]:
    x_offsets, x_cols, y_offsets, y_cols = buffers
    with jax.enable_x64(True):
        x_starts, y_starts = x_offsets.astype(jnp.int64), y_offsets.astype(jnp.int64)
        before = x_starts[:-1, None] * y_starts[-1] + jnp.outer(jnp.diff(x_starts), y_starts[:-1])
        offsets = jnp.minimum(jnp.append(before, x_starts[-1] * y_starts[-1]), size)
        offsets = offsets.astype(jnp.int32)
    entry = jnp.arange(size, dtype=jnp.int32)
    row, is_stored = indexing_patterns.entry_rows(offsets, capacity=size), entry < offsets[-1]
    x_row, y_row = jnp.divmod(row, max(y_offsets.shape[0] - 1, 1))
    y_length = jnp.maximum(gather_or_zero(jnp.diff(y_offsets), y_row), 1)
    a, b = jnp.divmod(entry - gather_or_zero(offsets, row), y_length)
    a, b = a + gather_or_zero(x_offsets, x_row), b + gather_or_zero(y_offsets, y_row)
    cols = gather_or_zero(x_cols, a) * n_cols[1] + gather_or_zero(y_cols, b)
    fills = n_cols[0] * n_cols[1], -1, -1
    return offsets, *indexing_patterns.pad_unless(is_stored, (cols, a, b), fills)


join_values = SparsePrimitive(
    "join_values", [Kernel.xla(_join_values_xla), Kernel.native(_join_values_native)]
)
join_indices = SparsePrimitive(
    "join_indices", [Kernel.xla(_join_indices_xla), Kernel.native(_join_indices_native)]
)
kron_rows = SparsePrimitive("kron_rows", [Kernel.xla(_kron_rows), Kernel.native(native.kron_rows)])

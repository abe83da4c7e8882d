"""Bindings of the kernels that pick entries."""

from collections.abc import Sequence
from typing import Any

from jax import Array

from jsparse._core.infer_meta import int32s
from jsparse.kernels.cpu.calls import call


def _picked(kernel: str, operands: Any, n_offsets: int, size: int, extents: Sequence[int]) -> Any:
    results = [int32s(), int32s(size), int32s(n_offsets), *(int32s(size) for _ in extents)]
    count, source, offsets, *coordinates = call(kernel, operands, results, extents)
    return count, source, offsets, tuple(coordinates)


def wrap_indices(indices: Array, *, extent: int) -> Array:
    return call("wrap_indices", [indices], [int32s(*indices.shape)], [extent])[0]


def count_negative(indices: Array) -> Array:
    return call("count_negative", [indices], [int32s()])[0]


def keep_entries(
    keep: Array, offsets: Array, coordinates: Sequence[Array], *, extents: Any, size: int
) -> Any:
    return _picked("keep_entries", [keep, offsets, *coordinates], offsets.shape[0], size, extents)


def take_runs(
    starts: Array, stops: Array, coordinates: Sequence[Array], *, extents: Any, size: int
) -> Any:
    return _picked("take_runs", [starts, stops, *coordinates], starts.shape[0] + 1, size, extents)


def take_rows(offsets: Array, cols: Array, picks: Array, *, n_cols: int, size: int) -> Any:
    return _picked("take_rows", [offsets, picks, cols], picks.shape[0] + 1, size, [n_cols])


def take_columns(offsets: Array, cols: Array, picks: Array, *, n_cols: int, size: int) -> Any:
    return _picked("take_columns", [offsets, cols, picks], offsets.shape[0], size, [n_cols])


def find_runs(
    coordinates: Sequence[Array], queries: Sequence[Array], bounds: Sequence[Array] | None
) -> tuple[Array, ...]:
    operands, run = [*coordinates, *queries, *(bounds or ())], int32s(*queries[0].shape)
    return tuple(call("find_runs", operands, [run, run], [len(coordinates)]))

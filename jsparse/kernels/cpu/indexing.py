"""Bindings of the kernels that work on indices."""

from collections.abc import Sequence
from typing import Any

from jax import Array, ShapeDtypeStruct

from jsparse._core.errors import UnsupportedError
from jsparse._core.infer_meta import int32s
from jsparse.kernels.cpu.calls import call

Sorted = tuple[Array, Array, tuple[Array, ...]]


def _sort(
    kernel: str, coordinates: Sequence[Array], extents: tuple[int, ...], *more: ShapeDtypeStruct
) -> Any:
    size = coordinates[0].shape[0]
    if sum(int(n).bit_length() for n in (*extents, size)) > 127:
        raise UnsupportedError(f"extents {extents} and {size} entries need more than 127 bits")
    results = [int32s(size), int32s(), *(int32s(size) for _ in extents), *more]
    places, count, *rest = call(kernel, coordinates, results, extents)
    return places, count, tuple(rest[: len(extents)]), *rest[len(extents) :]


def sort_coordinates(coordinates: Sequence[Array], *, extents: tuple[int, ...]) -> Sorted:
    return _sort("sort_coordinates", coordinates, extents)


def merge_duplicates(coordinates: Sequence[Array], *, extents: tuple[int, ...]) -> Sorted:
    return _sort("merge_duplicates", coordinates, extents)


def group_coordinates(
    coordinates: Sequence[Array], *, extents: tuple[int, ...]
) -> tuple[Array, Array, tuple[Array, ...], Array]:
    return _sort("group_coordinates", coordinates, extents, int32s(coordinates[0].shape[0] + 1))


def group_slots(source: Array, starts: Array) -> Array:
    return call("group_slots", [source, starts], [int32s(*source.shape)])[0]


def row_offsets(rows: Array, *, n_rows: int) -> Array:
    return call("row_offsets", [rows], [int32s(n_rows + 1)])[0]


def entry_rows(offsets: Array, *, capacity: int) -> Array:
    return call("entry_rows", [offsets], [int32s(capacity)])[0]


def transpose_rows(offsets: Array, cols: Array, *, n_cols: int) -> tuple[Array, ...]:
    results = [int32s(n_cols + 1), int32s(*cols.shape), int32s(*cols.shape)]
    return tuple(call("transpose_rows", [offsets, cols], results))


def compact(keep: Array, *, size: int) -> tuple[Array, ...]:
    return tuple(call("compact", [keep], [int32s(size), int32s()]))


def unite_rows(*buffers: Array, n_cols: int) -> tuple[Array, ...]:
    n_offsets, x_size, _, y_size = (buffer.shape[0] for buffer in buffers)
    results = [int32s(size) for size in (n_offsets, x_size + y_size, x_size, y_size)]
    return tuple(call("unite_rows", buffers, results, [n_cols]))

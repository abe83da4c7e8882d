"""Known patterns in NumPy, where no step compiles, whatever the number of entries."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import Array

from jsparse._core.host import padded, to_device
from jsparse._core.status import NO_ERROR, raise_on_error
from jsparse._patterns.base import Pattern
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.index_op import capacity_for, index_op

Vectors = tuple[np.ndarray, ...]


def placed(
    kind: type[Pattern],
    buffers: Sequence[np.ndarray],
    extents: tuple[int, ...],
    capacity: int,
    beside: Any = None,
) -> Any:
    """The pattern of int32 buffers that hold no padding, with room for `capacity`."""
    if kind is CsrPattern:
        whole = [buffers[0].copy(), padded(buffers[1], capacity, extents[-1])]
    else:
        whole = [padded(axis, capacity, n) for axis, n in zip(buffers, extents, strict=True)]
    return adopted(kind, whole, extents, len(buffers[-1]), beside)


def adopted(
    kind: type[Pattern],
    buffers: Sequence[np.ndarray],
    extents: tuple[int, ...],
    count: int,
    beside: Any = None,
) -> Any:
    """The pattern of padded buffers that nobody else holds."""
    *indices, status = to_device([*buffers, np.array([count, NO_ERROR], np.int32)], beside)
    pattern = kind(tuple(indices), status, extents)
    pattern.host_status = [count, NO_ERROR]
    return pattern


def result_like(
    op: str, like: Pattern, coordinates: Vectors, extents: tuple[int, ...], capacity: int | None
) -> Pattern:
    """The pattern of sorted coordinates, in the layout of `like` if their rank allows."""
    room = capacity_for(op, len(coordinates[0]), capacity)
    if like.layout == "csr" and len(extents) in (2, 3):
        return placed(CsrPattern, compress_rows(coordinates, extents), extents, room, like.status)
    return placed(CooPattern, coordinates, extents, room, like.status)


def placed_sources(source: np.ndarray, pattern: Pattern) -> Array:
    """The int32 source of each of a new pattern's entries, with -1 for its padding."""
    return to_device(padded(source, pattern.capacity, -1))


def stored_buffers(pattern: Pattern) -> Vectors:
    """Read-only views of the buffers, without their padding."""
    count, buffers = pattern.host_status[0], map(np.asarray, pattern.buffers)
    offsets = (next(buffers),) if pattern.layout == "csr" else ()
    return (*offsets, *(buffer[:count] for buffer in buffers))


def expand_rows(lengths: np.ndarray, extents: Sequence[int]) -> Vectors:
    """The coordinates of each entry's row, for rows of these lengths in a grid of `extents`."""
    rows = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    return (rows,) if len(extents) == 1 else np.divmod(rows, np.int32(max(extents[1], 1)))


def compress_rows(coordinates: Vectors, extents: tuple[int, ...]) -> Vectors:
    """The offsets and columns of sorted coordinates."""
    *leading, cols = coordinates
    rows = leading[0] if len(leading) == 1 else leading[0] * np.int32(extents[1]) + leading[1]
    offsets = np.zeros(math.prod(extents[:-1]) + 1, np.int32)
    lasts = np.flatnonzero(np.append(rows[1:] != rows[:-1], len(rows) > 0))
    offsets[rows[lasts] + 1] = lasts + 1
    np.maximum.accumulate(offsets, out=offsets)
    return offsets, cols


def stored_coordinates(pattern: Pattern) -> Vectors:
    """One vector for each sparse axis, without padding."""
    buffers = stored_buffers(pattern)
    if pattern.layout == "coo":
        return buffers
    return (*expand_rows(np.diff(buffers[0]), pattern.shape[:-1]), buffers[1])


def padded_coordinates(pattern: Pattern, capacity: int) -> np.ndarray:
    """Of shape `(sparse axes, capacity)`."""
    pairs = zip(stored_coordinates(pattern), pattern.shape, strict=True)
    return np.stack([padded(axis, capacity, extent) for axis, extent in pairs])


def restarting_offsets(pattern: Pattern) -> np.ndarray:
    """`CsrPattern.crows`."""
    offsets, n_rows = np.asarray(pattern.buffers[0]), pattern.shape[-2]
    firsts = n_rows * np.arange(math.prod(pattern.shape[:-2]))
    table = offsets[firsts[:, None] + np.arange(n_rows + 1)]
    return (table - table[:, :1]).ravel()


@index_op(jit=False)
def in_layout(pattern: Pattern, *, kind: type[Pattern]) -> Any:
    """The entries and capacity of a valid pattern, in the other layout."""
    coordinates, extents = stored_coordinates(pattern), pattern.shape
    if kind is CsrPattern:
        leading = [compress_rows(coordinates, extents)[0]]
    else:
        pairs = zip(coordinates[:-1], extents, strict=False)
        leading = [padded(axis, pattern.capacity, extent) for axis, extent in pairs]
    return kind((*to_device(leading, pattern.status), pattern.buffers[-1]), pattern.status, extents)


@index_op(jit=False)
def with_capacity(pattern: Pattern, *, op: str, capacity: int | None) -> Any:
    """The same entries with room for `capacity`, or by default with no padding."""
    raise_on_error(op, pattern.host_status)
    if (room := capacity_for(op, pattern.host_status[0], capacity)) == pattern.capacity:
        return pattern
    return placed(type(pattern), stored_buffers(pattern), pattern.shape, room, pattern.status)

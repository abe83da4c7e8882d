"""Slices of known patterns, in NumPy. Only the entries of the rows that are wanted are read."""

import functools

import numpy as np

from jsparse._core.status import raise_on_error
from jsparse._patterns import host
from jsparse._patterns.base import Pattern
from jsparse._patterns.host_find import run_numbers


def _numbers(wanted: range) -> np.ndarray:
    return wanted[0] + np.arange(len(wanted)) * (wanted.step if len(wanted) > 1 else 0)


def _search(axes: host.Vectors, ranges: tuple[range, ...], begin: int, end: int) -> np.ndarray:
    """Narrows `[begin, end)` by bisection. An axis is sorted if those before are fixed."""
    for axis, wanted in zip(axes, ranges, strict=True):
        low, high = sorted((wanted[0], wanted[-1]))
        # Bounds of another dtype would make NumPy convert the whole axis.
        begin, end = begin + axis[begin:end].searchsorted(np.array([low, high + 1], np.int32))
        if len(wanted) == 1:
            continue
        if abs(wanted.step) > 1 and 8 * len(wanted) < end - begin:
            numbers, span = _numbers(wanted).astype(np.int32), axis[begin:end]
            return begin + run_numbers(
                span.searchsorted(numbers), span.searchsorted(numbers, "right")
            )
        break
    return np.arange(begin, end)


def _candidates(pattern: Pattern, ranges: tuple[range, ...]) -> tuple[np.ndarray, host.Vectors]:
    """Some entries, among which are all that are wanted, and their coordinates."""
    buffers = host.stored_buffers(pattern)
    if pattern.layout == "coo":
        source = _search(buffers, ranges, 0, len(buffers[0]))
        return source, tuple(axis.take(source) for axis in buffers)
    offsets, cols = buffers
    leading = [grid.ravel() for grid in np.meshgrid(*map(_numbers, ranges[:-1]), indexing="ij")]
    rows = np.ravel_multi_index(leading, pattern.shape[:-1])
    starts, stops = offsets[rows], offsets[rows + 1]
    if len(rows) == 1:
        source = _search((cols,), ranges[-1:], starts[0], stops[0])
        lengths = np.array([len(source)])
    else:
        source, lengths = run_numbers(starts, stops), stops - starts
    return source, (*(np.repeat(x.astype(np.int32), lengths) for x in leading), cols.take(source))


def entries_within(pattern: Pattern, ranges: tuple[range, ...]) -> tuple[host.Vectors, np.ndarray]:
    """The sorted coordinates of the part within one range per axis, and each entry's source."""
    if not all(ranges):
        return (np.zeros(0, np.int32),) * len(ranges), np.zeros(0, np.int32)
    source, coordinates = _candidates(pattern, ranges)
    moved, conditions = [], []
    for axis, wanted in zip(coordinates, ranges, strict=True):
        position = axis - np.int32(wanted[0])
        if len(wanted) > 1 and wanted.step != 1:
            position, rest = np.divmod(position, np.int32(wanted.step))
            conditions.append(rest == 0)
        moved.append(position)
        conditions.append(position.view(np.uint32) < len(wanted))
    kept = np.flatnonzero(functools.reduce(np.logical_and, conditions))
    if any(wanted.step < 0 for wanted in ranges):
        kept = kept[np.lexsort([axis[kept] for axis in reversed(moved)])]
    return tuple(axis[kept] for axis in moved), source[kept].astype(np.int32)


def sliced(
    op: str,
    pattern: Pattern,
    ranges: tuple[range, ...],
    extents: tuple[int, ...],
    capacity: int | None,
) -> tuple[Pattern, np.ndarray]:
    """`select.sliced`, on `extents` that may add or drop axes of size 1. The source is unpadded."""
    raise_on_error(op, pattern.host_status)
    coordinates, source = entries_within(pattern, ranges)
    others = (axis for axis, wanted in zip(coordinates, ranges, strict=True) if len(wanted) != 1)
    buffers = tuple(np.zeros_like(source) if n == 1 else next(others) for n in extents)
    out = host.result_like(op, pattern, buffers, extents, capacity)
    return out.freeze_owned() if pattern.frozen else out, source

"""Looks up positions in known patterns, in NumPy. The time is in step with the queries."""

import numpy as np

from jsparse._patterns import host
from jsparse._patterns.base import Pattern

Runs = tuple[np.ndarray, np.ndarray]


def run_numbers(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The numbers from each start up to its stop, end to end."""
    lengths = stops - starts
    return np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


def _first_at_least(axis: np.ndarray, wanted: np.ndarray, runs: Runs) -> np.ndarray:
    low, high = runs
    for _ in range(int((high - low).max(initial=0)).bit_length()):
        middle = low + (high - low) // 2
        is_before = (axis.take(middle, mode="clip") < wanted) & (low < high)
        low, high = np.where(is_before, middle + 1, low), np.where(is_before, high, middle)
    return low


def find_runs(axes: host.Vectors, queries: host.Vectors, runs: Runs | None = None) -> Runs:
    """Where each int32 query's run lies among sorted coordinates, within `runs` if given."""
    for axis, wanted in zip(axes, queries, strict=False):
        if runs is None:
            runs = axis.searchsorted(wanted), axis.searchsorted(wanted, "right")
        else:
            runs = _first_at_least(axis, wanted, runs), _first_at_least(axis, wanted + 1, runs)
    assert runs is not None
    return runs


def leading_runs(pattern: Pattern, queries: host.Vectors) -> Runs:
    """Where the entries start and stop whose leading coordinates are each query's.

    The queries lie within the shape.
    """
    buffers = host.stored_buffers(pattern)
    if pattern.layout == "coo":
        return find_runs(buffers, queries)
    (offsets, cols), leading = buffers, len(pattern.shape) - 1
    if len(queries) < leading:
        n_rows = pattern.shape[1]
        return offsets[queries[0] * n_rows], offsets[(queries[0] + 1) * n_rows]
    rows = queries[0] if leading == 1 else queries[0] * pattern.shape[1] + queries[1]
    return find_runs((cols,), queries[leading:], (offsets[rows], offsets[rows + 1]))


def find_entries(pattern: Pattern, coordinates: host.Vectors) -> np.ndarray:
    """The entry at each position, or -1. The coordinates may be of any integer type and range."""
    pairs = zip(coordinates, pattern.shape, strict=True)
    inside = np.flatnonzero(np.all([(axis >= 0) & (axis < n) for axis, n in pairs], axis=0))
    starts, stops = leading_runs(pattern, tuple(x[inside].astype(np.int32) for x in coordinates))
    entries = np.full(len(coordinates[0]), -1, np.int32)
    entries[inside] = np.where(starts < stops, starts, -1)
    return entries

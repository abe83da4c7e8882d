"""Picks slices out of known patterns by known indices, in NumPy."""

import math

import numpy as np
import scipy.sparse

from jsparse._core.status import raise_on_error
from jsparse._patterns import host
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import is_worth_compressing
from jsparse._patterns.host_build import merge_coordinates
from jsparse._patterns.host_find import find_runs, leading_runs, run_numbers
from jsparse._patterns.index_op import capacity_for
from jsparse._patterns.picking import Picking

_Found = tuple[host.Vectors, np.ndarray]


def _numbered(op: str, starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in each run, and the run of each."""
    capacity_for(op, int((stops - starts).sum()), None)
    return run_numbers(starts, stops), np.repeat(np.arange(len(starts), dtype="i4"), stops - starts)


def _of_leading_axes(op: str, pattern: Pattern, picks: host.Vectors) -> _Found:
    source, places = _numbered(op, *leading_runs(pattern, picks))
    buffers = host.stored_buffers(pattern)
    if pattern.layout == "coo":
        return (places, *(axis.take(source) for axis in buffers[len(picks) :])), source
    if len(picks) == len(pattern.shape) - 1:
        return (places, buffers[1].take(source)), source
    rows = buffers[0].searchsorted(source.astype(np.int32), "right") - 1
    return (places, (rows % pattern.shape[1]).astype(np.int32), buffers[1].take(source)), source


def _of_columns(pattern: Pattern, picks: np.ndarray) -> _Found:
    offsets, cols = host.stored_buffers(pattern)
    shape = math.prod(pattern.shape[:-1]), pattern.shape[-1]
    numbers = scipy.sparse.csr_array((np.arange(len(cols), dtype="i4"), cols, offsets), shape)
    out = numbers[:, picks].sorted_indices()
    rows = host.expand_rows(np.diff(out.indptr), pattern.shape[:-1])
    return (*rows, out.indices.astype(np.int32, copy=False)), out.data


def _of_any_axes(op: str, pattern: Pattern, picks: host.Vectors, how: Picking) -> _Found:
    coordinates, order = host.stored_coordinates(pattern), np.lexsort(picks[::-1]).astype(np.int32)
    runs = find_runs(tuple(axis[order] for axis in picks), how.picked(coordinates))
    ranks, source = _numbered(op, *runs)
    moved = how.arranged([axis.take(source) for axis in coordinates], order.take(ranks))
    merged = merge_coordinates(moved, how.arranged(pattern.shape, len(order)))
    return merged.buffers, source if merged.order is None else source.take(merged.order)


def entries_picked(op: str, pattern: Pattern, picks: host.Vectors, how: Picking) -> _Found:
    """The sorted coordinates of the result, and each entry's source."""
    raise_on_error(op, pattern.host_status)
    if how.is_leading:
        return _of_leading_axes(op, pattern, picks)
    if how.is_of_columns(pattern) and is_worth_compressing(pattern.shape[-1], pattern):
        return _of_columns(pattern, picks[0])
    return _of_any_axes(op, pattern, picks, how)

"""Slots that group a pattern's entries by their coordinates, for sums and broadcasts."""

import dataclasses
import math

from jsparse._core.settings import expects_gpu_kernels
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows
from jsparse._patterns.coo import is_stored, ravel
from jsparse._patterns.index_op import index_op
from jsparse.primitives.indexing_slots import Segments, Slots


def keeps_order(pattern: Pattern, axes: list[int]) -> bool:
    """Whether the entries, which lie row-major, are also sorted by these axes alone."""
    skipped = (axis for axis in range(max(axes, default=0)) if axis not in axes)
    return all(pattern.shape[axis] == 1 for axis in skipped)


def broadcast_slots(pattern: Pattern, extents: tuple[int, ...]) -> Slots:
    """Each entry's row-major position in a grid that has size 1 on some of the pattern's axes."""
    ahead = pattern.frozen and expects_gpu_kernels()
    return _broadcast_slots(pattern, extents=extents, with_segments=ahead)


@index_op()
def _broadcast_slots(pattern: Pattern, *, extents: tuple[int, ...], with_segments: bool) -> Slots:
    axes = [axis for axis, size in enumerate(extents) if size != 1]
    coordinates = pattern.coordinates()
    index = ravel([coordinates[a] for a in axes], [extents[a] for a in axes], is_stored(pattern))
    slots = Slots(index, "rising" if keeps_order(pattern, axes) else "any")
    return slots.with_segments(math.prod(extents)) if with_segments else slots


def sample_slots(pattern: Pattern) -> Slots:
    """Each entry's place on the first axis."""
    if pattern.frozen and expects_gpu_kernels():
        return broadcast_slots(pattern, (pattern.shape[0], *[1] * (len(pattern.shape) - 1)))
    return Slots(pattern.coordinates()[0], "rising")


def row_and_column_slots(op: str, matrix: Pattern) -> tuple[Slots, Slots]:
    """Each entry's row, and its column. They share their index work with the matrix's products."""
    if not expects_gpu_kernels():
        row_of, cols = matrix.coordinates()
        return Slots(row_of, "rising"), Slots(cols)
    rows = as_rows(op, matrix)
    by_column = Slots(rows.cols, row_offsets=rows.offsets)
    if matrix.frozen:
        mirror, source = rows.transposed()
        segments = Segments(mirror.offsets, mirror.entry_rows(), source)
        by_column = dataclasses.replace(by_column, cached_segments=segments)
    return Slots.of_rows(rows.offsets, matrix.coordinates()[0]), by_column

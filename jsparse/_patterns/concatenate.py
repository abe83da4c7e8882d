"""Patterns made of several others, each moved to its own corner."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core.limits import require_index
from jsparse._core.status import limited, make_status, raise_on_error
from jsparse._patterns import host
from jsparse._patterns.base import Pattern, resize
from jsparse._patterns.convert import in_layout_of, is_worth_compressing
from jsparse._patterns.coo import CooPattern, is_stored, ravel
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.host_build import merge_coordinates
from jsparse._patterns.index_op import index_op, traced_capacity
from jsparse.primitives import indexing_patterns
from jsparse.primitives.shape_joins import join_indices


class Tiling(NamedTuple):
    """Parts span the axes before `axis` and follow each other along it. They do not overlap."""

    extents: tuple[int, ...]
    axis: int
    corners: tuple[tuple[int, ...], ...]


class Joined(NamedTuple):
    """The values are the parts' `runs` in turn, or else all of theirs end to end, at `source`."""

    pattern: Pattern
    runs: tuple[Array, ...] | None = None
    source: Array | None = None


def _on_host(op: str, parts: Sequence[Pattern], tiling: Tiling, capacity: int | None) -> Joined:
    moved, numbers, before = [], [], 0
    for part, corner in zip(parts, tiling.corners, strict=True):
        raise_on_error(op, part.host_status)
        moved.append(list(map(np.add, host.stored_coordinates(part), np.array(corner, np.int32))))
        numbers.append(np.arange(before, before + part.host_status[0], dtype=np.int32))
        before += part.capacity
    coordinates = tuple(map(np.concatenate, zip(*moved, strict=True)))
    source = np.concatenate(numbers)
    if tiling.axis > 0:
        merged = merge_coordinates(coordinates, tiling.extents)
        coordinates, source = merged.buffers, merged.reduce(np.add, source)
    pattern = host.result_like(op, parts[0], coordinates, tiling.extents, capacity)
    return Joined(pattern, source=host.placed_sources(source, pattern))


def _runs_of(part: Pattern, axis: int) -> Array:
    """The offsets of the runs of entries that agree along the axes before `axis`."""
    if axis == 0:
        return jnp.stack([jnp.int32(0), part.status[0]])
    n_runs = math.prod(part.shape[:axis])
    if part.layout == "coo":
        run = ravel(part.buffers[:axis], part.shape[:axis], is_stored(part))
        return indexing_patterns.row_offsets(run, n_rows=n_runs)
    if step := math.prod(part.shape[axis:-1]):
        return part.buffers[0][::step]
    return jnp.zeros(n_runs + 1, jnp.int32)


def _joined_offsets(parts: Sequence[Pattern], runs: Sequence[Array], axis: int) -> Array:
    ends = functools.reduce(jnp.add, runs)
    if axis == len(parts[0].shape) - 1:
        return ends
    tables, start = [], ends[:-1]
    for part, offsets in zip(parts, runs, strict=True):
        table = part.buffers[0][:-1].reshape(start.shape[0], math.prod(part.shape[axis:-1]))
        tables.append(table + (start - offsets[:-1])[:, None])
        start += jnp.diff(offsets)
    return jnp.concatenate([jnp.concatenate(tables, axis=1).ravel(), ends[-1:]])


def _by_sorting(parts: Sequence[Pattern], tiling: Tiling, status: Array, size: int) -> Joined:
    moved = [
        indexing_patterns.pad_unless(
            is_stored(part), tuple(map(jnp.add, part.buffers, corner)), tiling.extents
        )
        for part, corner in zip(parts, tiling.corners, strict=True)
    ]
    source, _, ordered = indexing_patterns.sort_coordinates(
        tuple(map(jnp.concatenate, zip(*moved, strict=True))), extents=tiling.extents
    )
    buffers = tuple(resize(x, size, n) for x, n in zip(ordered, tiling.extents, strict=True))
    return Joined(CooPattern(buffers, status, tiling.extents), source=resize(source, size, -1))


@index_op(cache=None)
def _joined(*given: Pattern, op: str, tiling: Tiling, size: int) -> Joined:
    parts, (extents, axis, corners) = [in_layout_of(op, given[0], x) for x in given], tiling
    count = functools.reduce(jnp.add, (part.status[0] for part in parts))
    status = limited(make_status(count, *(part.error for part in parts)), size)
    is_csr = parts[0].layout == "csr"
    if not (is_csr or is_worth_compressing(math.prod(extents[:axis]), *parts)):
        return _by_sorting(parts, tiling, status, size)
    runs = tuple(_runs_of(part, axis) for part in parts)

    def along(axis: int) -> Array:
        buffers, shifts = tuple(x.buffers[axis] for x in parts), tuple(x[axis] for x in corners)
        return join_indices(runs, buffers, shifts=shifts, extent=extents[axis], size=size)

    if is_csr:
        offsets = jnp.minimum(_joined_offsets(parts, runs, axis), size)
        return Joined(CsrPattern((offsets, along(-1)), status, extents), runs)
    return Joined(CooPattern(tuple(map(along, range(len(extents)))), status, extents), runs)


@index_op(jit=False)
def concatenated(*parts: Pattern, op: str, tiling: Tiling, capacity: int | None) -> Joined:
    """The pattern of all the parts, in the layout of the first."""
    for extent in tiling.extents:
        require_index(op, "a sparse axis of the result", extent)
    if parts[0].layout == "csr":
        require_index(op, "the number of rows", math.prod(tiling.extents[:-1]))
    require_index(op, "the sum of the capacities", total := sum(part.capacity for part in parts))
    if all(part.is_known for part in parts):
        return _on_host(op, parts, tiling, capacity)
    return _joined(*parts, op=op, tiling=tiling, size=traced_capacity(op, capacity, total))


@index_op(jit=False)
def with_unit_axis(pattern: Pattern, *, axis: int) -> Pattern:
    """The same entries, with a new axis of size 1. CSR stays CSR if it keeps its rows."""
    extents = (*pattern.shape[:axis], 1, *pattern.shape[axis:])
    if pattern.layout == "csr" and axis < len(pattern.shape) == 2:
        return CsrPattern(pattern.buffers, pattern.status, extents)
    axes: list[Any]
    if pattern.is_known:
        raise_on_error("stack", pattern.host_status)
        axes = list(host.stored_coordinates(pattern))
        axes.insert(axis, np.zeros_like(axes[0]))
        return host.placed(CooPattern, axes, extents, pattern.capacity, pattern.status)
    axes = list(pattern.coordinates())
    axes.insert(axis, (~is_stored(pattern)).astype(jnp.int32))
    return CooPattern(tuple(axes), pattern.status, extents)

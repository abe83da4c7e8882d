"""Keeps the voxels that points reach first, and the first points of each voxel."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core.status import BAD_COUNT, BAD_POINTS, make_status
from jsparse._patterns.build import narrowed
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.host_build import Merged
from jsparse._patterns.index_op import index_op
from jsparse.primitives import indexing, indexing_patterns
from jsparse.primitives.indexing_patterns import pad_unless, within


@dataclasses.dataclass(frozen=True)
class Limits:
    """The most voxels in a sample, and the most points in a voxel. None is no limit."""

    voxels: int | None = None
    points: int | None = None


def _in_full(merged: Merged) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points in the order of their voxels, and the start and length of each voxel's run."""
    sizes = merged.multiplicities()
    order = np.arange(merged.count) if merged.order is None else merged.order
    return order, np.cumsum(sizes) - sizes, sizes


def _with_runs(merged: Merged, order: np.ndarray, sizes: np.ndarray, **changes: Any) -> Merged:
    starts = None if len(order) == len(sizes) else np.cumsum(sizes) - sizes
    return dataclasses.replace(merged, order=order, starts=starts, **changes)


def numbered_as(merged: Merged, points: np.ndarray) -> Merged:
    """Voxels that were made of only these `points`, in the numbering of all points."""
    return dataclasses.replace(merged, order=points[_in_full(merged)[0]])


def first_voxels(merged: Merged, limit: int | None) -> Merged:
    """The `limit` voxels of each sample that its points reach first."""
    if limit is None or merged.count <= limit:
        return merged
    (order, starts, sizes), samples = _in_full(merged), merged.buffers[0]
    by_arrival = np.argsort(samples.astype(np.int64) << 31 | order[starts])
    keep = np.empty(merged.count, bool)
    keep[by_arrival] = np.arange(merged.count) - np.searchsorted(samples, samples) < limit
    buffers = tuple(axis[keep] for axis in merged.buffers)
    return _with_runs(merged, order[np.repeat(keep, sizes)], sizes[keep], buffers=buffers)


def first_points(merged: Merged, limit: int | None) -> Merged:
    """The same voxels, each with its first `limit` points alone."""
    if limit is None:
        return merged
    order, starts, sizes = _in_full(merged)
    ranks = np.arange(len(order)) - np.repeat(starts, sizes)
    return _with_runs(merged, order[ranks < limit], np.minimum(sizes, limit))


def _ranks(groups: Array, n_groups: int) -> Array:
    """How many earlier items each item's group has. An item in no group gets -1."""
    source, _, (ordered,) = indexing_patterns.sort_coordinates((groups,), extents=(n_groups,))
    places = jnp.arange(len(groups), dtype=jnp.int32)
    starts = lax.cummax(jnp.where(ordered != jnp.roll(ordered, 1), places, 0))
    return indexing.add_indices_at(source, places - starts + 1, size=len(groups)) - 1


@index_op(cache=None)
def binned(
    indices: Array,
    count: Any,
    mask: Array | None,
    *,
    extents: tuple[int, ...],
    crop: tuple[int, ...],
    drops_outside: bool,
    limits: Limits,
) -> tuple[CooPattern, Array, Array]:
    """The voxels of traced points, each point's entry or -1, and the same for the pooled points.

    `crop` is the part of `extents` in which points may lie.
    """
    coordinates, n, count = tuple(indices), indices.shape[1], narrowed(jnp.asarray(count))
    real = jnp.arange(n, dtype=jnp.int32) < count
    real = real if mask is None else real & mask
    inside = within(coordinates, crop)
    allowed = within(coordinates[:1], crop[:1]) if drops_outside else inside
    errors = BAD_COUNT * ((count < 0) | (count > n)), BAD_POINTS * jnp.any(real & ~allowed)
    entries, nnz, voxels = indexing_patterns.merge_duplicates(
        pad_unless(real & inside, coordinates, extents), extents=extents
    )
    ranks = None if limits == Limits() else _ranks(entries, n)
    if limits.voxels is not None:
        arrivals = _ranks(jnp.where(ranks == 0, coordinates[0], -1), extents[0])
        admits = ((arrivals >= 0) & (arrivals < limits.voxels)).astype(jnp.int32)
        keep = indexing.add_indices_at(entries, admits, size=n) > 0
        source, nnz = indexing_patterns.compact(keep, size=n)
        voxels = pad_unless(source >= 0, tuple(indexing.gather(source, a) for a in voxels), extents)
        numbers = indexing.add_indices_at(source, jnp.arange(1, n + 1, dtype=jnp.int32), size=n)
        entries = indexing.gather(entries, numbers) - 1
    pooled = entries
    if ranks is not None and limits.points is not None:
        pooled = jnp.where(ranks < limits.points, entries, -1)
    return CooPattern(voxels, make_status(nnz, *errors), extents), entries, pooled

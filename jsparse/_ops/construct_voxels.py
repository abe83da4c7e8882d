"""From point clouds to sparse grids."""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._arrays import CooArray, assemble
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import floating
from jsparse._core.host import is_known, suits_numpy, to_device
from jsparse._core.inputs import as_capacity, as_host_array, narrow
from jsparse._core.limits import require_index
from jsparse._core.status import BAD_INDICES, BAD_POINTS, make_status
from jsparse._ops import construct_checks as checks
from jsparse._ops.construct_values import as_values, known_slots, with_host_values
from jsparse._ops.construct_voxel_grids import OP as _OP
from jsparse._ops.construct_voxel_grids import Grid, as_positive
from jsparse._ops.pooling import pool_groups, require_reduction
from jsparse._patterns import build, voxels
from jsparse._patterns.base import Pattern
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.guards import nan_grad_if_invalid
from jsparse._patterns.host_build import Merged, merge_coordinates
from jsparse._patterns.index_op import capacity_for, fit
from jsparse.primitives import elementwise
from jsparse.primitives.indexing_slots import Slots


def _pooled_in_numpy(merged: Merged, features: np.ndarray, reduce: str) -> np.ndarray:
    if reduce == "max":
        dtype = jax.dtypes.canonicalize_dtype(int) if features.dtype == bool else features.dtype
        return merged.reduce(np.maximum, features).astype(dtype)
    if reduce == "sum":
        return narrow(_OP, "a sum of features", merged.sums(_OP, features), features.dtype)
    wide = np.complex128 if features.dtype.kind == "c" else np.float64
    means = merged.reduce(np.add, features, wide).astype(wide) / merged.multiplicities()[:, None]
    return means.astype(floating(features.dtype))


def _inside(indices: np.ndarray, extents: Sequence[int]) -> Any:
    return ((indices >= 0) & (indices < np.array(extents)[:, None])).all(0)


def _known_voxels(
    grid: Grid, points: np.ndarray, batch: np.ndarray, count: int, mask: Any, drops_outside: bool
) -> Merged:
    numbers = np.arange(count) if mask is None else np.flatnonzero(mask[:count])
    chosen = slice(count) if mask is None else numbers
    real = points[chosen]
    if not drops_outside and (bad := np.flatnonzero(~np.isfinite(real).all(1))).size:
        raise ValueError(
            f"{_OP}: points[{numbers[bad[0]]}] is {real[bad[0]].astype(float)}, one of {bad.size} "
            "that are NaN or infinite"
        )
    indices = np.concatenate([batch[None, chosen].astype(np.int64), grid.known_cells(real)])
    extents, crop = grid.extents(indices)
    if not (is_in_batch := _inside(indices[:1], crop[:1])).all():
        at = numbers[is_in_batch.argmin()]
        raise ValueError(
            f"{_OP}: {(~is_in_batch).sum()} points lie outside the grid {extents}, because of "
            f"their sample. First, batch[{at}] is {batch[at]}."
        )
    if not (inside := _inside(indices[1:], crop[1:])).all():
        if not drops_outside:
            raise ValueError(
                f"{_OP}: {(~inside).sum()} points lie outside the grid {crop}, first "
                f'points[{numbers[inside.argmin()]}]. Pass outside="drop", or change the grid.'
            )
        indices, numbers = indices.compress(inside, axis=1), numbers[inside]
    merged = merge_coordinates(indices, extents)
    return merged if len(numbers) == count else voxels.numbered_as(merged, numbers)


def _traced_voxels(
    grid: Grid,
    indices: Array,
    count: Any,
    mask: Any,
    drops_outside: bool,
    limits: voxels.Limits,
    capacity: int | None,
) -> tuple[Pattern, Slots, Array]:
    """The pattern, the slots of the points that are pooled, and the entry of each point."""
    extents, crop = grid.extents(None)
    if mask is None and not drops_outside and limits == voxels.Limits() and crop == extents:
        how: dict[str, Any] = {"extents": extents, "canonical": False}
        built, slots = build.from_indices(indices, count, op=_OP, capacity=capacity, **how)
        assert slots is not None
        error = jnp.where(built.error == BAD_INDICES, BAD_POINTS, built.error)
        status = make_status(built.status[0], error)
        return CooPattern(built.buffers, status, extents), slots, slots.index
    pattern, entries, pooled = voxels.binned(
        indices, count, mask, extents=extents, crop=crop, drops_outside=drops_outside, limits=limits
    )
    if capacity is None and limits.voxels is not None:
        capacity = min(pattern.capacity, extents[0] * limits.voxels)
    return fit(_OP, pattern, capacity), Slots(pooled), entries


@public_op
def voxelize(
    points: Any,
    features: Any = None,
    voxel_size: Any = 1.0,
    *,
    batch: Any = None,
    origin: Any = None,
    shape: Sequence[int] | None = None,
    reduce: Literal["mean", "max", "sum"] = "mean",
    capacity: int | None = None,
    count: Any = None,
    mask: Any = None,
    bounds: Any = None,
    batch_size: int | None = None,
    outside: Literal["error", "drop"] = "error",
    max_voxels: int | None = None,
    max_points: int | None = None,
) -> tuple[CooArray, Array]:
    """Pool points into the cells of a sparse grid.

    It returns a hybrid COO array of shape `(N, *grid, C)`, and the entry that each point fell in.
    For a result `out` on the same pattern, `out.values()[entries]` takes it back to the points.

    By default no point is dropped. A point that is NaN or lies outside the grid raises an error, or
    under `jit` makes the array invalid.

    A point that is left out by `count`, `mask`, `outside` or `max_voxels` has the entry -1, which
    as an index would read the last row. Gather with
    `jnp.where(entries[:, None] >= 0, out.values()[entries], 0)` then.

    Args:
      points: An array of shape `(n, spatial axes)`. The points are binned in float64, whether they
        are known or traced. However, `jit` itself rounds a float64 argument unless 64 bits are
        enabled.
      features: An array of shape `(n, C)`, which is differentiable. By default each point has the
        single feature 1.
      voxel_size: A number, or one for each axis.
      batch: The sample that each point belongs to, by default 0.
      origin: The grid's lowest corner. By default it is the highest multiple of `voxel_size` that
        no point is below, so that negative coordinates work.
      shape: The sizes `(N, *grid)`. By default the grid is just large enough, but traced points
        need `shape` or `bounds`.
      reduce: How the features of a voxel's points are combined: "mean", "max" or "sum".
      capacity: The number of voxels to make room for. By default it is exact if the points are
        known. If they are traced it is `n`, or `N * max_voxels` if that is less.
      count: If given, only the first `count` points are real.
      mask: A boolean for each point. Those for which it is false are left out, whatever they hold.
      bounds: A detector's point-cloud range, in place of `origin`: the lowest corner and then the
        highest, as in `(x0, y0, z0, x1, y1, z1)`. It is rounded to whole voxels. A `shape` that is
        given too may be larger, and its further cells stay empty.
      batch_size: `N`, where no `shape` is given.
      outside: "drop" leaves out the points that are NaN or outside the grid, which must then be
        fixed by `bounds`, or by `origin` and `shape`.
      max_voxels: The most voxels in each sample. Those that the points reach first are kept.
      max_points: The most points that are pooled in a voxel, which are its first ones. The later
        ones still get the voxel's entry.

    Example:
      >>> points = [[0.2, 0.1], [1.5, 2.5], [0.7, 0.9]]
      >>> grid, entries = jsparse.voxelize(points, reduce="sum")
      >>> grid.to_dense()[0, :, :, 0].tolist()  # The number of points in each cell.
      [[2.0, 0.0, 0.0], [0.0, 0.0, 1.0]]
      >>> entries.tolist()
      [0, 1, 0]
      >>> grid, entries = jsparse.voxelize(points, bounds=(0, 0, 2, 2), outside="drop")
      >>> grid.shape, entries.tolist()
      ((1, 2, 2, 1), [0, -1, 0])
    """
    require_reduction(_OP, reduce)
    if outside not in ("error", "drop"):
        raise ValueError(f"{_OP}: outside must be 'error' or 'drop', got {outside!r}")
    points = as_host_array(_OP, "points", points) if is_known(points) else jnp.asarray(points)
    if points.ndim != 2 or points.shape[1] == 0 or points.dtype.kind == "c":
        raise ValueError(
            f"{_OP}: points must be real, of shape (n, axes), got {points.dtype}{points.shape}"
        )
    n, rank = points.shape
    require_index(_OP, "the number of points", n)
    features = as_values(
        _OP, "features", np.ones((n, 1), np.float32) if features is None else features
    )
    if batch is None and shape is None and batch_size is None:
        batch_size = 1
    batch = checks.as_indices(_OP, "batch", np.zeros(n, np.int32) if batch is None else batch, 1)
    if features.ndim != 2 or len(features) != n or len(batch) != n:
        raise ValueError(
            f"{_OP}: {n} points need features ({n}, C) and batch ({n},), "
            f"got {features.shape} and {batch.shape}"
        )
    grid, drops = Grid.of(rank, voxel_size, origin, shape, bounds, batch_size), outside == "drop"
    if drops and not grid.is_fixed:
        raise TypeError(
            f'{_OP}: outside="drop" needs a fixed grid. Pass bounds=, or both origin= and shape=.'
        )
    count, room = checks.as_count(_OP, count, n, "count"), as_capacity(_OP, capacity)
    mask = None if mask is None else checks.as_flags(_OP, "mask", mask, (n,))
    limits = voxels.Limits(
        as_positive("max_voxels", max_voxels), as_positive("max_points", max_points)
    )
    if is_known((points, grid.size, grid.origin, count, batch, mask)):
        merged = _known_voxels(grid, points, batch, count, mask, drops)
        merged = voxels.first_voxels(merged, limits.voxels)
        pooled, entries = voxels.first_points(merged, limits.points), to_device(merged.slots(n))
        if suits_numpy(features):
            values = _pooled_in_numpy(pooled, np.asarray(features), reduce)
            return with_host_values(_OP, merged, values, room, features), entries
        pattern = merged.pattern(capacity_for(_OP, merged.count, room))
        slots = known_slots(pooled, n, pattern.capacity)
    else:
        samples = build.narrowed(jnp.asarray(checks.to_int32(batch)))
        indices = jnp.concatenate([samples[None], grid.traced_cells(points, count, mask)])
        pattern, slots, entries = _traced_voxels(grid, indices, count, mask, drops, limits, room)
    data = pool_groups(
        _OP, slots, nan_grad_if_invalid(pattern, jnp.asarray(features)), pattern.capacity, reduce
    )
    if not pattern.is_known:  # Every gather from an invalid array then reads its NaN.
        entries = jnp.where(pattern.error == 0, entries, 0)
    return assemble(pattern, elementwise.values(pattern.status, data)), entries

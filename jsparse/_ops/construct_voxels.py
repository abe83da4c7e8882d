"""From point clouds to sparse grids."""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._arrays import CooArray, assemble
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import floating
from jsparse._core.host import is_known, suits_numpy, to_device
from jsparse._core.inputs import as_capacity, as_host_array, narrow
from jsparse._core.limits import MAX_INDEX, require_index
from jsparse._core.status import BAD_INDICES, BAD_POINTS, make_status
from jsparse._ops import construct_checks as checks
from jsparse._ops.construct_values import as_values, known_slots, with_host_values
from jsparse._ops.pooling import pool_groups, require_reduction
from jsparse._patterns import build
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.guards import nan_grad_if_invalid
from jsparse._patterns.host_build import Merged, merge_coordinates
from jsparse._patterns.index_op import capacity_for
from jsparse.primitives import elementwise
from jsparse.primitives.construct import voxel_cells
from jsparse.primitives.indexing_slots import Slots

_OP = "voxelize"


def _per_axis(name: str, value: Any, rank: int) -> Any:
    numbers = (
        as_host_array(_OP, name, value).astype(float) if is_known(value) else jnp.asarray(value)
    )
    if numbers.shape not in ((), (rank,)):
        raise ValueError(
            f"{_OP}: {name} must be a number, or {rank} of them, got shape {numbers.shape}"
        )
    if (
        is_known(numbers)
        and not (np.isfinite(numbers) & ((numbers > 0) | (name == "origin"))).all()
    ):
        raise ValueError(
            f"{_OP}: {name} must be finite{' and positive' * (name != 'origin')}, got {value}"
        )
    return numbers


def _known_cells(points: np.ndarray, size: Any, origin: Any, count: int) -> np.ndarray:
    real = points[:count].astype(float)
    if (bad := np.flatnonzero(~np.isfinite(real).all(1))).size:
        raise ValueError(
            f"{_OP}: points[{bad[0]}] is {real[bad[0]]}, one of {bad.size} that are NaN or infinite"
        )
    cells = np.floor((real - (0 if origin is None else origin)) / size)
    if origin is None and count:
        cells -= cells.min(0)
    return np.clip(cells, -1, MAX_INDEX).astype(np.int64)


def _terms(value: Any) -> tuple[Any, ...]:
    """Arrays that add up to `value`. Three of float32 hold every bit of a float64."""
    if value is None:
        return ()
    if not is_known(value):
        return (lax.stop_gradient(value),)
    terms, rest = [], value.astype(float)
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(3):
            terms.append(rest.astype(np.float32))
            rest = rest - terms[-1]
    return tuple(terms)


def _pooled_in_numpy(merged: Merged, features: np.ndarray, reduce: str) -> np.ndarray:
    if reduce == "max":
        dtype = jax.dtypes.canonicalize_dtype(int) if features.dtype == bool else features.dtype
        return merged.reduce(np.maximum, features).astype(dtype)
    if reduce == "sum":
        return narrow(_OP, "a sum of features", merged.sums(_OP, features), features.dtype)
    wide = np.complex128 if features.dtype.kind == "c" else np.float64
    means = merged.reduce(np.add, features, wide).astype(wide) / merged.multiplicities()[:, None]
    return means.astype(floating(features.dtype))


def _grid(indices: np.ndarray | None, shape: Any, rank: int) -> tuple[int, ...]:
    if shape is None:
        axes: Any = [None] * (rank + 1) if indices is None else indices
        shape = [max(checks.infer_extent(_OP, axis), 1) for axis in axes]
    extents = checks.as_shape(_OP, shape)
    if len(extents) != rank + 1:
        raise ValueError(
            f"{_OP}: shape must be the batch size and {rank} grid sizes, got {extents}"
        )
    if indices is not None and (outside := ((indices.T < 0) | (extents <= indices.T)).any(1)).any():
        raise ValueError(
            f"{_OP}: {outside.sum()} points lie outside the grid {extents}, first "
            f"points[{outside.argmax()}]. Crop them, or change shape, origin or voxel_size."
        )
    return extents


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
) -> tuple[CooArray, Array]:
    """Pool points into the cells of a sparse grid.

    It returns a hybrid COO array of shape `(N, *grid, C)`, and the entry that each point fell in.
    For a result `out` on the same pattern, `out.values()[entries]` takes it back to the points.

    No point is dropped. A point that is NaN or lies outside the grid raises an error, or under
    `jit` makes the array invalid.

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
        need an explicit shape.
      reduce: How the features of a voxel's points are combined: "mean", "max" or "sum".
      capacity: The number of voxels to make room for. By default it is exact if the points are
        known, and `n` if they are traced.
      count: If given, only the first `count` points are real. The entry of each other point is -1,
        so gather with `.at[entries].get(mode="fill", fill_value=0, wrap_negative_indices=False)`.

    Example:
      >>> points = [[0.2, 0.1], [1.5, 2.5], [0.7, 0.9]]
      >>> grid, entries = jsparse.voxelize(points, reduce="sum")
      >>> grid.to_dense()[0, :, :, 0].tolist()  # The number of points in each cell.
      [[2.0, 0.0, 0.0], [0.0, 0.0, 1.0]]
      >>> entries.tolist()
      [0, 1, 0]
    """
    require_reduction(_OP, reduce)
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
    batch = checks.as_indices(_OP, "batch", np.zeros(n, np.int32) if batch is None else batch, 1)
    if features.ndim != 2 or len(features) != n or len(batch) != n:
        raise ValueError(
            f"{_OP}: {n} points need features ({n}, C) and batch ({n},), "
            f"got {features.shape} and {batch.shape}"
        )
    size, count = _per_axis("voxel_size", voxel_size, rank), checks.as_count(_OP, count, n)
    origin = None if origin is None else _per_axis("origin", origin, rank)
    room = as_capacity(_OP, capacity)
    slots: Slots | None
    if is_known((points, size, origin, count, batch)):
        cells = _known_cells(points, size, origin, count)
        indices = np.concatenate([batch[None, :count].astype(np.int64), cells.T])
        merged = merge_coordinates(indices, _grid(indices, shape, rank))
        if suits_numpy(features):
            values = _pooled_in_numpy(merged, np.asarray(features), reduce)
            return with_host_values(_OP, merged, values, room, features), to_device(merged.slots(n))
        pattern = merged.pattern(capacity_for(_OP, merged.count, room))
        slots = known_slots(merged, n, pattern.capacity)
    else:
        cells = voxel_cells(_terms(points), _terms(size), _terms(origin), count)
        traced = jnp.concatenate(
            [build.narrowed(jnp.asarray(checks.to_int32(batch)))[None], cells.T]
        )
        how: dict[str, Any] = {"extents": _grid(None, shape, rank), "canonical": False}
        pattern, slots = build.from_indices(traced, count, op=_OP, capacity=room, **how)
        error = jnp.where(pattern.error == BAD_INDICES, BAD_POINTS, pattern.error)
        pattern = CooPattern(pattern.buffers, make_status(pattern.status[0], error), pattern.shape)
    assert slots is not None
    entries = slots.index
    data = pool_groups(
        _OP, slots, nan_grad_if_invalid(pattern, jnp.asarray(features)), pattern.capacity, reduce
    )
    if not pattern.is_known:  # Every gather from an invalid array then reads its NaN.
        entries = jnp.where(pattern.error == 0, entries, 0)
    return assemble(pattern, elementwise.values(pattern.status, data)), entries

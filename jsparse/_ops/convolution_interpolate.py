"""Multilinear interpolation of sparse grids, as a sparse matrix of weights times their values."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._arrays import CooArray
from jsparse._arrays.dispatch import public_op
from jsparse._core._compat import inlined_jit
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.limits import require_index
from jsparse._ops.convolution_points import locate
from jsparse._ops.convolution_windows import spatial_rank
from jsparse._patterns.corners import stored_corners
from jsparse._patterns.guards import raise_if_invalid
from jsparse.primitives import indexing
from jsparse.primitives.indexing_slots import Slots
from jsparse.primitives.matmul import matmul

_OP = "interpolate"
# A smaller total counts as none. The derivatives of a quotient by it would overflow float32.
_LEAST_WEIGHT = 1e-8


@functools.partial(inlined_jit, static_argnames="normalize")
def _weights(fractions: Array, is_found: Array, *, normalize: bool) -> Array:
    """The weight of each corner of each point, with the corners in row-major order."""
    rank = fractions.shape[1]
    is_upper = np.indices((2,) * rank).reshape(rank, 1, -1) == 1
    factors = (
        jnp.where(is_upper[axis], along, 1 - along)
        for axis, along in enumerate(jnp.split(fractions, rank, 1))
    )
    weights = functools.reduce(jnp.multiply, factors)
    if not normalize:
        return weights
    total = jnp.where(is_found, weights, 0).sum(1, keepdims=True)
    has_weight = total > _LEAST_WEIGHT
    return jnp.where(has_weight, weights / jnp.where(has_weight, total, 1), 0)


@public_op
def interpolate(
    x: CooArray,
    points: Any,
    voxel_size: Any = None,
    *,
    batch: Any = None,
    origin: Any = None,
    normalize: bool = False,
    count: Any = None,
    mask: Any = None,
) -> Array:
    """Interpolate a grid of shape `(N, *spatial axes, C)` at `n` points, to give `(n, C)`.

    The interpolation is linear along each axis, so it is trilinear in three dimensions. Voxel `i`
    reaches from `origin + i * voxel_size` to the next, as in `voxelize`, and its value lies at its
    centre. Sites that are not stored, or lie outside the grid, count as 0. The result is
    differentiable in the values of `x`, the points, `voxel_size` and `origin`.

    A point that is NaN or infinite, or whose sample does not exist, raises an error. Under `jit` it
    makes the whole result NaN.

    Args:
      x: A hybrid COO array with any number of spatial axes.
      points: An array of shape `(n, spatial axes)`.
      voxel_size: A number, or one for each axis, by default 1. For a grid that was downsampled,
        multiply the size that `voxelize` was given by the stride.
      batch: The sample that each point belongs to. It is needed if `x` has more than one.
      origin: The grid's lowest corner, by default 0. It is needed if `voxel_size` is given, because
        `x` does not record the origin that `voxelize` chose. Give the same one to both.
      normalize: Whether to divide by the total weight of the stored corners, so that the others
        take no part. A point with no weight on a stored corner still gives 0.
      count: If given, only the first `count` points are real. The others give 0, whatever they are.
      mask: If given, a boolean for each point, which is False for those that are not real.

    Example:
      >>> points, features = np.array([[0.25], [0.75]]), np.array([[10.0], [20.0]])
      >>> x, _ = jsparse.voxelize(points, features, voxel_size=0.5, origin=0.0)
      >>> queries = np.array([[0.25], [0.5], [1.0]])
      >>> F.interpolate(x, queries, voxel_size=0.5, origin=0.0).ravel().tolist()
      [10.0, 15.0, 10.0]
      >>> F.interpolate(x, queries, voxel_size=0.5, origin=0.0, normalize=True).ravel().tolist()
      [10.0, 15.0, 20.0]
    """
    rank, dtype = spatial_rank(_OP, x), jnp.result_type(floating(x.dtype))
    raise_if_invalid(_OP, x.pattern)
    real = accumulator(jnp.finfo(dtype).dtype)
    where = locate(_OP, x.pattern, points, voxel_size, origin, batch, count, mask, real)
    require_index(_OP, "the number of points times their corners", len(where.batch) * 2**rank)
    rows, places, is_found = stored_corners(x.pattern, where.batch, where.upper, where.error)
    weights = _weights(where.fractions, is_found, normalize=bool(normalize))
    values = indexing.gather(Slots.distinct(places), in_dtype(weights, dtype).ravel())
    return matmul.as_op[_OP](rows, values, in_dtype(x.data, dtype), transposed=False)

"""Reads entries at given positions and on a diagonal."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._arrays import SparseArray, require_unstacked
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import in_dtype
from jsparse._core.host import is_known, to_device
from jsparse._core.inputs import as_axes, as_int
from jsparse._core.limits import MAX_INDEX, require_index
from jsparse._core.status import nan_if_invalid
from jsparse._ops.construct_conversion import with_sparse_dim
from jsparse._ops.indexing_take import as_index_array
from jsparse._patterns import host_find
from jsparse._patterns.build import narrowed
from jsparse._patterns.find import diagonal_slots, find_entries
from jsparse._patterns.guards import guarded, nan_grad_if_invalid, raise_if_invalid
from jsparse.primitives import indexing


def find(x: SparseArray, coordinates: Any) -> Array:
    """`SparseArray.find`."""
    require_unstacked(op := "find", "x", x)
    given, pattern = as_index_array(op, "coordinates", coordinates), x.pattern
    if given.dtype == np.bool_ or given.shape[:1] != (x.sparse_dim(),):
        raise ValueError(
            f"{op}: coordinates must be integers of shape ({x.sparse_dim()}, ...), with a row for "
            f"each sparse axis of x, got {given.dtype} of shape {given.shape}"
        )
    shape, axes = given.shape[1:], given.reshape(len(given), math.prod(given.shape[1:]))
    raise_if_invalid(op, pattern)
    if pattern.is_known and is_known(given):
        return to_device(
            host_find.find_entries(pattern, tuple(axes)).reshape(shape), pattern.status
        )
    if is_known(given):  # JAX would wrap 64-bit integers around.
        axes = np.where((axes >= 0) & (axes <= MAX_INDEX), axes, MAX_INDEX).astype(np.int32)
    entries = find_entries(pattern, tuple(narrowed(jnp.asarray(axes)))).reshape(shape)
    return entries if pattern.is_known else guarded(op, pattern.status, entries)


def _along_diagonal(op: str, x: SparseArray, offset: int, axis1: int, axis2: int) -> Array:
    """The diagonal on the last axis, which has length 1 and holds the sum for `trace`."""
    if x.ndim < 2:
        raise ValueError(f"{op}: x must have rank 2 or more, got shape {x.shape}")
    axes = as_axes(op, "axis1 and axis2", (axis1, axis2), x.ndim)
    x = with_sparse_dim(op, x, max(x.sparse_dim(), max(axes) + 1))
    n_rows, n_cols = (x.shape[axis] for axis in axes)
    offset = max(-n_rows, min(as_int(op, "offset", offset), n_cols))
    length = 1 if op == "trace" else min(n_rows + min(offset, 0), n_cols - max(offset, 0))
    extents = (*(n for axis, n in enumerate(x.pattern.shape) if axis not in axes), length)
    require_index(op, "the number of sites in the result", size := math.prod(extents))
    raise_if_invalid(op, x.pattern, x.dtype)
    slots = diagonal_slots(x.pattern, axes=axes, offset=offset, extents=extents, sums=op == "trace")
    out = indexing.scatter_add.as_op[op](slots, nan_grad_if_invalid(x.pattern, x.data), size=size)
    if not x.pattern.is_known and jnp.issubdtype(x.dtype, jnp.inexact):
        out = nan_if_invalid(x.pattern.status, out)
    return jnp.moveaxis(out.reshape(extents + x.data.shape[1:]), len(extents) - 1, -1)


@public_op
def diagonal(x: SparseArray, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """Return a diagonal as a dense array, as `np.diagonal` does.

    The main diagonal has the offset 0, and those above it are positive. If `x` has further axes,
    they come first in the result. For a batch of matrices, pass `axis1=1, axis2=2`.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.diagonal(x).tolist(), jsparse.diagonal(x, 2).tolist()
      ([1.0, 3.0], [2.0])
    """
    return _along_diagonal("diagonal", x, offset, axis1, axis2)


@public_op
def trace(x: SparseArray, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """Return the sum of a diagonal as a dense array, as `np.trace` does.

    Booleans and narrow integers are added as 32-bit integers.

    Example:
      >>> jsparse.trace(jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])).item()
      4.0
    """
    if x.dtype.kind in "biu" and x.dtype.itemsize < 4:
        x = x._with_data(in_dtype(x.data, np.dtype(np.int32)))
    return _along_diagonal("trace", x, offset, axis1, axis2)[..., 0]

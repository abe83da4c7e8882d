"""Ops that combine entries along an axis."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.inputs import as_axes, as_capacity, as_dtype, as_int
from jsparse._ops.construct_conversion import resized
from jsparse._ops.elementwise import Sparse
from jsparse._patterns.convert import to_coo, to_csr
from jsparse._patterns.guards import nan_grad_if_invalid, raise_if_invalid
from jsparse._patterns.permute import permuted
from jsparse._patterns.regroup import group_offsets, projected
from jsparse.primitives import elementwise, indexing, reduction
from jsparse.primitives.indexing_slots import Slots


def _sum_dtype(x: SparseArray, dtype: DTypeLike | None) -> Any:
    if dtype is not None:
        return as_dtype("sum", "dtype", dtype)
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return x.dtype
    return jax.dtypes.canonicalize_dtype(jnp.uint64 if x.dtype.kind == "u" else jnp.int64)


@public_op
def sum(
    x: SparseArray,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    *,
    capacity: int | None = None,
) -> Any:
    """Sum over `axis`, or by default over all axes, in `dtype`.

    The result has the shape that NumPy would give, and is dense if no sparse axis is left.
    Otherwise it stores each sum to which an entry contributed. It is then CSR if `x` is CSR and the
    rank allows, and COO if not.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.sum(x).item()
      6.0
      >>> jsparse.sum(x, axis=1)
      CooArray(float32[2], nnz=2, capacity=2, {0: 3.0, 1: 3.0})
    """
    op, rank = "sum", x.sparse_dim()
    axes = as_axes(op, "axis", range(x.ndim) if axis is None else axis, x.ndim)
    kept = tuple(None if a in axes else a for a in range(rank) if keepdim or a not in axes)
    summed = (() if kept else (0,)) + tuple(sorted(a - rank + 1 for a in axes if a >= rank))
    data = in_dtype(x.data, _sum_dtype(x, dtype))
    if summed or not axes:
        data = reduction.sum(x.pattern.padding_status, data, axes=summed)
        data = data if keepdim else data.squeeze(summed)
    if not kept:
        raise_if_invalid(op, x.pattern, data.dtype)
        return data
    if kept == tuple(range(rank)):
        return resized(x._on(x.pattern, data), capacity)
    pattern, slots = projected(x.pattern, op=op, axes=kept, capacity=as_capacity(op, capacity))
    data = indexing.scatter_add.as_op[op](
        slots, nan_grad_if_invalid(pattern, data), size=pattern.capacity
    )
    data = elementwise.values(pattern.padding_status, data)
    return x._on(
        to_csr(op, pattern) if x.pattern.layout == "csr" and len(kept) > 1 else pattern, data
    )


@public_op
def softmax(x: Sparse, axis: int = -1) -> Sparse:
    """Compute the softmax along `axis` over the stored entries alone.

    A position that is not stored acts as `-inf`. A row that stores nothing but `-inf` gives zeros.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 1.0], [0.0, -5.0, 0.0]])
      >>> print(np.asarray(F.softmax(x).to_dense()).round(3))
      [[0.5 0.  0.5]
       [0.  1.  0. ]]
    """
    op, rank = "softmax", x.sparse_dim()
    (axis,) = as_axes(op, "axis", as_int(op, "axis", axis), x.ndim)
    if x.dtype.kind == "c":
        raise TypeError(f"{op}: x must be real, got {x.dtype}")
    data, status = in_dtype(x.data, floating(x.dtype)), x.pattern.padding_status
    if axis >= rank:
        wide = in_dtype(data, accumulator(data.dtype))
        is_masked = jnp.all(wide == -jnp.inf, axis - rank + 1, keepdims=True)
        weights = jax.nn.softmax(jnp.where(is_masked, 0, wide), axis - rank + 1)
        weights = jnp.where(is_masked, 0, weights)
        return x._with_data(elementwise.values.as_op[op](status, in_dtype(weights, data.dtype)))
    if axis == rank - 1:
        return x._with_data(reduction.softmax(status, group_offsets(x.pattern), data))
    perm = (*range(axis), *range(axis + 1, rank), axis)
    pattern, source = permuted(to_coo(x.pattern), perm=perm)
    slots = Slots.distinct(source)
    weights = reduction.softmax(status, group_offsets(pattern), indexing.gather(slots, data))
    return x.with_values(indexing.scatter_add(slots, weights, size=x.capacity))

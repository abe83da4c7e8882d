"""Ops that combine entries along an axis."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.inputs import as_axes, as_dtype, as_int
from jsparse._ops.elementwise import Sparse
from jsparse._ops.reduction_axes import Reduction, for_each_column
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import to_coo
from jsparse._patterns.guards import nan_grad_if_invalid
from jsparse._patterns.permute import permuted
from jsparse._patterns.regroup import group_counts, group_offsets
from jsparse.primitives import elementwise, indexing, reduction
from jsparse.primitives.indexing_slots import Slots


def _sum_dtype(x: SparseArray, dtype: DTypeLike | None) -> Any:
    if dtype is not None:
        return as_dtype("sum", "dtype", dtype)
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return x.dtype
    return jax.dtypes.canonicalize_dtype(jnp.uint64 if x.dtype.kind == "u" else jnp.int64)


def _totals(call: Reduction, data: Array) -> tuple[Pattern, Array]:
    """The result's pattern, and the sum at each of its entries."""
    op, pattern = call.op, call.x.pattern
    summed = (() if call.kept else (0,)) + call.block_axes
    if summed or not call.axes:
        data = reduction.sum.as_op[op](pattern.padding_status, data, axes=summed)
    if not (call.kept and call.sparse_axes):
        return pattern, data
    pattern, slots = call.groups
    data = indexing.scatter_add.as_op[op](
        slots, nan_grad_if_invalid(pattern, data), size=pattern.capacity
    )
    return pattern, elementwise.values(pattern.padding_status, data)


@public_op
def sum(
    x: SparseArray,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    *,
    keepdims: bool = False,
    capacity: int | None = None,
) -> Any:
    """Sum over `axis`, or by default over all axes, in `dtype`.

    The result has the shape that NumPy would give, and is dense if no sparse axis is left.
    Otherwise it stores each sum to which an entry contributed. It is then CSR if `x` is CSR and the
    rank allows, and COO if not. Either `keepdims` or `keepdim` keeps the summed axes, with size 1.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.sum(x).item()
      6.0
      >>> jsparse.sum(x, axis=1)
      CooArray(float32[2], nnz=2, capacity=2, {0: 3.0, 1: 3.0})
    """
    call = Reduction.of("sum", x, axis, keepdim or keepdims, capacity)
    return call.result(*_totals(call, in_dtype(x.data, _sum_dtype(x, dtype))))


@public_op
def mean(
    x: SparseArray,
    axis: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    explicit: bool = False,
    capacity: int | None = None,
) -> Any:
    """Return the mean along `axis`, or by default over all axes.

    Positions that are not stored count as 0. With `explicit=True` they take no part, and the result
    is 0 where nothing is stored. Integers and booleans give floats, and `dtype` must be a floating
    or complex type. The result has the layout and the pattern that `sum` would give.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 6.0, 0.0]])
      >>> jsparse.mean(x).item()
      1.5
      >>> jsparse.mean(x, axis=1).to_dense().tolist()
      [1.0, 2.0]
      >>> jsparse.mean(x, axis=1, explicit=True).to_dense().tolist()
      [1.5, 6.0]
    """
    op = "mean"
    call = Reduction.of(op, x, axis, keepdims, capacity)
    call.require_terms()
    wanted = floating(x.dtype) if dtype is None else as_dtype(op, "dtype", dtype)
    if not jnp.issubdtype(wanted, jnp.complexfloating if x.dtype.kind == "c" else jnp.inexact):
        raise TypeError(f"{op}: dtype={wanted} cannot hold the mean of {x.dtype} values")
    pattern, totals = _totals(call, in_dtype(x.data, accumulator(wanted)))
    terms: Any = float(call.block_size)
    if not explicit:
        terms *= call.group_size
    elif call.sparse_axes:
        counts = group_counts(call.groups[1], totals.shape[0])
        terms *= for_each_column(jnp.maximum(counts, 1).astype(totals.dtype), totals)
    return call.result(pattern, in_dtype(totals / terms, wanted))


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

"""Products of two sparse arrays."""

import dataclasses
from typing import Any

import jax.numpy as jnp

from jsparse._arrays import SparseArray, require_unstacked
from jsparse._arrays.dispatch import layout_of
from jsparse._core.dtypes import in_dtype
from jsparse._core.host import copied
from jsparse._core.inputs import as_capacity
from jsparse._core.settings import expects_gpu_kernels
from jsparse._ops.matmul_batches import broadcast_batch, require_inner, with_rank
from jsparse._ops.reduction import sum as sum_over
from jsparse._ops.shape import transpose, with_shape
from jsparse._patterns.convert import in_layout_of, to_coo
from jsparse._patterns.product import MatmulPlan, plan_product
from jsparse._patterns.reuse import checked_against
from jsparse.primitives.matmul_sparse import PRODUCT, sparse_product


def _with_batch(op: str, x: SparseArray, batch: tuple[int, ...]) -> SparseArray:
    """`x`, repeated along the batch axes that it lacks."""
    shape = (*batch, *x.shape[-2:])
    if x.shape == shape:
        return x
    has = with_rank(x.shape, len(shape))
    own = [axis for axis, size in enumerate(shape) if has[axis] == size]
    lacking = [axis for axis in range(len(shape)) if axis not in own]
    x = with_shape(op, x._on(to_coo(x.pattern), x.data), tuple(shape[axis] for axis in own))
    column = x.data.reshape(x.capacity, *[1] * len(lacking))
    copies = jnp.broadcast_to(column, (x.capacity, *(shape[axis] for axis in lacking)))
    return transpose(
        x._on(x.pattern, copies), [(own + lacking).index(a) for a in range(len(shape))]
    )


def _as_matrices(op: str, x: SparseArray, y: SparseArray) -> tuple[SparseArray, SparseArray]:
    require_inner(op, x.shape, y.shape)
    batch = broadcast_batch(op, x=x.shape, y=y.shape)
    x = with_shape(op, x, (1, *x.shape)) if x.ndim == 1 else x
    y = with_shape(op, y, (*y.shape, 1)) if y.ndim == 1 else y
    return _with_batch(op, x, batch), _with_batch(op, y, batch)


def matmul_plan(x: SparseArray, y: SparseArray, *, capacity: int | None = None) -> MatmulPlan:
    """Work out the pattern of the product of the sparse arrays `x` and `y` once.

    Pass the result to `matmul` as `plan=`, with operands that have the same patterns and any
    values. Frozen arrays need no plan, because they remember their own.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> plan = jsparse.matmul_plan(x, x.T)
      >>> jsparse.matmul(x * 10, x.T, plan=plan).to_dense().tolist()
      [[50.0, 0.0], [0.0, 90.0]]
    """
    op = "matmul_plan"
    for name, array in (("x", x), ("y", y)):
        if not isinstance(array, SparseArray) or array.dense_dim():
            raise TypeError(f"{op}: {name} must be coo, csr or batched_csr, got {layout_of(array)}")
        require_unstacked(op, name, array)
    x, y = _as_matrices(op, x, y)
    room, for_gpu = as_capacity(op, capacity), expects_gpu_kernels()
    plan = plan_product(x.pattern, y.pattern, op=op, capacity=room, with_terms=for_gpu)
    return copied(plan) if x.is_frozen and y.is_frozen else plan


def sparse_times_sparse(
    op: str, x: SparseArray, y: SparseArray, capacity: int | None, plan: MatmulPlan | None
) -> Any:
    left, right = _as_matrices(op, x, y)
    if plan is None:
        # Listing the terms pays only if the plan is remembered.
        with_terms = left.is_frozen and right.is_frozen and expects_gpu_kernels()
        room = as_capacity(op, capacity)
        plan = plan_product(
            left.pattern, right.pattern, op=op, capacity=room, with_terms=with_terms
        )
        pattern = plan._product
    elif not isinstance(plan, MatmulPlan):
        raise TypeError(f"{op}: plan must come from matmul_plan, got {type(plan).__name__}")
    elif capacity is not None:
        raise ValueError(f"{op}: a plan has its own capacity. Pass capacity= to matmul_plan.")
    else:
        pattern = plan._product
        for name, planned, given in zip("xy", plan._operands, (left, right), strict=True):
            pattern = checked_against(op, f"the plan's {name}", pattern, planned, given.pattern)
    rows = (
        *plan._rows[:PRODUCT],
        dataclasses.replace(plan._rows[PRODUCT], status=pattern.padding_status),
        plan._terms,
    )
    dtype = jnp.result_type(x.dtype, y.dtype)
    data = sparse_product.as_op[op](
        rows, in_dtype(left.data, dtype), in_dtype(right.data, dtype), solve_for=PRODUCT
    )
    out = x._on(in_layout_of(op, x.pattern, pattern) if left.ndim <= 3 else pattern, data)
    shape = (*out.shape[:-2], *x.shape[-2:-1], *(y.shape[-1:] if y.ndim > 1 else ()))
    return with_shape(op, out, shape) if shape else sum_over(out, dtype=dtype)

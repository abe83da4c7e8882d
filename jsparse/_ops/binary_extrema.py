"""The larger or smaller of two arrays at each position."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jsparse._arrays import SparseArray
from jsparse._arrays.broadcasting import refuse_huge_broadcast
from jsparse._arrays.dispatch import layout_of, public_op
from jsparse._core.dtypes import in_dtype
from jsparse._core.host import is_known
from jsparse._core.inputs import as_dense
from jsparse._core.primitive import SparsePrimitive
from jsparse._ops.binary import on_one_pattern, on_union
from jsparse._ops.construct_conversion import resized, to_dense
from jsparse._ops.elementwise import apply
from jsparse._ops.matmul_batches import broadcasts_to
from jsparse._patterns.guards import nan_grad_if_invalid
from jsparse.primitives import binary, indexing
from jsparse.primitives.indexing_slots import Slots


def _real_dtype(op: str, x: Any, y: Any) -> np.dtype:
    dtype = jnp.result_type(x, y)
    if dtype.kind == "c":
        raise TypeError(f"{op}: x and y must be real, got {dtype}")
    return dtype


def _with_scalar(primitive: SparsePrimitive, x: SparseArray, bound: Any, name: str) -> SparseArray:
    op = primitive.spec.name
    dtype = _real_dtype(op, x.dtype, bound)
    if not is_known(bound):
        problem = f"{name} is traced, so it might replace"
    elif getattr(np, op)(np.asarray(bound), 0) != 0:
        problem = f"{name} is {bound}, which would replace"
    else:
        return apply(primitive, x, dtype, **{name: bound})
    raise ValueError(
        f"{op}: {problem} every 0 that is not stored. For a dense result, use "
        f"jnp.{op}(a.to_dense(), number). For the stored values only, use "
        f"a.map_values(lambda v: jnp.{op}(v, number))."
    )


def _with_dense(primitive: SparsePrimitive, x: SparseArray, other: Any, name: str) -> Any:
    op = primitive.spec.name
    dense = as_dense(op, name, other)
    dtype = _real_dtype(op, x.dtype, dense)
    refuse_huge_broadcast(op, x, dense.shape)
    if not broadcasts_to(x.shape, dense.shape):
        raise ValueError(
            f"{op}: {name} has shape {dense.shape}, to which the sparse operand {x.shape} does not "
            f"broadcast. For a dense result that is larger than {name}, use "
            f"jnp.{op}(a.to_dense(), {name})."
        )
    whole = jnp.broadcast_to(in_dtype(to_dense(x), dtype), dense.shape)
    operands = (nan_grad_if_invalid(x.pattern, one) for one in (whole, in_dtype(dense, dtype)))
    return nan_grad_if_invalid(x.pattern, primitive(None, *operands))  # For the tangent.


def _compared(
    primitive: SparsePrimitive, x: Any, y: Any, capacity: int | None, same_pattern: bool
) -> Any:
    op = primitive.spec.name
    x, y = on_one_pattern(op, x, y) if same_pattern else (x, y)
    x, y, name = (x, y, "y") if isinstance(x, SparseArray) else (y, x, "x")
    if layout_of(y) == "scalar":
        return resized(_with_scalar(primitive, x, y, name), capacity)
    if layout_of(y) == "dense":
        return _with_dense(primitive, x, y, name)
    _real_dtype(op, x.dtype, y.dtype)
    pattern, x_slots, left, y_slots, right = on_union(op, x, y, capacity)
    if x_slots is not None and y_slots is not None:
        left = indexing.scatter_add(Slots.distinct(x_slots), left, size=pattern.capacity)
        right = indexing.scatter_add(Slots.distinct(y_slots), right, size=pattern.capacity)
    return resized(x._on(pattern, primitive(pattern.padding_status, left, right)), capacity)


@public_op
def maximum(x: Any, y: Any, *, capacity: int | None = None, same_pattern: bool = False) -> Any:
    """Return the larger of `x` and `y` at each position, where at least one operand is sparse.

    Two sparse arrays must have the same shape. The result stores the union of their patterns, in
    the layout of `x`, and a position that one of them lacks counts as 0 there. `same_pattern` is
    as for `add`.

    A scalar keeps the sparse operand's pattern. It must be concrete and at most 0, since a larger
    one would fill every position. A dense operand gives a dense result, and the sparse one must
    broadcast to its shape. A NaN beats every number, and equal values share the gradient.

    Example:
      >>> x = jsparse.to_sparse_coo([1.0, -2.0, 0.0, 0.0])
      >>> y = jsparse.to_sparse_coo([3.0, 0.0, 4.0, 0.0])
      >>> jsparse.maximum(x, y)
      CooArray(float32[4], nnz=3, capacity=3, {0: 3.0, 1: 0.0, 2: 4.0})
      >>> jsparse.maximum(x, -1).to_dense().tolist()
      [1.0, -1.0, 0.0, 0.0]
    """
    return _compared(binary.maximum, x, y, capacity, same_pattern)


@public_op
def minimum(x: Any, y: Any, *, capacity: int | None = None, same_pattern: bool = False) -> Any:
    """Return the smaller of `x` and `y` at each position, for the operands that `maximum` takes.

    A scalar must be at least 0.

    Example:
      >>> x = jsparse.to_sparse_coo([1.0, -2.0, 0.0, 0.0])
      >>> y = jsparse.to_sparse_coo([3.0, 0.0, 4.0, 0.0])
      >>> jsparse.minimum(x, y)
      CooArray(float32[4], nnz=3, capacity=3, {0: 1.0, 1: -2.0, 2: 0.0})
      >>> jsparse.minimum(y, 3.5).to_dense().tolist()
      [3.0, 0.0, 3.5, 0.0]
    """
    return _compared(binary.minimum, x, y, capacity, same_pattern)

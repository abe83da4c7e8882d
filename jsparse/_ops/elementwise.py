"""Ops on stored values. They keep the pattern: what is not stored stays 0, whatever f(0) is."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jsparse._arrays import SparseArray, assemble
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import floating, in_dtype
from jsparse._core.host import is_known
from jsparse._core.inputs import as_dense, as_dtype, as_scalar
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.settings import current_settings, using
from jsparse._patterns.guards import raise_if_invalid
from jsparse.primitives import elementwise as primitives

Sparse = TypeVar("Sparse", bound=SparseArray)


def apply(
    primitive: SparsePrimitive, x: Sparse, dtype: np.dtype, op: str | None = None, /, **scalars: Any
) -> Sparse:
    """Bind a pointwise primitive to the values of `x`, converted to `dtype`, as `op`."""
    op = op or primitive.spec.name
    operands = [as_scalar(op, name, v, dtype) for name, v in scalars.items()]
    status, data = x.pattern.padding_status, in_dtype(x.data, dtype)
    if dtype != x.dtype and not jnp.issubdtype(x.dtype, jnp.inexact):
        data = primitives.values(status, data)  # Only now can an invalid array's values become NaN.
    return x._with_data(primitive.as_op[op](status, data, *operands))


def shown_as(op: str, x: Sparse) -> Sparse:
    """`x`, for a path of `op` that does no work on values, and would not show in a jaxpr."""
    return x if is_known(x.data) else x._with_data(primitives.identity.as_op[op](None, x.data))


def through_masks(op: str, x: SparseArray, function: Callable[[Array], Array]) -> Array:
    """`function` of the values, with padding masked and errors marked on both ways through it."""
    # The function's loop reads the count anyway, so masks in passes of their own would not help.
    in_xla = using(dataclasses.replace(current_settings(), backend="xla"))
    mask, status = in_xla(primitives.values.as_op[op]), x.pattern.padding_status
    return mask(status, function(mask(status, x.data)))


def promoted(x: SparseArray, *scalars: Any) -> np.dtype:
    """The dtype of arithmetic on `x` and the scalars. Booleans count as int32."""
    dtype = jnp.result_type(x.dtype, *scalars)
    return np.dtype(np.int32) if dtype == np.bool_ else dtype


def ordered_dtype(op: str, x: SparseArray, *scalars: Any) -> np.dtype:
    """`promoted`, for an op that has no meaning for complex numbers."""
    dtype = promoted(x, *scalars)
    if dtype.kind == "c":
        name = "x" if x.dtype.kind == "c" else "the scalar"
        raise TypeError(f"{op}: {name} must be real, got {dtype}")
    return dtype


@public_op
def abs(x: Sparse) -> Sparse:
    """Return the absolute value of each stored value, as `abs(x)` does.

    The derivative at 0 is 0.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> jsparse.abs(x).to_dense().tolist()
      [2.0, 0.0, 3.0]
    """
    return apply(primitives.abs, x, x.dtype)


@public_op
def neg(x: Sparse) -> Sparse:
    """Negate each stored value, as `-x` does.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> jsparse.neg(x).to_dense().tolist()
      [-2.0, 0.0, 3.0]
    """
    return apply(primitives.neg, x, promoted(x))


@public_op
def square(x: Sparse) -> Sparse:
    """Return the square of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> jsparse.square(x).to_dense().tolist()
      [4.0, 0.0, 9.0]
    """
    return apply(primitives.square, x, promoted(x))


@public_op
def isnan(x: Sparse) -> Sparse:
    """Return a boolean array that says which stored values are NaN.

    The result has the pattern of `x`, so the entries that are False stay stored.

    Example:
      >>> x = jsparse.to_sparse_coo([np.nan, 0.0, 1.0])
      >>> jsparse.isnan(x)
      CooArray(bool[3], nnz=2, capacity=2, {0: True, 2: False})
    """
    return apply(primitives.isnan, x, x.dtype)


def _may_be_negative(scalar: Any) -> bool:
    return bool(np.asarray(scalar) < 0) if is_known(scalar) else scalar.dtype.kind == "i"


@public_op
def pow(x: Sparse, factor: ArrayLike) -> Sparse:
    """Raise each stored value to the power of the scalar `factor`, as `x ** factor` does.

    An integer array gives floats if `factor` is negative, or if it is traced and has a dtype that
    can be negative.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -4.0])
      >>> print(np.asarray(jsparse.pow(x, 3).to_dense()).round(3))
      [  8.   0. -64.]
      >>> print(np.asarray((x**-1).to_dense()).round(3))  # What is not stored stays 0.
      [ 0.5   0.   -0.25]
    """
    dtype = promoted(x, factor)
    if dtype.kind in "iu" and _may_be_negative(factor):
        dtype = floating(dtype)
    return apply(primitives.pow, x, dtype, factor=factor)


@public_op
def scale(
    x: Sparse, scale: ArrayLike = 1.0, bias: ArrayLike = 0.0, bias_after_scale: bool = True
) -> Sparse:
    """Return `scale * v + bias` for each stored value `v`.

    If `bias_after_scale` is false, the result is `scale * (v + bias)`. In both cases the bias is
    added only at the stored positions.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> jsparse.scale(x, 10, bias=1).to_dense().tolist()
      [21.0, 0.0, -29.0]
      >>> jsparse.scale(x, 10, bias=1, bias_after_scale=False).to_dense().tolist()
      [30.0, 0.0, -20.0]
    """
    if type(bias) is float and bias == 0:
        bias = 0  # The default must not turn integers into floats.
    dtype = promoted(x, scale, bias)
    if not bias_after_scale:
        bias = as_scalar("scale", "bias", bias, dtype) * as_scalar("scale", "scale", scale, dtype)
    return apply(primitives.scale, x, dtype, scale=scale, bias=bias)


@public_op
def divide_scalar(x: Sparse, scalar: ArrayLike) -> Sparse:
    """Divide each stored value by `scalar`.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> jsparse.divide_scalar(x, 2).to_dense().tolist()
      [1.0, 0.0, -1.5]
    """
    return apply(primitives.divide_scalar, x, floating(promoted(x, scalar)), scalar=scalar)


@public_op
def cast(
    x: Sparse, index_dtype: DTypeLike | None = None, value_dtype: DTypeLike | None = None
) -> Sparse:
    """Change the dtype of the indices, of the values, or of both.

    `index_dtype` is the dtype that accessors such as `indices()` return, and is int32 or int64. A
    dtype that is left as None does not change. The pattern is kept, even where a value becomes 0.

    Example:
      >>> x = jsparse.to_sparse_coo([2.5, 0.0, 0.5])
      >>> jsparse.cast(x, value_dtype="int32")
      CooArray(int32[3], nnz=2, capacity=2, {0: 2, 2: 0})
    """
    indices = x.index_dtype if index_dtype is None else as_dtype("cast", "index_dtype", index_dtype)
    if indices not in (np.int32, np.int64):
        raise ValueError(f"cast: index_dtype must be int32 or int64, got {indices}")
    dtype = x.dtype if value_dtype is None else as_dtype("cast", "value_dtype", value_dtype)
    return assemble(
        x.pattern, primitives.cast(x.pattern.padding_status, x.data, dtype=dtype), indices
    )


@public_op
def full_like(x: Sparse, value: ArrayLike, dtype: DTypeLike | None = None) -> Sparse:
    """Return an array with the pattern of `x`, and with `value` at every stored entry.

    The result's dtype is `dtype` if that is given, and otherwise the dtype of `x`.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> jsparse.full_like(x, 7).to_dense().tolist()
      [7.0, 0.0, 7.0]
    """
    wanted = x.dtype if dtype is None else as_dtype("full_like", "dtype", dtype)
    fill = as_dense("full_like", "value", value, wanted)
    return x._with_data(primitives.full_like(x.pattern.padding_status, fill, shape=x.data.shape))


@public_op
def values(x: SparseArray) -> Array:
    """Return the stored values, with shape `(capacity, *dense axes)`. Padding reads as 0.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0], capacity=4)
      >>> jsparse.values(x).tolist()
      [2.0, -3.0, 0.0, 0.0]
    """
    raise_if_invalid("values", x.pattern, x.dtype if x.capacity else int)  # No room for a NaN.
    return primitives.values(x.pattern.padding_status, x.data)


@public_op
def coalesce(x: Sparse) -> Sparse:
    """Return an array that is equal to `x`.

    There is nothing to do, because every array is sorted and has its duplicates summed when it is
    built.

    Example:
      >>> x = jsparse.sparse_coo_tensor([[2, 0, 2]], [1.0, 5.0, 2.0])
      >>> x.values().tolist(), jsparse.coalesce(x).values().tolist()
      ([5.0, 3.0], [5.0, 3.0])
    """
    return x._with_data(primitives.values.as_op["coalesce"](x.pattern.padding_status, x.data))


# For `jsparse/__init__.py`, until it imports these from their own module.
from jsparse._ops.elementwise_math import *  # noqa: E402, F403

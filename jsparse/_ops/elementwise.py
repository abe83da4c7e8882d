"""Ops on stored values. They keep the pattern: what is not stored stays 0, whatever f(0) is."""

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
from jsparse._patterns.guards import raise_if_invalid
from jsparse.primitives import elementwise as primitives

Sparse = TypeVar("Sparse", bound=SparseArray)


def apply(primitive: SparsePrimitive, x: Sparse, dtype: np.dtype, /, **scalars: Any) -> Sparse:
    """Bind a pointwise primitive to the values of `x`, converted to `dtype`."""
    operands = [as_scalar(primitive.spec.name, name, v, dtype) for name, v in scalars.items()]
    status, data = x.pattern.padding_status, in_dtype(x.data, dtype)
    if dtype != x.dtype and not jnp.issubdtype(x.dtype, jnp.inexact):
        data = primitives.values(status, data)  # Only now can an invalid array's values become NaN.
    return x._with_data(primitive(status, data, *operands))


def shown_as(op: str, x: Sparse) -> Sparse:
    """`x`, for a path of `op` that does no work on values, and would not show in a jaxpr."""
    return x if is_known(x.data) else x._with_data(primitives.identity.as_op[op](None, x.data))


def _in_floats(primitive: SparsePrimitive, x: Sparse) -> Sparse:
    return apply(primitive, x, floating(x.dtype))


def promoted(x: SparseArray, *scalars: Any) -> np.dtype:
    """The dtype of arithmetic on `x` and the scalars. Booleans count as int32."""
    dtype = jnp.result_type(x.dtype, *scalars)
    return np.dtype(np.int32) if dtype == np.bool_ else dtype


@public_op
def acos(x: Sparse) -> Sparse:
    """Return the inverse cosine of each stored value.

    Positions that are not stored stay 0, although the inverse cosine of 0 is π/2.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.acos(x).to_dense()).round(3))
      [1.047 0.    3.142]
    """
    return _in_floats(primitives.acos, x)


@public_op
def acosh(x: Sparse) -> Sparse:
    """Return the inverse hyperbolic cosine of each stored value.

    Positions that are not stored stay 0, although the function has no real value at 0.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, 10.0])
      >>> print(np.asarray(jsparse.acosh(x).to_dense()).round(3))
      [1.317 0.    2.993]
    """
    return _in_floats(primitives.acosh, x)


@public_op
def asin(x: Sparse) -> Sparse:
    """Return the inverse sine of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.asin(x).to_dense()).round(3))
      [ 0.524  0.    -1.571]
    """
    return _in_floats(primitives.asin, x)


@public_op
def asinh(x: Sparse) -> Sparse:
    """Return the inverse hyperbolic sine of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.asinh(x).to_dense()).round(3))
      [ 0.481  0.    -0.881]
    """
    return _in_floats(primitives.asinh, x)


@public_op
def atan(x: Sparse) -> Sparse:
    """Return the inverse tangent of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.atan(x).to_dense()).round(3))
      [ 0.464  0.    -0.785]
    """
    return _in_floats(primitives.atan, x)


@public_op
def atanh(x: Sparse) -> Sparse:
    """Return the inverse hyperbolic tangent of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.atanh(x).to_dense()).round(3))
      [0.549 0.     -inf]
    """
    return _in_floats(primitives.atanh, x)


@public_op
def expm1(x: Sparse) -> Sparse:
    """Return `exp(v) - 1` for each stored value `v`.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.expm1(x).to_dense()).round(3))
      [ 0.649  0.    -0.632]
    """
    return _in_floats(primitives.expm1, x)


@public_op
def log1p(x: Sparse) -> Sparse:
    """Return `log(1 + v)` for each stored value `v`.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.log1p(x).to_dense()).round(3))
      [0.405 0.     -inf]
    """
    return _in_floats(primitives.log1p, x)


@public_op
def sin(x: Sparse) -> Sparse:
    """Return the sine of each stored value, which is in radians.

    Example:
      >>> x = jsparse.to_sparse_coo([np.pi / 2, 0.0, -np.pi / 6])
      >>> print(np.asarray(jsparse.sin(x).to_dense()).round(3))
      [ 1.   0.  -0.5]
    """
    return _in_floats(primitives.sin, x)


@public_op
def sinh(x: Sparse) -> Sparse:
    """Return the hyperbolic sine of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.sinh(x).to_dense()).round(3))
      [ 0.521  0.    -1.175]
    """
    return _in_floats(primitives.sinh, x)


@public_op
def sqrt(x: Sparse) -> Sparse:
    """Return the square root of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([4.0, 0.0, 2.0])
      >>> print(np.asarray(jsparse.sqrt(x).to_dense()).round(3))
      [2.    0.    1.414]
    """
    return _in_floats(primitives.sqrt, x)


@public_op
def tan(x: Sparse) -> Sparse:
    """Return the tangent of each stored value, which is in radians.

    Example:
      >>> x = jsparse.to_sparse_coo([np.pi / 4, 0.0, -1.0])
      >>> print(np.asarray(jsparse.tan(x).to_dense()).round(3))
      [ 1.     0.    -1.557]
    """
    return _in_floats(primitives.tan, x)


@public_op
def tanh(x: Sparse) -> Sparse:
    """Return the hyperbolic tangent of each stored value.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(jsparse.tanh(x).to_dense()).round(3))
      [ 0.462  0.    -0.762]
    """
    return _in_floats(primitives.tanh, x)


@public_op
def deg2rad(x: Sparse) -> Sparse:
    """Convert each stored value from degrees to radians.

    Example:
      >>> x = jsparse.to_sparse_coo([180.0, 0.0, -90.0])
      >>> print(np.asarray(jsparse.deg2rad(x).to_dense()).round(3))
      [ 3.142  0.    -1.571]
    """
    return _in_floats(primitives.deg2rad, x)


@public_op
def rad2deg(x: Sparse) -> Sparse:
    """Convert each stored value from radians to degrees.

    Example:
      >>> x = jsparse.to_sparse_coo([np.pi, 0.0, -np.pi / 2])
      >>> print(np.asarray(jsparse.rad2deg(x).to_dense()).round(3))
      [180.   0. -90.]
    """
    return _in_floats(primitives.rad2deg, x)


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


def _ordered_dtype(op: str, x: SparseArray, *scalars: Any) -> np.dtype:
    dtype = promoted(x, *scalars)
    if dtype.kind == "c":
        raise TypeError(f"{op}: x must be real, got {dtype}")
    return dtype


@public_op
def relu(x: Sparse) -> Sparse:
    """Return `max(v, 0)` for each stored value `v`.

    Values that become 0 stay stored. The derivative at 0 is 0.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> F.relu(x)
      CooArray(float32[3], nnz=2, capacity=2, {0: 2.0, 2: 0.0})
    """
    return apply(primitives.relu, x, _ordered_dtype("relu", x))


@public_op
def relu6(x: Sparse) -> Sparse:
    """Return `min(max(v, 0), 6)` for each stored value `v`.

    The derivative at 0 and at 6 is 0.

    Example:
      >>> x = jsparse.to_sparse_coo([8.0, 0.0, -3.0])
      >>> F.relu6(x).to_dense().tolist()
      [6.0, 0.0, 0.0]
    """
    return apply(primitives.relu6, x, _ordered_dtype("relu6", x))


@public_op
def leaky_relu(x: Sparse, negative_slope: ArrayLike = 0.01) -> Sparse:
    """Multiply each negative stored value by `negative_slope`, and keep the others.

    The derivative at 0 is 1.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> F.leaky_relu(x, 0.5).to_dense().tolist()
      [2.0, 0.0, -1.5]
    """
    dtype = _ordered_dtype("leaky_relu", x, negative_slope)
    return apply(primitives.leaky_relu, x, dtype, negative_slope=negative_slope)

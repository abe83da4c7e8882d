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
    """The inverse cosine of each stored value."""
    return _in_floats(primitives.acos, x)


@public_op
def acosh(x: Sparse) -> Sparse:
    """The inverse hyperbolic cosine of each stored value."""
    return _in_floats(primitives.acosh, x)


@public_op
def asin(x: Sparse) -> Sparse:
    """The inverse sine of each stored value."""
    return _in_floats(primitives.asin, x)


@public_op
def asinh(x: Sparse) -> Sparse:
    """The inverse hyperbolic sine of each stored value."""
    return _in_floats(primitives.asinh, x)


@public_op
def atan(x: Sparse) -> Sparse:
    """The inverse tangent of each stored value."""
    return _in_floats(primitives.atan, x)


@public_op
def atanh(x: Sparse) -> Sparse:
    """The inverse hyperbolic tangent of each stored value."""
    return _in_floats(primitives.atanh, x)


@public_op
def expm1(x: Sparse) -> Sparse:
    """`exp(v) - 1` for each stored value `v`."""
    return _in_floats(primitives.expm1, x)


@public_op
def log1p(x: Sparse) -> Sparse:
    """`log(1 + v)` for each stored value `v`."""
    return _in_floats(primitives.log1p, x)


@public_op
def sin(x: Sparse) -> Sparse:
    """The sine of each stored value."""
    return _in_floats(primitives.sin, x)


@public_op
def sinh(x: Sparse) -> Sparse:
    """The hyperbolic sine of each stored value."""
    return _in_floats(primitives.sinh, x)


@public_op
def sqrt(x: Sparse) -> Sparse:
    """The square root of each stored value."""
    return _in_floats(primitives.sqrt, x)


@public_op
def tan(x: Sparse) -> Sparse:
    """The tangent of each stored value."""
    return _in_floats(primitives.tan, x)


@public_op
def tanh(x: Sparse) -> Sparse:
    """The hyperbolic tangent of each stored value."""
    return _in_floats(primitives.tanh, x)


@public_op
def deg2rad(x: Sparse) -> Sparse:
    """Each stored value, from degrees to radians."""
    return _in_floats(primitives.deg2rad, x)


@public_op
def rad2deg(x: Sparse) -> Sparse:
    """Each stored value, from radians to degrees."""
    return _in_floats(primitives.rad2deg, x)


@public_op
def abs(x: Sparse) -> Sparse:
    """The absolute value of each stored value. The slope at 0 is 0."""
    return apply(primitives.abs, x, x.dtype)


@public_op
def neg(x: Sparse) -> Sparse:
    """Each stored value, negated."""
    return apply(primitives.neg, x, promoted(x))


@public_op
def square(x: Sparse) -> Sparse:
    """The square of each stored value."""
    return apply(primitives.square, x, promoted(x))


@public_op
def isnan(x: Sparse) -> Sparse:
    """Which stored values are NaN. False stays stored."""
    return apply(primitives.isnan, x, x.dtype)


def _may_be_negative(scalar: Any) -> bool:
    return bool(np.asarray(scalar) < 0) if is_known(scalar) else scalar.dtype.kind == "i"


@public_op
def pow(x: Sparse, factor: ArrayLike) -> Sparse:
    """Each stored value to the power of the scalar `factor`.

    Integers give floats if it is negative, or if it is traced and of a dtype that can be.
    """
    dtype = promoted(x, factor)
    if dtype.kind in "iu" and _may_be_negative(factor):
        dtype = floating(dtype)
    return apply(primitives.pow, x, dtype, factor=factor)


@public_op
def scale(
    x: Sparse, scale: ArrayLike = 1.0, bias: ArrayLike = 0.0, bias_after_scale: bool = True
) -> Sparse:
    """`scale * v + bias`, or else `scale * (v + bias)`, for each stored value `v`."""
    if type(bias) is float and bias == 0:
        bias = 0  # The default must not turn integers into floats.
    dtype = promoted(x, scale, bias)
    if not bias_after_scale:
        bias = as_scalar("scale", "bias", bias, dtype) * as_scalar("scale", "scale", scale, dtype)
    return apply(primitives.scale, x, dtype, scale=scale, bias=bias)


@public_op
def divide_scalar(x: Sparse, scalar: ArrayLike) -> Sparse:
    """Each stored value, divided by `scalar`."""
    return apply(primitives.divide_scalar, x, floating(promoted(x, scalar)), scalar=scalar)


@public_op
def cast(
    x: Sparse, index_dtype: DTypeLike | None = None, value_dtype: DTypeLike | None = None
) -> Sparse:
    """`x` with indices that read as `index_dtype` (int32 or int64) and values of `value_dtype`."""
    indices = x.index_dtype if index_dtype is None else as_dtype("cast", "index_dtype", index_dtype)
    if indices not in (np.int32, np.int64):
        raise ValueError(f"cast: index_dtype must be int32 or int64, got {indices}")
    dtype = x.dtype if value_dtype is None else as_dtype("cast", "value_dtype", value_dtype)
    return assemble(
        x.pattern, primitives.cast(x.pattern.padding_status, x.data, dtype=dtype), indices
    )


@public_op
def full_like(x: Sparse, value: ArrayLike, dtype: DTypeLike | None = None) -> Sparse:
    """The pattern of `x` with `value` at every stored entry, in `dtype` or else that of `x`."""
    wanted = x.dtype if dtype is None else as_dtype("full_like", "dtype", dtype)
    fill = as_dense("full_like", "value", value, wanted)
    return x._with_data(primitives.full_like(x.pattern.padding_status, fill, shape=x.data.shape))


@public_op
def values(x: SparseArray) -> Array:
    """The stored values, with shape `(capacity, *dense axes)`. Padding reads 0."""
    raise_if_invalid("values", x.pattern, x.dtype if x.capacity else int)  # No room for a NaN.
    return primitives.values(x.pattern.padding_status, x.data)


@public_op
def coalesce(x: Sparse) -> Sparse:
    """`x` itself: every array is sorted, and has had its duplicates summed, since it was built."""
    return x._with_data(primitives.values.as_op["coalesce"](x.pattern.padding_status, x.data))


def _ordered_dtype(op: str, x: SparseArray, *scalars: Any) -> np.dtype:
    dtype = promoted(x, *scalars)
    if dtype.kind == "c":
        raise TypeError(f"{op}: x must be real, got {dtype}")
    return dtype


@public_op
def relu(x: Sparse) -> Sparse:
    """`max(v, 0)` for each stored value `v`. The slope at 0 is 0."""
    return apply(primitives.relu, x, _ordered_dtype("relu", x))


@public_op
def relu6(x: Sparse) -> Sparse:
    """`min(max(v, 0), 6)` for each stored value `v`. The slope at 0 and at 6 is 0."""
    return apply(primitives.relu6, x, _ordered_dtype("relu6", x))


@public_op
def leaky_relu(x: Sparse, negative_slope: ArrayLike = 0.01) -> Sparse:
    """Each stored value, times `negative_slope` if it is below 0. The slope at 0 is 1."""
    dtype = _ordered_dtype("leaky_relu", x, negative_slope)
    return apply(primitives.leaky_relu, x, dtype, negative_slope=negative_slope)

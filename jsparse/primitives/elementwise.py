"""Primitives on stored values that keep the pattern."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from jsparse.kernels import accumulator
from jsparse.primitives.base import SparsePrimitive, infer_meta
from jsparse.primitives.checks import require, require_rank, require_tally
from jsparse.primitives.padding import seal


@infer_meta
def like_values(op: str, tally: Any, x: Any, *scalars: Any) -> ShapeDtypeStruct:
    require_tally(op, tally)
    require(x.ndim > 0, op, "x must have an axis of entries, got a scalar")
    for scalar in scalars:
        require_rank(op, "a scalar operand", scalar, 0)
    return x


@infer_meta
def broadcast_values(op: str, tally: Any, x: Any, *others: Any) -> ShapeDtypeStruct:
    for other in others:
        sizes = zip(other.shape, x.shape, strict=False)
        fits = other.ndim in (0, x.ndim) and all(size in (1, wanted) for size, wanted in sizes)
        require(fits, op, f"an operand {other.shape} does not broadcast to x's values {x.shape}")
    return like_values(op, tally, x)


@infer_meta
def converted_values(op: str, tally: Any, x: Any, *, dtype: Any) -> ShapeDtypeStruct:
    return ShapeDtypeStruct(like_values(op, tally, x).shape, dtype)


@infer_meta
def real_values(op: str, tally: Any, x: Any) -> ShapeDtypeStruct:
    return converted_values(op, tally, x, dtype=np.zeros((), x.dtype).real.dtype)


@infer_meta
def boolean_values(op: str, tally: Any, x: Any) -> ShapeDtypeStruct:
    return converted_values(op, tally, x, dtype=np.bool_)


@infer_meta
def filled_values(op: str, tally: Any, value: Any, *, shape: tuple[int, ...]) -> ShapeDtypeStruct:
    return like_values(op, tally, ShapeDtypeStruct(shape, value.dtype), value)


def pointwise(name: str, function: Callable[..., Array]) -> SparsePrimitive:
    """The primitive that applies `function` to values, in at least single precision."""

    def lower(tally: Array | None, x: Array, *scalars: Array) -> Array:
        wide = x.astype(accumulator(x.dtype))
        out = function(wide, *scalars)
        return seal(tally, out.astype(x.dtype) if out.dtype == wide.dtype else out)

    return SparsePrimitive(name, lower)


abs = pointwise("abs", jnp.abs)
acos = pointwise("acos", jnp.acos)
acosh = pointwise("acosh", jnp.acosh)
asin = pointwise("asin", jnp.asin)
asinh = pointwise("asinh", jnp.asinh)
atan = pointwise("atan", jnp.atan)
atanh = pointwise("atanh", jnp.atanh)
expm1 = pointwise("expm1", jnp.expm1)
log1p = pointwise("log1p", jnp.log1p)
sin = pointwise("sin", jnp.sin)
sinh = pointwise("sinh", jnp.sinh)
sqrt = pointwise("sqrt", jnp.sqrt)
square = pointwise("square", lambda x: x * x)
tan = pointwise("tan", jnp.tan)
tanh = pointwise("tanh", jnp.tanh)
neg = pointwise("neg", jnp.negative)
deg2rad = pointwise("deg2rad", lambda x: x * (math.pi / 180))
rad2deg = pointwise("rad2deg", lambda x: x * (180 / math.pi))
isnan = pointwise("isnan", jnp.isnan)
relu = pointwise("relu", lambda x: jnp.maximum(x, 0))
relu6 = pointwise("relu6", lambda x: jnp.clip(x, 0, 6))
leaky_relu = pointwise("leaky_relu", lambda x, slope: jnp.where(x < 0, slope * x, x))
pow = pointwise("pow", jnp.power)
scale = pointwise("scale", lambda x, scale, bias: x * scale + bias)
divide_scalar = pointwise("divide_scalar", jnp.divide)

values = SparsePrimitive("values", seal)
coalesce = SparsePrimitive("coalesce", seal)
reshape = SparsePrimitive("reshape", seal)
cast = SparsePrimitive("cast", lambda tally, x, *, dtype: seal(tally, x.astype(dtype)))
full_like = SparsePrimitive(
    "full_like", lambda tally, value, *, shape: seal(tally, jnp.broadcast_to(value, shape))
)

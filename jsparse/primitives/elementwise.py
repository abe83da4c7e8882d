"""Primitives on stored values that keep the pattern."""

import functools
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
def like_operand(op: str, tally: Any, x: Any) -> ShapeDtypeStruct:
    require_tally(op, tally)
    return x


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


def pointwise(
    name: str, function: Callable[..., Array], *, keeps_zero: bool = False
) -> SparsePrimitive:
    """The primitive that applies `function` to values, in at least single precision.

    A function that takes 0 to 0, and NaN to NaN, leaves padding as it should be without a mask.
    """

    def lower(tally: Array | None, x: Array, *scalars: Array) -> Array:
        wide = x.astype(accumulator(x.dtype))
        out = function(wide, *scalars)
        out = out.astype(x.dtype) if out.dtype == wide.dtype else out
        if keeps_zero:
            return out
        if scalars and not any(s.ndim for s in scalars) and jnp.issubdtype(x.dtype, jnp.floating):
            # For constant scalars XLA works this out, and drops the mask.
            zero, nan = (function(jnp.asarray(v, wide.dtype), *scalars) for v in (0, jnp.nan))
            return jnp.where((zero == 0) & jnp.isnan(nan), out, seal(tally, out))
        return seal(tally, out)

    return SparsePrimitive(name, lower)


_keeping_zero = functools.partial(pointwise, keeps_zero=True)

abs = _keeping_zero("abs", jnp.abs)
asin = _keeping_zero("asin", jnp.asin)
asinh = _keeping_zero("asinh", jnp.asinh)
atan = _keeping_zero("atan", jnp.atan)
atanh = _keeping_zero("atanh", jnp.atanh)
expm1 = _keeping_zero("expm1", jnp.expm1)
log1p = _keeping_zero("log1p", jnp.log1p)
sin = _keeping_zero("sin", jnp.sin)
sinh = _keeping_zero("sinh", jnp.sinh)
sqrt = _keeping_zero("sqrt", jnp.sqrt)
square = _keeping_zero("square", lambda x: x * x)
tan = _keeping_zero("tan", jnp.tan)
tanh = _keeping_zero("tanh", jnp.tanh)
neg = _keeping_zero("neg", jnp.negative)
deg2rad = _keeping_zero("deg2rad", lambda x: x * (math.pi / 180))
rad2deg = _keeping_zero("rad2deg", lambda x: x * (180 / math.pi))
relu = _keeping_zero("relu", lambda x: jnp.maximum(x, 0))
relu6 = _keeping_zero("relu6", lambda x: jnp.clip(x, 0, 6))

acos = pointwise("acos", jnp.acos)
acosh = pointwise("acosh", jnp.acosh)
isnan = pointwise("isnan", jnp.isnan)
leaky_relu = pointwise("leaky_relu", lambda x, slope: jnp.where(x < 0, slope * x, x))
pow = pointwise("pow", jnp.power)
scale = pointwise("scale", lambda x, scale, bias: x * scale + bias)
divide_scalar = pointwise("divide_scalar", jnp.divide)

values = SparsePrimitive("values", seal)
watch_mark = SparsePrimitive("watch_mark", lambda tally, x: x)
coalesce = SparsePrimitive("coalesce", seal)
reshape = SparsePrimitive("reshape", seal)
cast = SparsePrimitive("cast", lambda tally, x, *, dtype: seal(tally, x.astype(dtype)))
full_like = SparsePrimitive(
    "full_like", lambda tally, value, *, shape: seal(tally, jnp.broadcast_to(value, shape))
)

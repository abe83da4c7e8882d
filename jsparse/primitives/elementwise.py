"""Primitives on stored values that keep the pattern."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from jsparse._core.infer_meta import (
    infer_meta,
    require,
    require_rank,
    require_same_dtype,
    require_status,
)
from jsparse._core.kernel_choice import Kernel
from jsparse._core.pointwise import pointwise
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.status import mask_padding
from jsparse.primitives.elementwise_padding import mask_quickly


@infer_meta
def unary_infer_meta(op: str, status: Any, x: Any, *scalars: Any) -> ShapeDtypeStruct:
    require_status(op, status)
    require(x.ndim > 0, op, "x must have an axis of entries, got a scalar")
    for scalar in scalars:
        require_rank(op, "a scalar operand", scalar, 0)
    return x


@infer_meta
def broadcast_infer_meta(op: str, status: Any, x: Any, *others: Any) -> ShapeDtypeStruct:
    for other in others:
        sizes = zip(other.shape, x.shape, strict=False)
        fits = other.ndim in (0, x.ndim) and all(size in (1, wanted) for size, wanted in sizes)
        require(fits, op, f"an operand {other.shape} does not broadcast to x's values {x.shape}")
    return unary_infer_meta(op, status, x)


@infer_meta
def identity_infer_meta(op: str, status: Any, x: Any) -> ShapeDtypeStruct:
    require_status(op, status)
    return x


@infer_meta
def cast_infer_meta(op: str, status: Any, x: Any, *, dtype: Any) -> ShapeDtypeStruct:
    return ShapeDtypeStruct(unary_infer_meta(op, status, x).shape, dtype)


@infer_meta
def abs_infer_meta(op: str, status: Any, x: Any) -> ShapeDtypeStruct:
    return cast_infer_meta(op, status, x, dtype=np.zeros((), x.dtype).real.dtype)


@infer_meta
def isnan_infer_meta(op: str, status: Any, x: Any) -> ShapeDtypeStruct:
    return cast_infer_meta(op, status, x, dtype=np.bool_)


@infer_meta
def compare_infer_meta(
    op: str, status: Any, x: Any, scalar: Any, *, relation: str
) -> ShapeDtypeStruct:
    require_same_dtype(op, x=x, scalar=scalar)
    return ShapeDtypeStruct(unary_infer_meta(op, status, x, scalar).shape, np.bool_)


@infer_meta
def full_like_infer_meta(
    op: str, status: Any, value: Any, *, shape: tuple[int, ...]
) -> ShapeDtypeStruct:
    return unary_infer_meta(op, status, ShapeDtypeStruct(shape, value.dtype), value)


def _compare(status: Array | None, x: Array, scalar: Array, *, relation: str) -> Array:
    return mask_padding(status, getattr(jnp, relation)(x, scalar))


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
gelu = _keeping_zero("gelu", jax.nn.gelu)
exact_gelu = _keeping_zero("exact_gelu", functools.partial(jax.nn.gelu, approximate=False))
silu = _keeping_zero("silu", jax.nn.silu)
conj = _keeping_zero("conj", jnp.conj)
real = _keeping_zero("real", jnp.real)

acos = pointwise("acos", jnp.acos)
acosh = pointwise("acosh", jnp.acosh)
exp = pointwise("exp", jnp.exp)
log = pointwise("log", jnp.log)
imag = pointwise("imag", jnp.imag)
sigmoid = pointwise("sigmoid", jax.nn.sigmoid)
elu = pointwise("elu", jax.nn.elu)
isnan = pointwise("isnan", jnp.isnan)
leaky_relu = pointwise("leaky_relu", lambda x, slope: jnp.where(x < 0, slope * x, x))
pow = pointwise("pow", jnp.power)
scale = pointwise("scale", lambda x, scale, bias: x * scale + bias)
divide_scalar = pointwise("divide_scalar", jnp.divide)

compare = SparsePrimitive("compare", [Kernel.xla(_compare)])
values = SparsePrimitive("values", [Kernel.xla(mask_quickly)])
identity = SparsePrimitive("identity", [Kernel.xla(lambda status, x: x)])
cast = SparsePrimitive(
    "cast", [Kernel.xla(lambda status, x, *, dtype: mask_quickly(status, x.astype(dtype)))]
)
full_like = SparsePrimitive(
    "full_like",
    [
        Kernel.xla(
            lambda status, value, *, shape: mask_quickly(status, jnp.broadcast_to(value, shape))
        )
    ],
)

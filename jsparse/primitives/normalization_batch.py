"""The passes of batch norm over values of shape `(entries, channels)`.

Statistics and parameters are rows of shape `(1, channels)`, in at least single precision. With
`rectifies`, a ReLU follows, and the backward passes work out again where it was open.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator
from jsparse._core.infer_meta import infer_meta, require, require_rank
from jsparse._core.kernel_choice import Kernel
from jsparse._core.long_sums import sum_axes
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.status import filler, mask_padding
from jsparse.kernels.cpu import batch_norm as native
from jsparse.primitives.elementwise import unary_infer_meta


@infer_meta
def batch_norm_infer_meta(op: str, status: Any, x: Any, *others: Any, **_: Any) -> ShapeDtypeStruct:
    require_rank(op, "x", x, 2)
    for other in others:
        fits = other.shape in (x.shape, (1, x.shape[1]))
        require(fits, op, f"an operand {other.shape} does not fit x's values {x.shape}")
    return unary_infer_meta(op, status, x)


@infer_meta
def channel_sums_infer_meta(op: str, status: Any, x: Any, *others: Any, **_: Any) -> Any:
    batch_norm_infer_meta(op, status, x, *others)
    return (ShapeDtypeStruct((1, x.shape[1]), accumulator(x.dtype)),) * 2


def divisor(status: Array | None, x: Array) -> Array:
    """What a sum over the stored entries of `x` is divided by to give their mean."""
    count = x.shape[0] if status is None else status[0]
    return jnp.maximum(count, 1).astype(accumulator(x.dtype))


def passed(g: Array, x: Array, mean: Array, factor: Array, bias: Array, rectifies: bool) -> Array:
    """What is left of the cotangent `g` after the ReLU, if there is one."""
    g = g.astype(mean.dtype)
    return jnp.where((x - mean) * factor + bias > 0, g, 0) if rectifies else g


def _total(status: Array | None, terms: Array) -> Array:
    return sum_axes(mask_padding(status, terms), (0,), terms.dtype) + filler(status, terms.dtype)


def _moments(status: Array | None, x: Array) -> tuple[Array, Array]:
    x = x.astype(accumulator(x.dtype))
    mean = _total(status, x) / divisor(status, x)
    return mean, _total(status, jnp.square(x - mean)) / divisor(status, x)


def _normalize(
    status: Array | None, x: Array, mean: Array, factor: Array, bias: Array, *, rectifies: bool
) -> Array:
    out = (x - mean) * factor + bias
    return mask_padding(status, (jnp.maximum(out, 0) if rectifies else out).astype(x.dtype))


def _with_factor(normalize: Callable[..., Array], status: Any, *operands: Any, **how: Any) -> Array:
    x, mean, inverse_deviation, scale, bias = operands
    return normalize(status, x, mean, scale * inverse_deviation, bias, **how)


def _sums(status: Array | None, *operands: Array, rectifies: bool) -> tuple[Array, Array]:
    x, mean, factor, bias, g = operands
    g = passed(g, x, mean, factor, bias, rectifies)
    return _total(status, g), _total(status, g * (x - mean))


def _input_grad(status: Array | None, *operands: Array, rectifies: bool) -> Array:
    x, mean, factor, bias, g, slope, offset = operands
    out = passed(g, x, mean, factor, bias, rectifies) * factor + ((x - mean) * slope + offset)
    return mask_padding(status, out.astype(x.dtype))


def _pass(name: str, xla: Callable[..., Any], on_cpu: Callable[..., Any]) -> SparsePrimitive:
    return SparsePrimitive(name, [Kernel.xla(xla), Kernel.native(on_cpu)])


channel_moments = _pass("channel_moments", _moments, native.channel_moments)
batch_norm = _pass("batch_norm", _normalize, native.batch_norm)
batch_norm_training = _pass(
    "batch_norm_training",
    functools.partial(_with_factor, _normalize),
    functools.partial(_with_factor, native.batch_norm),
)
batch_norm_sums = _pass("batch_norm_sums", _sums, native.batch_norm_sums)
batch_norm_input_grad = _pass("batch_norm_input_grad", _input_grad, native.batch_norm_input_grad)

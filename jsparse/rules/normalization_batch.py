"""Gradients of batch norm: one pass for two sums in each channel, and one for the gradient of x."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jsparse._core.autodiff import Saved, define_fused_rule, define_rule
from jsparse._core.dtypes import accumulator
from jsparse._core.pointwise import define_pointwise
from jsparse.primitives import elementwise, reduction
from jsparse.primitives.normalization_batch import (
    batch_norm,
    batch_norm_input_grad,
    batch_norm_sums,
    batch_norm_training,
    channel_moments,
    divisor,
    passed,
)


def _given_statistics(g: Array, s: Saved) -> dict[str, Array]:
    operands, zeros = (s.status, s.x, s.mean, s.factor, s.bias, g), jnp.zeros_like(s.mean)
    total, weighted = batch_norm_sums(*operands, rectifies=s.rectifies)
    x = batch_norm_input_grad(*operands, zeros, zeros, rectifies=s.rectifies)
    gradients = {"x": x, "mean": -total * s.factor, "factor": weighted, "bias": total}
    return {name: gradients[name] for name in s.wanted}


def _own_statistics(g: Array, s: Saved) -> dict[str, Array]:
    """The gradient of x includes its way through the statistics, which therefore get none.

    They are still functions of x where this rule is itself differentiated.
    """
    factor, count = s.scale * s.inverse_deviation, divisor(s.status, s.x)
    operands = s.status, s.x, s.mean, factor, s.bias, g
    total, weighted = batch_norm_sums(*operands, rectifies=s.rectifies)
    scale = weighted * s.inverse_deviation
    slope, offset = scale * (-s.inverse_deviation * factor / count), total * (-factor / count)
    x = batch_norm_input_grad(*operands, slope, offset, rectifies=s.rectifies)
    gradients = {"x": x, "scale": scale, "bias": total}
    return {name: gradients[name] for name in s.wanted}


def _stored(status: Array | None, x: Array) -> Array:
    return elementwise.values(status, x).astype(accumulator(x.dtype))


def _through_moments(g: Any, s: Saved) -> Array:
    terms = (g[0] + 2 * g[1] * (_stored(s.status, s.x) - s.mean)) / divisor(s.status, s.x)
    return elementwise.values(s.status, terms.astype(s.x.dtype))


def _passed(g: Array, s: Saved) -> Array:
    return passed(g, s.x, s.mean, s.factor, s.bias, s.rectifies)


def _sums_in_g(h: Any, s: Saved) -> Array:
    terms = _passed(h[0] + h[1] * (_stored(s.status, s.x) - s.mean), s)
    return elementwise.values(s.status, terms.astype(s.x.dtype))


def _sums_in_x(h: Any, s: Saved) -> Array:
    return h[1] * _passed(_stored(s.status, s.g), s)


define_fused_rule(batch_norm, ("x", "mean", "factor", "bias"), _given_statistics)
define_fused_rule(batch_norm_training, ("x", "scale", "bias"), _own_statistics)

# These serve forward mode, higher orders, and statistics that are pooled over devices.
define_rule(channel_moments, x=_through_moments)
define_rule(
    batch_norm_sums,
    g=_sums_in_g,
    x=lambda h, s: elementwise.values(s.status, _sums_in_x(h, s).astype(s.x.dtype)),
    mean=lambda h, s: reduction.sum(s.status, -_sums_in_x(h, s), axes=(0,)),
)
define_pointwise(
    batch_norm_input_grad,
    x=lambda h, s: h * s.slope,
    mean=lambda h, s: -h * s.slope,
    factor=lambda h, s: h * _passed(s.g, s),
    g=lambda h, s: _passed(h * s.factor, s),
    slope=lambda h, s: h * (s.x - s.mean),
    offset=lambda h, s: h,
)

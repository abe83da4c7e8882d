"""Gradients of log-softmax and of batch norm."""

import jax.numpy as jnp
from jax import Array

from jsparse._core.autodiff import Saved, define_rule
from jsparse._core.dtypes import accumulator
from jsparse._core.pointwise import define_pointwise
from jsparse.primitives import elementwise
from jsparse.primitives.normalization import batch_norm, log_softmax
from jsparse.primitives.reduction import row_totals


def _log_softmax(g: Array, saved: Saved) -> Array:
    wide_g, logs = (
        elementwise.values(saved.status, x).astype(accumulator(g.dtype)) for x in (g, saved.out)
    )
    gradient = wide_g - jnp.exp(logs) * row_totals(saved.offsets, wide_g)
    return elementwise.values(saved.status, gradient.astype(g.dtype))


define_rule(log_softmax, x=_log_softmax)
# This is `(x - mean) * factor + bias`. The gradients of the statistics follow from their own ops.
define_pointwise(
    batch_norm,
    x=lambda g, s: g * s.factor,
    mean=lambda g, s: -g * s.factor,
    factor=lambda g, s: g * (s.x - s.mean),
    bias=lambda g, s: g,
)

"""The gradient of log-softmax."""

import jax.numpy as jnp
from jax import Array

from jsparse._core.autodiff import Saved, define_rule
from jsparse._core.dtypes import accumulator
from jsparse.primitives import elementwise
from jsparse.primitives.normalization import log_softmax
from jsparse.primitives.reduction import row_totals


def _log_softmax(g: Array, saved: Saved) -> Array:
    wide_g, logs = (
        elementwise.values(saved.status, x).astype(accumulator(g.dtype)) for x in (g, saved.out)
    )
    gradient = wide_g - jnp.exp(logs) * row_totals(saved.offsets, wide_g)
    return elementwise.values(saved.status, gradient.astype(g.dtype))


define_rule(log_softmax, x=_log_softmax)

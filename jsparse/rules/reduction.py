"""Gradients of sums, extrema and softmax."""

import jax.numpy as jnp
from jax import Array

from jsparse._core.autodiff import Saved, define_rule
from jsparse._core.dtypes import accumulator
from jsparse.primitives import elementwise, reduction
from jsparse.primitives.reduction import row_totals, softmax_grad
from jsparse.primitives.reduction_extrema import find_winners, give_to_winners, take_winners


def _spread(g: Array, saved: Saved) -> Array:
    return elementwise.values(saved.status, jnp.broadcast_to(g, saved.type_of("x").shape))


def _softmax_curvature(h: Array, saved: Saved) -> Array:
    """The derivative of `h . (y * (g - y . g))` by `y`."""
    wide = (
        elementwise.values(saved.status, x).astype(accumulator(h.dtype))
        for x in (h, saved.y, saved.g)
    )
    wide_h, y, g = wide
    terms = wide_h * (g - row_totals(saved.offsets, y * g)) - g * row_totals(
        saved.offsets, y * wide_h
    )
    return terms.astype(h.dtype)


define_rule(reduction.sum, x=_spread)
define_rule(find_winners)
define_rule(
    take_winners, x=lambda g, s: give_to_winners(s.winners, g, size=s.type_of("x").shape[0])
)
define_rule(give_to_winners, g=lambda h, s: take_winners(s.winners, h))
define_rule(reduction.softmax, x=lambda g, s: softmax_grad(s.status, s.offsets, s.out, g))
define_rule(
    softmax_grad, y=_softmax_curvature, g=lambda h, s: softmax_grad(s.status, s.offsets, s.y, h)
)

"""Gradients of arithmetic on two arrays."""

import jax.numpy as jnp
from jax import Array

from jsparse._core.autodiff import define_rule
from jsparse._core.pointwise import define_pointwise
from jsparse.primitives import binary, elementwise, indexing
from jsparse.primitives.indexing_slots import Slots


def _from_slots(status: Array | None, slots: Array | None, g: Array) -> Array:
    g = elementwise.values(status, g)
    return g if slots is None else indexing.gather(Slots.distinct(slots), g)


def _if_larger(g: Array, a: Array, b: Array) -> Array:
    """Equal operands share the gradient, as they do in `jnp.maximum`."""
    return jnp.where(a > b, g, jnp.where(a == b, g / 2, 0))


define_rule(
    binary.add,
    x=lambda g, s: _from_slots(s.status, s.x_slots, g),
    y=lambda g, s: _from_slots(s.status, s.y_slots, g),
)
define_rule(
    binary.subtract,
    x=lambda g, s: _from_slots(s.status, s.x_slots, g),
    y=lambda g, s: _from_slots(s.status, s.y_slots, -g),
)
define_pointwise(binary.multiply, x=lambda g, s: g * s.y, y=lambda g, s: g * s.x)
define_pointwise(binary.divide, x=lambda g, s: g / s.y, y=lambda g, s: -g * (s.out / s.y))
define_pointwise(
    binary.maximum, x=lambda g, s: _if_larger(g, s.x, s.y), y=lambda g, s: _if_larger(g, s.y, s.x)
)
define_pointwise(
    binary.minimum, x=lambda g, s: _if_larger(g, s.y, s.x), y=lambda g, s: _if_larger(g, s.x, s.y)
)

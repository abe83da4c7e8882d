"""Gradients of arithmetic on two arrays."""

from jax import Array

from jsparse.primitives import binary, elementwise, moves
from jsparse.rules.base import define_rule
from jsparse.rules.elementwise import define_pointwise


def _from_slots(tally: Array | None, slots: Array | None, g: Array) -> Array:
    g = elementwise.values(tally, g)
    return g if slots is None else moves.take(slots, g)


define_rule(
    binary.add,
    x=lambda g, s: _from_slots(s.tally, s.x_slots, g),
    y=lambda g, s: _from_slots(s.tally, s.y_slots, g),
)
define_rule(
    binary.subtract,
    x=lambda g, s: _from_slots(s.tally, s.x_slots, g),
    y=lambda g, s: _from_slots(s.tally, s.y_slots, -g),
)
define_pointwise(binary.multiply, x=lambda g, s: g * s.y, y=lambda g, s: g * s.x)
define_pointwise(binary.divide, x=lambda g, s: g / s.y, y=lambda g, s: -g * (s.out / s.y))

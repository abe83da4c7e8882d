"""Gradients of `(x - mean) * factor + bias`. Those of the statistics follow from their own ops."""

from jsparse._core.pointwise import define_pointwise
from jsparse.primitives.normalization import batch_norm

define_pointwise(
    batch_norm,
    x=lambda g, s: g * s.factor,
    mean=lambda g, s: -g * s.factor,
    factor=lambda g, s: g * (s.x - s.mean),
    bias=lambda g, s: g,
)

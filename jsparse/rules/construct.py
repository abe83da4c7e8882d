"""Gradients of densifying and sampling, which are each other's transposes."""

from jax import Array

from jsparse._core.autodiff import Saved, define_rule
from jsparse.primitives.construct import mask_as, to_dense


def _densify(g: Array, saved: Saved) -> Array:
    extents = saved.type_of("x").shape[: len(saved.coordinates)]
    return to_dense(saved.status, saved.coordinates, g, extents=extents)


define_rule(mask_as, x=_densify)
define_rule(to_dense, x=lambda g, s: mask_as(s.status, s.coordinates, g))

"""Gradients of gathering and scattering, which are each other's transposes."""

from jax import Array

from jsparse._core.autodiff import Saved, define_rule
from jsparse._core.status import nan_if_invalid
from jsparse.primitives.indexing import gather, scatter_add
from jsparse.primitives.indexing_picks import picked_values


def _to_sources(g: Array, saved: Saved) -> Array:
    return scatter_add(saved.source, g, size=saved.type_of("x").shape[0])


define_rule(gather, x=_to_sources)
define_rule(picked_values, x=lambda g, s: nan_if_invalid(s.status, _to_sources(g, s)))
define_rule(scatter_add, x=lambda g, s: gather(s.target, g))

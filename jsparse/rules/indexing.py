"""Gradients of gathering and scattering, which are each other's transposes."""

from jsparse._core.autodiff import define_rule
from jsparse.primitives.indexing import gather, scatter_add

define_rule(gather, x=lambda g, s: scatter_add(s.source, g, size=s.type_of("x").shape[0]))
define_rule(scatter_add, x=lambda g, s: gather(s.target, g))

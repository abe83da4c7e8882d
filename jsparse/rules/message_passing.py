"""Gradients of graph attention's parts. For each head, they are those of the products."""

from jax import Array

from jsparse._core.autodiff import Saved, define_rule
from jsparse.primitives import elementwise, indexing, message_passing
from jsparse.rules.matmul import define_transposes


def _sum_along(axis: int, name: str, g: Array, saved: Saved) -> Array:
    terms = elementwise.values(saved.status, g)
    return indexing.scatter_add(saved.coordinates[axis], terms, size=saved.type_of(name).shape[0])


define_rule(
    message_passing.edge_scores,
    row_terms=lambda g, s: _sum_along(0, "row_terms", g, s),
    col_terms=lambda g, s: _sum_along(1, "col_terms", g, s),
)
define_transposes(message_passing.aggregate, message_passing.head_dots)

"""Gradients of sparse @ sparse.

The sum over all terms of `x[i, k] * y[k, j] * product[i, j]` is linear in each of the three.
The product and both its gradients are that sum's derivatives, so each is had from the other two.
"""

import functools

from jax import Array

from jsparse._core.autodiff import Saved, define_rule
from jsparse.primitives.matmul_sparse import given_roles, sparse_product


def _gradient(position: int, g: Array, saved: Saved) -> Array:
    roles = given_roles(saved.solve_for)
    known = {saved.solve_for: g, roles[1 - position]: saved.first if position else saved.second}
    first, second = (known[role] for role in given_roles(roles[position]))
    return sparse_product(saved.patterns, first, second, solve_for=roles[position])


define_rule(
    sparse_product, first=functools.partial(_gradient, 0), second=functools.partial(_gradient, 1)
)

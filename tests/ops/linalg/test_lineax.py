"""lineax's iterative solvers on a sparse operator."""

import sys

import jax.numpy as jnp
import lineax
import numpy as np
import pytest

from jsparse.linalg import as_lineax
from tests.ops.linalg.systems import random_system, sparse
from tests.ops.linalg.test_solve import B, assert_like_dense

TIGHT = {"rtol": 1e-11, "atol": 1e-11}


@pytest.mark.extended(but={"name": "BiCGStab"})
@pytest.mark.parametrize("name", ["CG", "BiCGStab", "GMRES"])
def test_solutions_and_gradients(name):
    tags = lineax.positive_semidefinite_tag if name == "CG" else ()

    def solver(a, b):
        return lineax.linear_solve(as_lineax(a, tags), b, getattr(lineax, name)(**TIGHT)).value

    a = sparse(random_system(hermitian=name == "CG"), "coo", 70)
    assert_like_dense(solver, jnp.linalg.solve, a, B[:, 0])


@pytest.mark.extended
def test_least_squares_with_a_tall_matrix():
    def solver(a, b):
        return lineax.linear_solve(as_lineax(a), b, lineax.LSMR(**TIGHT)).value

    a = sparse(random_system()[:, :5], capacity=40)
    assert_like_dense(solver, lambda a, b: jnp.linalg.solve(a.T @ a, a.T @ b), a, B[:, 0])


def test_only_one_sparse_matrix_is_taken():
    for a in (np.eye(2), sparse(np.ones((2, 2, 2)))):
        with pytest.raises(TypeError, match="^as_lineax: a must be one COO or CSR matrix"):
            as_lineax(a)


def test_the_extra_is_named_if_lineax_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "lineax", None)
    with pytest.raises(ModuleNotFoundError, match=r"jsparse\[lineax\]"):
        as_lineax(sparse(np.eye(2)))

"""A matrix is factored once, and never answered with another's factors."""

import gc
import pickle

import jax
import numpy as np
import pytest
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import jsparse
from jsparse import linalg
from jsparse.kernels import superlu_cache
from tests.ops.linalg.systems import fixed_laplacian, random_system, sparse

B = np.cos(np.arange(9.0))


@pytest.fixture
def factored(monkeypatch):
    """It gains an item whenever SuperLU factors a matrix."""
    calls, splu = [], scipy.sparse.linalg.splu

    def counted(matrix, **options):
        calls.append(matrix.shape)
        return splu(matrix, **options)

    monkeypatch.setattr(scipy.sparse.linalg, "splu", counted)
    linalg.clear_factors()
    gc.collect()
    return calls


@pytest.fixture
def no_room(monkeypatch):
    monkeypatch.setenv("JSPARSE_FACTOR_CACHE_MB", "0")


def test_derivatives_reuse_the_factors_however_large(factored, no_room):
    a = sparse(random_system())

    def loss(values):
        return (linalg.solve(a.with_values(values), B) ** 2).sum()

    jax.jit(jax.hessian(loss))(a.data).block_until_ready()
    assert len(factored) == 1


def test_vmap_factors_each_matrix_once_for_all_sides(factored):
    a = sparse(random_system())

    def loss(scale):
        return jax.vmap(lambda b: linalg.solve(a * scale, b))(np.eye(9)).sum()

    jax.jit(jax.vmap(jax.grad(loss)))(np.arange(1.0, 5)).block_until_ready()
    assert len(factored) == 4


def test_a_factorization_outlasts_the_cache(factored, no_room):
    dense = random_system()
    lu = linalg.factorize(sparse(dense))
    linalg.clear_factors()
    steps = jax.jit(lambda lu, b: jax.lax.fori_loop(0, 3, lambda _, x: lu.solve(x), b))
    assert_allclose(np.linalg.matrix_power(dense, 3) @ steps(lu, B), B)
    assert len(factored) == 1
    assert_allclose(dense @ pickle.loads(pickle.dumps(lu)).solve(B), B)
    del lu
    linalg.clear_factors()
    assert not superlu_cache._alive


def test_factors_that_were_dropped_are_made_again(factored, no_room):
    dense = random_system()
    a = sparse(dense)

    def loss(b):
        return jax.lax.scan(lambda x, k: (linalg.solve(a * k, x), None), b, np.arange(1.0, 5))[0][0]

    expected = np.linalg.matrix_power(np.linalg.inv(dense), 4)[0] / 24
    assert_allclose(jax.jit(jax.value_and_grad(loss))(B)[1], expected, atol=1e-15)
    assert len(factored) == 4 + 2
    assert len(superlu_cache._alive) == 2


def test_a_change_in_any_one_entry_gets_new_factors():
    matrix, b = fixed_laplacian(400), np.ones(400)
    for entry in range(600, 606):
        matrix.data[entry] *= 1.5
        assert_allclose(matrix @ np.asarray(linalg.solve(jsparse.from_scipy(matrix), b)), b)

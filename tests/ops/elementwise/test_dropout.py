"""Dropout's statistics, its ends and its arguments."""

import jax
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional
from tests.helpers import assert_close, build, needs_native
from tests.ops.elementwise.samples import uniform_draws

X = {0: 1, 2: np.inf}


def test_each_number_is_dropped_at_the_rate_and_the_mean_is_kept():
    x = jsparse.to_sparse_coo(np.ones((5000, 2), np.float32), 1)
    values = np.asarray(functional.dropout(x, 0.3, jax.random.key(0)).values())
    assert_close(np.unique(values), np.array([0, 1 / 0.7]), 1e-6)
    assert abs((values == 0).mean() - 0.3) < 0.02  # Four standard deviations.
    assert abs((values == 0).all(1).mean() - 0.09) < 0.02


def test_draws_are_independent_of_their_neighbours_and_of_other_keys():
    ones = np.ones(1 << 18, np.float32)
    signs = np.array([functional.dropout(ones, 0.5, jax.random.key(seed)) - 1 for seed in range(4)])
    limit = 5 / np.sqrt(len(ones))  # Five standard deviations.
    assert abs(signs.mean(1)).max() < limit
    assert abs(signs @ signs.T / len(ones) - np.eye(4)).max() < limit
    for lag in (1, 2, 3, 8, 16, 64, 500, 4096, 65536):
        assert abs((signs * np.roll(signs, lag, 1)).mean(1)).max() < limit


def test_a_gradient_keeps_no_mask():
    x = np.ones((1000, 4), np.float32)
    out, pullback = jax.vjp(lambda x: functional.dropout(x, 0.5, jax.random.key(0)), x)
    assert sum(leaf.size for leaf in jax.tree.leaves(pullback)) < 10
    assert np.array_equal(pullback(x)[0], out)


def test_the_gradient_of_the_rate_is_that_of_the_scaling():
    x, key = build({i: i + 1.0 for i in range(20)}, (30,), capacity=24), jax.random.key(1)
    kept = (np.arange(1, 21) * (uniform_draws(key, 20) >= 0.25)).sum()
    slope = jax.grad(lambda rate: functional.dropout(x, rate, key).sum())(0.25)
    assert_close(slope, kept / 0.75**2, 1e-6)


@needs_native
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_the_backends_agree_bit_for_bit(dtype):
    values = np.random.default_rng(0).normal(size=(50_001, 3)).astype(dtype)
    x, results = jsparse.to_sparse_coo(values, 1, capacity=50_006), []
    for backend in ("xla", "native"):
        with jsparse.backend(backend):
            results.append(functional.dropout(x, 0.6, jax.random.key(2)).data)
    assert np.array_equal(*results)


def test_traced_rates_at_the_ends_and_beyond():
    @jax.jit
    def values_and_slopes(x, rate):
        def drop(x):
            return functional.dropout(x, rate, jax.random.key(0))

        return drop(x).data, jsparse.grad(lambda x: drop(x).sum())(x).data

    x = build(X, (3,), capacity=3)
    assert np.array_equal(values_and_slopes(x, 0.0), [[1, np.inf, 0], [1, 1, 0]])
    assert np.array_equal(values_and_slopes(x, 1.0), np.zeros((2, 3)))
    assert np.isnan(values_and_slopes(x, 1.5)[0][:2]).all()


def test_arguments():
    x = build(X, (3,))
    assert functional.dropout(x, 0.5, None, training=False) is x
    with pytest.raises(TypeError, match="dropout: key is None"):
        functional.dropout(x, 0.5, None)
    with pytest.raises(TypeError, match="dropout: rate is a random key"):
        functional.dropout(x, jax.random.key(0), 0.5)
    with pytest.raises(ValueError, match=r"dropout: key must be one jax\.random\.key"):
        functional.dropout(x, 0.5, jax.random.split(jax.random.key(0)))
    for rate in (-0.1, 1.5, np.nan):
        with pytest.raises(ValueError, match=f"dropout: rate must be from 0 to 1, got {rate}"):
            functional.dropout(x, rate, jax.random.key(0))

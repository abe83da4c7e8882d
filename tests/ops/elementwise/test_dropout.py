"""Dropout's statistics, its ends and its arguments."""

import jax
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional
from tests.helpers import assert_close, build

X = {0: 1, 2: np.inf}


def test_each_number_is_dropped_at_the_rate_and_the_mean_is_kept():
    x = jsparse.to_sparse_coo(np.ones((5000, 2), np.float32), 1)
    values = np.asarray(functional.dropout(x, 0.3, jax.random.key(0)).values())
    assert_close(np.unique(values), np.array([0, 1 / 0.7]), 1e-6)
    assert abs((values == 0).mean() - 0.3) < 0.02  # Four standard deviations.
    assert abs((values == 0).all(1).mean() - 0.09) < 0.02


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
    for rate in (-0.1, 1.5, np.nan):
        with pytest.raises(ValueError, match=f"dropout: rate must be from 0 to 1, got {rate}"):
            functional.dropout(x, rate, jax.random.key(0))

"""Batch norm and the ReLU after it, which share their passes, against NumPy in float64."""

import jax
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional
from tests.helpers import assert_close, needs_native


def sites(values, capacity):
    indices = np.stack([np.zeros(len(values), int), np.arange(len(values))])
    shape = (1, len(values), values.shape[1])
    return jsparse.sparse_coo_tensor(indices, values, shape, capacity=capacity)


def normalized(x, scale, bias):
    return functional.batch_norm(x, 0 * bias, 0 * bias + 1, scale, bias, training=True)[0]


def by_hand(values, scale, bias, g):
    deviation = np.sqrt(values.var(0) + 1e-5)
    standard = (values - values.mean(0)) / deviation
    out = np.maximum(standard * scale + bias, 0)
    g = g * (out > 0)
    d_values = (g - g.mean(0) - standard * (g * standard).mean(0)) * scale / deviation
    return out, d_values, (g * standard).sum(0), g.sum(0)


@jax.jit
def with_gradients(x, scale, bias, g):
    out, pullback = jax.vjp(lambda *args: functional.relu(normalized(*args)).data, x, scale, bias)
    dx, *others = pullback(g)
    return out, dx.data, *others


@pytest.mark.parametrize("backend", ["xla", pytest.param("native", marks=needs_native)])
@pytest.mark.parametrize(("count", "channels"), [(20_011, 3), (5_003, 48), (301, 257)])
def test_values_and_gradients_in_single_precision(x32, backend, count, channels):
    rng = np.random.default_rng(0)
    # Few distinct values, so that rounding moves none across the ReLU's corner.
    values = 100 + rng.integers(-3, 4, (count, channels)).astype(np.float32)
    scale, bias = rng.normal(size=(2, channels)).astype(np.float32)
    g = rng.normal(size=(count + 70, channels)).astype(np.float32)
    g[count:] = np.nan
    with jsparse.backend(backend):
        out, d_values, *d_parameters = with_gradients(sites(values, count + 70), scale, bias, g)
    expected = by_hand(values.astype(float), scale, bias, g[:count].astype(float))
    for actual, wanted in zip(
        (out[:count], d_values[:count], *d_parameters), expected, strict=True
    ):
        assert np.abs(actual - wanted).max() < 2e-5 * np.abs(wanted).max()
    assert not np.any(out[count:])
    assert not np.any(d_values[count:])


@needs_native
def test_a_step_makes_four_passes_and_no_separate_relu():
    x, row = sites(np.ones((5, 4)), 8), np.ones(4)
    with jsparse.backend("native"):
        program = with_gradients.lower(x, row, row, x.data).compile().as_text()
    assert program.count("custom_call_target") == 4
    assert not [line for line in program.splitlines() if "[8,4]" in line and "maximum(" in line]


def test_the_result_before_the_relu_can_still_be_used():
    @jax.jit
    def both(x):
        out = normalized(x, np.ones(1), np.zeros(1))
        return functional.relu(out).data, out.data, functional.relu(-out).data

    plain = np.array([[-1], [1], [0]]) / np.sqrt(1 + 1e-5)
    expected = np.maximum(plain, 0), plain, np.maximum(-plain, 0)
    assert_close(both(sites(np.array([[1.0], [3.0]]), 3)), expected)


def test_relu_reads_values_that_were_assigned_after_the_norm():
    @jax.jit
    def shifted(x):
        out = normalized(x, np.ones(1), np.zeros(1))
        out.data = -out.data
        return functional.relu(out).data

    expected = np.array([[1], [0], [0]]) / np.sqrt(1 + 1e-5)
    assert_close(shifted(sites(np.array([[1.0], [3.0]]), 3)), expected)

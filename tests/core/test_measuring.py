"""Measuring the capacities that a function needs."""

import jax
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional


def halve(length, capacities):
    x, _ = jsparse.voxelize(
        np.arange(length)[:, None] * [1, 0, 0], shape=(1, 64, 2, 2), capacity=capacities["in"]
    )
    return functional.max_pool3d(x, 2, capacity=capacities["halved"])


def test_measured_capacities_are_the_largest_counts():
    exact = jsparse.measure_capacities(halve, [10, 41, 7], headroom=1, multiple=1)
    assert exact == {"in": 41, "halved": 21}
    assert halve(41, exact).nnz() == 21
    assert jsparse.measure_capacities(halve, [41], headroom=1.5, multiple=16) == {
        "in": 64,
        "halved": 32,
    }


def test_measuring_needs_samples_and_known_patterns():
    with pytest.raises(ValueError, match=r"read no capacities\[name\] in 0 samples"):
        jsparse.measure_capacities(halve, [])
    with pytest.raises(TypeError, match="Do not compute with it, or jit the function"):
        jsparse.measure_capacities(
            lambda x, c: jax.jit(lambda x: x.with_capacity(c[0]))(x),
            [halve(3, {"in": 4, "halved": 4})],
        )

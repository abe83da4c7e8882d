"""Pooling against JAX's dense windows, ties, and errors."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jsparse
from jsparse.nn import functional as F
from tests.helpers import (
    on_cpu_backends,
)
from tests.ops.convolution.clouds import assert_same_with_gradients, cloud, line
from tests.ops.convolution.samples import covered


@pytest.mark.extended(but={"backend": "native"})
@on_cpu_backends
@pytest.mark.parametrize("seed", range(4))
def test_random_poolings_match_lax(backend, seed):
    rng = np.random.default_rng([seed, len(backend)])
    size, stride = rng.integers(2, 4, (2, 3)).tolist()
    padding, ceil_mode = rng.integers(0, 2, (3, 2)), seed % 2 == 1
    x, stored = cloud(rng, (2, 5, 6, 7), 3)
    dense_padding = padding.copy()
    for axis, (n, k, s) in enumerate(zip(x.shape[1:4], size, stride, strict=True)):
        extra = -(n + padding[axis].sum() - k) % s
        starts_inside = padding[axis, 1] + extra < k
        dense_padding[axis, 1] += extra * (ceil_mode and starts_inside)
    pairs = list(map(tuple, dense_padding.tolist()))

    def dense(x):
        window = (1, *size, 1), (1, *stride, 1), [(0, 0), *pairs, (0, 0)]
        return lax.reduce_window(jnp.where(stored, x, -jnp.inf), -jnp.inf, lax.max, *window)

    def sparse(x):
        return F.max_pool3d(x, size, stride, padding, ceil_mode)

    assert_same_with_gradients(sparse, dense, x, stored, covered(stored, size, stride, pairs, None))


@pytest.mark.parametrize(
    ("values", "largest", "gradient"),
    [
        ([-3, -1], -1, [0, 1]),
        ([2, 2], 2, [1, 0]),
        ([1, np.nan], np.nan, [0, 1]),
        ([np.nan, 1], np.nan, [1, 0]),
        ([-np.inf] * 2, -np.inf, [1, 0]),
    ],
)
def test_pooling_of_negatives_ties_and_nan(values, largest, gradient):
    for pool in (lambda x: F.max_pool3d(x, (4, 1, 1)).data, lambda x: F.global_pool(x, "max")):
        out, dx = jsparse.value_and_grad(lambda x, pool=pool: pool(x).sum())(
            line(dict(enumerate(values)))
        )
        np.testing.assert_array_equal([out, *dx.data.ravel()], [largest, *gradient])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.max_pool3d(x, 6), "a window of 6 does not fit an axis of 5"),
        (lambda x: F.global_pool(x, "min"), "reduce must be 'mean', 'max' or 'sum'"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(cloud(np.random.default_rng(0), (1, 5, 5, 5), 2)[0])

"""Pooling against JAX's dense windows, ties, and errors."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jsparse
from jsparse.nn import functional as F
from tests.helpers import build, entries_of, on_cpu_backends
from tests.ops.convolution.clouds import assert_same_with_gradients, cloud, line
from tests.ops.convolution.samples import covered

POOLS = ["max_pool3d", "max_pool2d", "avg_pool3d", "avg_pool2d"]


@pytest.mark.extended(but={"backend": "native", "seed": 1})
@on_cpu_backends
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("op", POOLS)
def test_random_poolings_match_lax(backend, seed, op):
    rng, rank = np.random.default_rng([seed, len(backend)]), int(op[-2])
    size, stride = rng.integers(2, 4, (2, rank)).tolist()
    padding, ceil_mode = rng.integers(0, 2, (rank, 2)), seed % 2 == 1
    options = {"divisor_override": 5} if op.startswith("avg") and seed >= 2 else {}
    x, stored = cloud(rng, (2, 5, 6, 7)[: rank + 1], 3)
    dense_padding = padding.copy()
    for axis, (n, k, s) in enumerate(zip(x.shape[1:-1], size, stride, strict=True)):
        extra = -(n + padding[axis].sum() - k) % s
        starts_inside = padding[axis, 1] + extra < k
        dense_padding[axis, 1] += extra * (ceil_mode and starts_inside)
    pairs = list(map(tuple, dense_padding.tolist()))

    def dense(x):
        window = (1, *size, 1), (1, *stride, 1), [(0, 0), *pairs, (0, 0)]
        if op.startswith("max"):
            return lax.reduce_window(jnp.where(stored, x, -jnp.inf), -jnp.inf, lax.max, *window)
        sums, counts = (lax.reduce_window(y, 0.0, lax.add, *window) for y in (x, stored * 1.0))
        return sums / options.get("divisor_override", jnp.maximum(counts, 1))

    def sparse(x):
        return getattr(F, op)(x, size, stride, padding, ceil_mode, **options)

    assert_same_with_gradients(sparse, dense, x, stored, covered(stored, size, stride, pairs, None))


@pytest.mark.extended(but={"backend": "native"})
@on_cpu_backends
@pytest.mark.parametrize(
    ("values", "largest", "gradient"),
    [
        ([-3, -1], -1, [0, 1]),
        ([2, 2], 2, [1, 0]),
        ([1, np.nan], np.nan, [0, 1]),
        ([np.nan, 1], np.nan, [1, 0]),
        ([np.nan] * 2, np.nan, [1, 0]),
        ([-np.inf] * 2, -np.inf, [1, 0]),
    ],
)
def test_pooling_of_negatives_ties_and_nan(backend, values, largest, gradient):
    for pool in (lambda x: F.max_pool3d(x, (4, 1, 1)).data, lambda x: F.global_pool(x, "max")):
        out, dx = jsparse.value_and_grad(lambda x, pool=pool: pool(x).sum())(
            line(dict(enumerate(values)))
        )
        np.testing.assert_array_equal([out, *dx.data.ravel()], [largest, *gradient])


@on_cpu_backends
def test_a_cotangent_that_is_not_finite_reaches_only_the_winner(backend):
    x = line({0: 1.0, 1: 2.0})
    _, pullback = jax.vjp(lambda v: F.max_pool3d(x.with_values(v), (4, 1, 1)).data, x.data)
    assert pullback(np.full((1, 1), np.inf))[0].ravel().tolist() == [0, np.inf]


def test_a_stored_zero_counts_in_the_mean_and_an_absent_site_does_not():
    x = line({0: 0.0, 1: 6.0, 2: 6.0})
    assert F.avg_pool3d(x, (2, 1, 1)).data.ravel().tolist() == [3, 6]
    assert F.avg_pool3d(x, (2, 1, 1), divisor_override=1).data.ravel().tolist() == [6, 6]


@on_cpu_backends
def test_integers_keep_their_maximum_and_have_a_floating_mean(backend):
    x = build({(0, 0, 0): [2**31 - 1], (0, 0, 1): [2**31 - 2]}, (1, 1, 2, 1), dtype=np.int32)
    largest, mean = F.max_pool2d(x, (1, 2)), F.avg_pool2d(x, (1, 2))
    assert (largest.dtype, largest.data.item()) == (np.int32, 2**31 - 1)
    assert mean.data.item() == mean.dtype.type(2**31 - 1.5)


def test_complex_values_have_a_mean_but_no_maximum():
    x = build({(0, 0, 0): [2j], (0, 0, 1): [4]}, (1, 1, 2, 1), dtype=complex)
    assert F.avg_pool2d(x, (1, 2)).data.item() == 2 + 1j
    with pytest.raises(TypeError, match="max_pool2d: x must hold real numbers"):
        F.max_pool2d(x, (1, 2))


@pytest.mark.parametrize("op", POOLS[1:3])
def test_a_table_built_ahead_gives_the_same(op):
    x, _ = cloud(np.random.default_rng(0), (1, 5, 5, 5)[: int(op[-2]) + 1], 2)
    pool, table = functools.partial(getattr(F, op), x, 3, 2, 1), F.neighbour_table(x, 3, 2, 1)
    assert entries_of(pool(table=table)) == entries_of(pool())


@pytest.mark.parametrize("op", POOLS)
def test_a_window_that_does_not_fit_is_refused(op):
    x, _ = cloud(np.random.default_rng(0), (1, 5, 7, 8)[: int(op[-2]) + 1], 2)
    needed, given = (re.escape(str(grid)) for grid in ((6,) * (x.ndim - 2), x.shape[1:-1]))
    with pytest.raises(ValueError, match=f"{op}: a window of 6 does not fit .*{needed}.*{given}"):
        getattr(F, op)(x, 6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.max_pool2d(x, 2), r"must be NHWC, of rank 4 .* shape \(1, 5, 5, 5, 2\)"),
        (lambda x: F.avg_pool3d(x, (2, 2)), r"kernel_size must be .* or 3 of them, got \(2, 2\)"),
        (lambda x: F.avg_pool3d(x, 2, divisor_override=0), "must be None or positive, got 0"),
        (lambda x: F.global_pool(x, "min"), "reduce must be 'mean', 'max' or 'sum'"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(cloud(np.random.default_rng(0), (1, 5, 5, 5), 2)[0])

"""The pooling kernels against NumPy, at the widths and windows that change their paths."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.primitives.convolution_neighbours import Taps
from jsparse.primitives.pooling import avg_pool3d, max_pool3d, max_pool_grad
from tests.helpers import needs_native, on_mosaic
from tests.kernels.matrices import assert_exact, small_integers

# Taps, outputs and channels. Taps are listed in words of 32, and outputs in blocks of 128.
SHAPES = [(8, 77, 1), (27, 300, 7), (33, 77, 33), (300, 130, 16), (2, 77, 150), (8, 9001, 20)]


def problem(n_taps, n_outputs, width):
    """Windows that are empty, thin and full. Small integers tie often."""
    rng, n_inputs = np.random.default_rng(0), n_outputs + 5
    live = rng.random((n_taps, n_outputs)) < rng.choice([0, 0.2, 1], n_outputs)
    sources = np.where(live, [rng.permutation(n_inputs)[:n_outputs] for _ in live], -1)
    targets, (taps, outputs) = np.full((n_taps, n_inputs), -1), np.nonzero(live)
    targets[taps, sources[live]] = outputs
    table = Taps(sources.astype(np.int32), targets.astype(np.int32), None)
    return table, small_integers(n_inputs, width), small_integers(n_outputs, width, seed=1)


def expected(taps, x, g):
    """What `all_kernels` gives, in float64."""
    live, terms = taps.sources[..., None] >= 0, x[taps.sources]
    winners = np.where(live.any(0), np.where(live, terms, -np.inf).argmax(0), -1)
    won = np.arange(len(live))[:, None, None] == winners

    def both_ways(weights):
        gradient = np.zeros_like(x)
        np.add.at(gradient, taps.sources, weights * g)
        return (weights * terms).sum(0), gradient

    maxima, gradient = both_ways(won)
    means = *both_ways(live / np.maximum(live.sum(0), 1)), *both_ways(live / 3)
    return winners, (maxima, maxima, maxima, gradient), means


@jax.jit
def all_kernels(taps, x, g):
    maxima, winners = max_pool3d(taps, x, with_winners=True)
    alone, ways = max_pool3d(taps, x, with_winners=False)[0], ((x, False), (g, True))
    won = [max_pool_grad(taps, winners, y, to_inputs=way) for y, way in ways]
    means = [avg_pool3d(taps, y, divisor=by, to_inputs=way) for by in (None, 3) for y, way in ways]
    return winners, (maxima, alone, *won), means


def check(shape, dtype):
    taps, x, g = problem(*shape)
    winners, maxima, means = all_kernels(taps, x.astype(dtype), g.astype(dtype))
    wanted, sizes = expected(taps, x, g), expected(taps, abs(x), abs(g))[2]
    np.testing.assert_array_equal(winners, wanted[0])
    assert_exact(maxima, wanted[1], dtype)
    in_sums = 16 * np.finfo(np.promote_types(dtype, np.float32)).eps
    for mean, value, size in zip(means, wanted[2], sizes, strict=True):
        allowed = in_sums * size + float(jnp.finfo(dtype).eps) * abs(value)
        assert mean.dtype == dtype
        assert (abs(np.asarray(mean, float) - value) <= allowed).all()


@needs_native
@pytest.mark.extended(but={"dtype": np.float32})
@pytest.mark.parametrize("dtype", [np.float32, np.float64, jnp.bfloat16])
def test_native(instruction_set, dtype):
    with jsparse.backend("native"):
        for shape in SHAPES:
            check(shape, dtype)


@needs_native
@pytest.mark.extended
def test_native_with_the_largest_window():
    taps, x, g = problem(2**15, 3, 2)
    taps.sources[:-1, 0], taps.sources[-1, 0] = -1, 0
    with jsparse.backend("native"):
        assert max_pool3d(taps, x, with_winners=True)[1][0].tolist() == [2**15 - 1] * 2
        np.testing.assert_array_equal(all_kernels(taps, x, g)[1][:3], expected(taps, x, g)[1][:3])


@pytest.mark.extended
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
@pytest.mark.parametrize("shape", [SHAPES[0], SHAPES[3]])
def test_xla(shape, dtype):
    with jsparse.backend("xla"):
        check(shape, dtype)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("shape", "dtype", "config"),
    [
        ((27, 30, 7), np.float32, None),
        ((3, 9, 264), jnp.bfloat16, None),
        ((300, 20, 2), np.float64, jsparse.tuning.MosaicConfig(items=4, unroll=2)),
    ],
)
def test_mosaic_interpreted(shape, dtype, config):
    with on_mosaic(**dict.fromkeys(["max_pool3d", "max_pool_grad", "avg_pool3d"], config)):
        check(shape, dtype)


@pytest.mark.extended(but={"backend": "native"})
@pytest.mark.parametrize("backend", ["xla", "native", "pallas"], indirect=True)
def test_an_invalid_pattern_gives_nan(backend):
    taps, x, g = problem(*SHAPES[0])
    _, *results = all_kernels(dataclasses.replace(taps, status=np.int32([0, 5])), x, g)
    assert all(np.isnan(result).all() for result in jax.tree.leaves(results))

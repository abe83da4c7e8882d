"""The convolution kernels against NumPy, at the widths and sizes that change their paths."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional
from jsparse.primitives.convolution import conv, conv_weight_grad
from jsparse.primitives.convolution_neighbours import Taps
from tests.helpers import from_mask, lower_for_cuda, needs_native, needs_triton
from tests.kernels.matrices import assert_exact, corrupted, small_integers


def problem(rows, groups, group_in, group_out, dtype):
    """A table of 4 taps, one full and one dead, whose dead entries are any number out of range."""
    rng, n_inputs = np.random.default_rng(0), 50
    live = rng.random((4, rows)) < np.array([[0.1], [1], [0], [0.5]])
    dead = rng.choice([-1, n_inputs, -(2**31), 2**31 - 1], live.shape)
    sources = np.where(live, rng.integers(0, n_inputs, live.shape), dead).astype(np.int32)
    x, g = (
        small_integers(n_inputs, groups, group_in),
        small_integers(rows, groups, group_out, seed=1),
    )
    weight = small_integers(4, group_in, groups, group_out, seed=2)
    gathered = x[np.where(live, sources, 0)] * live[..., None, None]
    out = np.einsum("kngi,kigo->ngo", gathered, weight, optimize=True).reshape(rows, -1)
    gradient = np.einsum("kngi,ngo->kigo", gathered, g, optimize=True).reshape(4, group_in, -1)
    flat = x.reshape(n_inputs, -1), weight.reshape(gradient.shape), g.reshape(rows, -1)
    taps = Taps(sources, np.zeros((4, n_inputs), np.int32), None)
    return (taps, *(operand.astype(dtype) for operand in flat)), (out, gradient)


@jax.jit
def both_kernels(taps, x, weight, g):
    groups = x.shape[1] // weight.shape[1]
    return conv(taps, x, weight, groups=groups), conv_weight_grad(taps, x, g, groups=groups)


CHANNELS = [
    (1, 1, 1),
    (1, 3, 7),
    (1, 17, 16),
    (1, 9, 33),
    (1, 64, 64),
    (1, 5, 65),
    (3, 7, 20),
    (3, 1, 1),
    (21, 1, 1),
    (150, 1, 1),
    (1, 2, 150),
]


@needs_native
@pytest.mark.parametrize("dtype", [np.float32, np.float64, jnp.bfloat16])
def test_native(instruction_set, dtype):
    for shape in [*((77, *channels) for channels in CHANNELS), (9001, 1, 8, 24), (9001, 21, 1, 1)]:
        args, expected = problem(*shape, dtype)
        with jsparse.backend("native"):
            assert_exact(both_kernels(*args), expected, dtype)


@needs_triton
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((300, 1, 3, 5), np.float32), ((40, 2, 33, 70), jnp.bfloat16), ((40, 70, 1, 1), np.float16)],
)
def test_pallas_interpreted_and_lowered(access_log, shape, dtype):
    args, expected = problem(*shape, dtype)
    with jsparse.backend("pallas"):
        assert_exact(both_kernels(*args), expected, dtype)
    access_log.assert_clean()


@needs_triton
@pytest.mark.parametrize(
    ("channels", "dtype"), [((1, 64, 64), jnp.bfloat16), ((2, 3, 5), "f4"), ((9, 1, 1), "f4")]
)
def test_both_kernels_lower_to_triton(channels, dtype):
    text = lower_for_cuda(both_kernels, *problem(300, *channels, dtype)[0])
    assert 'name = "jsparse_convolve"' in text
    assert 'name = "jsparse_correlate"' in text


@pytest.mark.extended
@needs_native
@pytest.mark.parametrize("window", [(3, 1, 1, 1), ((2, 3, 4), (2, 3, 1), (0, 2, 5), (3, 1, 2))])
def test_a_large_native_table_is_xlas(window):
    mask = np.random.default_rng(0).random((2, 40, 30, 50)) < 0.1
    x = from_mask(mask, np.ones((mask.sum(), 1)), capacity=mask.sum() + 5000)
    build = jax.jit(lambda x: functional.neighbour_table(x, *window))
    with jsparse.backend("xla"):
        expected = jax.tree.leaves(build(x))
    with jsparse.backend("native"):
        for actual, wanted in zip(jax.tree.leaves(build(x)), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)
        wild = np.asarray(build(corrupted(x, 0))._taps.sources)
    assert wild.min() >= -1
    assert wild.max() < x.capacity

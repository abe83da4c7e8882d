"""The softmax kernels against SciPy, on long and short rows."""

import jax
import numpy as np
import pytest
import scipy.special

import jsparse
from jsparse.nn.functional import softmax
from tests.helpers import assert_close, lower_for_cuda, needs_native, needs_triton
from tests.kernels.matrices import corrupted, skewed


def value_and_pullback(x, g):
    out, pullback = jax.vjp(lambda v: softmax(x.with_values(v), 1).data, x.data)
    return out, *pullback(g)


def problem(shape, block, dtype):
    matrix, rng = skewed(*shape), np.random.default_rng(0)
    x, g = rng.normal(0, 9, (2, matrix.nnz + 3, *block)).astype(dtype)
    y, dx = np.zeros((2, *x.shape))
    for row in map(slice, matrix.indptr[:-1], matrix.indptr[1:]):
        if row.stop > row.start:
            y[row] = scipy.special.softmax(x[row].astype(float), axis=0)
            dx[row] = y[row] * (g[row] - (y[row] * g[row]).sum(0))
    pattern = jsparse.from_scipy(matrix.tocoo() if block else matrix, capacity=len(x))
    return (pattern.with_values(x), g), (y, dx)


@needs_native
@pytest.mark.parametrize(("block", "dtype", "tolerance"), [((), "f4", 1e-5), ((3,), "f8", 1e-13)])
def test_native(instruction_set, block, dtype, tolerance):
    args, expected = problem((900, 1000), block, dtype)
    with jsparse.backend("native"):
        actual = jax.jit(value_and_pullback)(*args)
        jax.block_until_ready(jax.jit(value_and_pullback)(corrupted(args[0], 0), args[1]))
    assert_close(actual, expected, tolerance)
    np.testing.assert_allclose(actual[0], expected[0], rtol=tolerance, atol=1e-37)


@pytest.mark.extended
@needs_triton
@pytest.mark.parametrize("block", [(), (5, 8)])
def test_pallas_interpreted_and_lowered(access_log, block):
    args, expected = problem((11, 150), block, "f4")
    with jsparse.backend("pallas"):
        assert_close(jax.jit(value_and_pullback)(*args), expected, 1e-5)
        access_log.assert_clean()
        jax.block_until_ready(jax.jit(value_and_pullback)(corrupted(args[0], 0), args[1]))
    assert access_log.out_of_bounds == 0


@needs_triton
def test_both_passes_lower_to_triton():
    text = lower_for_cuda(value_and_pullback, *problem((11, 150), (3,), "f4")[0])
    assert 'name = "jsparse_softmax"' in text
    assert 'name = "jsparse_softmax_grad"' in text

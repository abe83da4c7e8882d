"""The output sites of a window, by merging and by sorting, against a dense maximum filter."""

import jax
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional
from tests.helpers import needs_native


def reached(mask, size, stride, padding, dilation):
    padded = np.pad(mask, [(0, 0), *[(padding, padding)] * 3])
    span = (size - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, (span,) * 3, (1, 2, 3))
    taken = (slice(None), *[slice(None, None, stride)] * 3, *[slice(None, None, dilation)] * 3)
    return np.argwhere(windows[taken].any((4, 5, 6))).T


@pytest.mark.parametrize("backend", ["xla", pytest.param("native", marks=needs_native)])
@pytest.mark.parametrize("window", [(2, 2, 0, 1), (3, 2, 1, 1), (3, 4, 2, 2), (2, 3, 0, 1)])
def test_enough_sites_for_several_threads(backend, window):
    mask = np.random.default_rng(0).random((2, 61, 50, 43)) < 0.04
    x = jsparse.to_sparse_coo(mask[..., None] * 1.0, sparse_dim=4, capacity=12_000)
    (size, *options), expected = window, reached(mask, *window)
    options = dict(zip(("stride", "padding", "dilation"), options, strict=True))
    count, weight = expected.shape[1], np.ones((size, size, size, 1, 1))
    with jsparse.backend(backend):
        out = jax.jit(lambda x: functional.conv3d(x, weight, capacity=count + 9, **options))(x)
    assert out.nnz() == count
    np.testing.assert_array_equal(out.indices()[:, :count], expected)

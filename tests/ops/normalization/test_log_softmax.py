"""Log-softmax at the ends of the range of floats, and on a huge shape."""

import jax
import numpy as np
import pytest
import scipy.special

import jsparse
from jsparse.nn import functional
from tests.helpers import assert_close, build, entries_of

SCORES = np.float32([[-3000, 0, 200], [1e6, 1e6 + 1, 1e6 - 2], [-np.inf, 1, 2], [-np.inf] * 3])


@pytest.mark.parametrize(("sparse_dim", "axis"), [(2, 1), (2, 0), (1, 1)])
def test_scores_whose_softmax_underflows_or_is_masked(sparse_dim, axis, x32):
    mask = jsparse.to_sparse_coo(np.ones_like(SCORES), sparse_dim, capacity=13)

    @jax.jit
    def logs_and_slopes(scores, mask):
        def logs(scores):
            x = jsparse.mask_as(scores, mask)
            out = functional.log_softmax(x if axis else x.T, axis).to_dense()
            return out if axis else out.T

        out, pullback = jax.vjp(logs, scores)
        return out, pullback(np.ones_like(SCORES))[0]

    logs, slopes = logs_and_slopes(SCORES, mask)
    expected = scipy.special.log_softmax(np.float64(SCORES[:3]), axis=1)
    assert_close((logs[:3], slopes[:3]), (expected, 1 - 3 * np.exp(expected)), 1e-6)
    assert (logs[3] == -np.inf).all() and np.isfinite(slopes[3]).all()


@pytest.mark.parametrize("axis", [0, 1])
def test_a_huge_shape(axis):
    last = 10**9 - 1
    x = build({(0, 0): 1, (0, last): 1, (last, 0): 1}, (10**9, 10**9), capacity=4)
    logs = entries_of(jax.jit(functional.log_softmax, static_argnums=1)(x, axis))
    assert_close([*logs.values()], [-np.log(2), -np.log(2) * axis, -np.log(2) * (1 - axis)])

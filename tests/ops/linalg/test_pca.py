"""Principal components."""

import jax
import numpy as np
import pytest
import scipy.sparse

import jsparse
from tests.helpers import (
    assert_close,
)
from tests.ops.matmul.operands import random_sparse


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("shape", [(9, 5), (2, 4, 7)])
def test_pca_with_all_components_is_the_svd(layout, center, shape):
    x, dense, _ = random_sparse(shape, layout)
    dense = dense - center * dense.mean(-2, keepdims=True)
    u, s, v = jax.jit(lambda x: jsparse.pca_lowrank(x, center=center))(x)
    assert_close(s, np.linalg.svd(dense, compute_uv=False))
    assert_close((u * s[..., None, :]) @ v.mT, dense)
    assert_close(v.mT @ v, np.broadcast_to(np.eye(min(shape[-2:])), (*s.shape, s.shape[-1])))


def test_pca_finds_the_leading_components_and_their_gradient():
    x = jsparse.from_scipy(scipy.sparse.diags_array(0.5 ** np.arange(200.0)), capacity=210)

    def largest(x):
        return jsparse.pca_lowrank(x, 8, center=False, key=jax.random.key(1))[1][0]

    value, gradient = jax.jit(jsparse.value_and_grad(largest))(x)
    assert_close((value, gradient.data), (1.0, np.eye(210)[0]), 1e-8)
    with pytest.raises(ValueError, match=r"q must be from 0 to 200 .* got 201"):
        jsparse.pca_lowrank(x, 201)

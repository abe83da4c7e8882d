"""Conversions among dense, COO and CSR."""

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import (
    assert_close,
    build,
    on_cpu_backends,
)


def test_a_dense_block_is_kept_if_it_holds_a_nonzero_or_nan():
    x = jsparse.to_sparse_coo(np.array([[0, 0], [0, np.nan], [0, 0], [3, 0]]), 1)
    assert (x.indices().tolist(), x.shape) == ([[1, 3]], (4, 2))


def test_an_eager_gradient_still_has_exact_sizes():
    def loss(dense):
        x = jsparse.to_sparse_csr(dense)
        assert x.capacity == 2
        return x.values().sum()

    assert jax.grad(loss)(np.eye(2)).tolist() == [[1, 0], [0, 1]]


@on_cpu_backends
@pytest.mark.parametrize("shape", [(0, 4), (3, 0), (0, 2, 2), (2, 0, 2)])
def test_axes_of_size_zero(backend, shape):
    @jax.jit
    def results(dense):
        arrays = jsparse.to_sparse_coo(dense, capacity=2), jsparse.to_sparse_csr(dense, capacity=2)
        return [(x.T.to_dense().T, x @ np.ones((shape[-1], 2)), x.crows()) for x in arrays]

    crows = np.zeros(np.prod(shape[:-2], dtype=int) * (shape[-2] + 1))
    assert_close(
        results(np.zeros(shape)), [(np.zeros(shape), np.zeros((*shape[:-1], 2)), crows)] * 2
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jsparse.mask_as(np.ones((3, 2)), x), r"x has shape \(3, 2\).* mask .* \(2, 3\)"),
        (lambda x: jsparse.to_sparse_coo(np.ones(3), 2), "sparse_dim must be from 1 to 1, got 2"),
        (lambda x: x.to_sparse_coo(1), "sparse_dim must be from 2 to 2, got 1"),
        (lambda x: jsparse.to_sparse_csr(np.ones(3)), r"rank 2 or 3, got shape \(3,\)"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(build({(0, 1): 1}, (2, 3)))

"""A hybrid array times a dense matrix or vector, along its last axis."""

import numpy as np
import pytest

import jsparse
from tests.helpers import assert_canonical, assert_close, build, entries_of


@pytest.mark.parametrize("y_shape", [(4, 5), (4,)])
def test_several_dense_axes_and_mixed_dtypes(y_shape):
    rng = np.random.default_rng(0)
    dense, y = rng.integers(1, 9, (3, 2, 4)) * [[[1]], [[0]], [[1]]], rng.normal(size=y_shape)
    out = jsparse.to_sparse_coo(dense, 1, capacity=3) @ y
    assert (out.sparse_dim(), out.nnz()) == (1, 2)
    assert_close(out.to_dense(), dense @ y)


def test_an_infinite_weight_leaves_padding_at_zero():
    x, y = build({1: [1, 2]}, (10**9, 2), capacity=2), np.array([np.inf, 1])
    assert_canonical(x @ y)
    assert entries_of(x @ y) == {1: np.inf}
    assert jsparse.grad(lambda x: (x @ y).sum())(x).data.tolist() == [[np.inf, 1], [0, 0]]


def test_bad_shapes():
    x = build({1: [1, 2]}, (3, 2))
    with pytest.raises(ValueError, match=r"matmul: .*\(3, 2\).*\(3, 4\)"):
        x @ np.ones((3, 4))
    with pytest.raises(ValueError, match=r"matmul: x is hybrid.*\(5, 2, 4\).*map_values"):
        x @ np.ones((5, 2, 4))

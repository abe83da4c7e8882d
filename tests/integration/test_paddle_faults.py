"""Inputs on which Paddle 3.3.1 is wrong or crashes, with the right answers."""

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import assert_canonical, assert_close, build, entries_of, from_mask

BLOCKS = np.array([[[1.0, 2], [0, 0], [3, 4]], [[0, 0], [5, 6], [0, 0]]])
BATCHES = np.array([[[1.0, 0, 0, 2], [0, 3, 0, 0]], [[0, 0, 0, 0], [4, 5, 6, 0]]])


def gradient(function, cotangent, *args):
    loss = jsparse.grad(lambda args: (function(*args).to_dense() * np.asarray(cotangent)).sum())
    return [g.to_dense() for g in loss(args)]


def test_to_dense_sums_duplicates():
    assert jsparse.sparse_coo_tensor([[2, 0, 2]], [1, 2, 3]).to_dense().tolist() == [2, 0, 4]


def test_unsorted_and_transposed_coo_converts_and_adds():
    x = jsparse.sparse_coo_tensor([[1, 0, 0], [0, 1, 0]], [3.0, 2.0, 1.0])
    assert x.T.to_sparse_csr().to_dense().tolist() == [[1, 3], [2, 0]]
    assert (x + x.T).to_dense().tolist() == [[2, 5], [5, 0]]
    assert (x * x.T).to_dense().tolist() == [[1, 6], [6, 0]]


@pytest.mark.parametrize(
    "op",
    [
        lambda x: x.to_sparse_csr() if isinstance(x, jsparse.CooArray) else x,
        lambda x: x.transpose((1, 0, 2)),
        lambda x: x.transpose((-1, -3, -2)),
        lambda x: x.reshape(3, 4),
        lambda x: x[:, 1:, 1:],
        lambda x: x.sum((0, 2)),
    ],
    ids=["to_csr", "transpose", "negative_perm", "reshape", "slice", "several_axes"],
)
def test_hybrid_arrays_keep_their_blocks(op):
    out = op(jsparse.to_sparse_coo(BLOCKS, 2))
    assert_canonical(out)
    assert_close(out.to_dense(), op(BLOCKS))


def test_subtract_sends_gradients_by_coordinate():
    dx, dy = gradient(
        jsparse.subtract, [10, 20, 30], build({0: 1, 1: 2}, (3,)), build({1: 3}, (3,))
    )
    assert (dx.tolist(), dy.tolist()) == ([10, 20, 0], [0, -20, 0])


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide"])
def test_batched_csr_gradients_of_binary_ops(name):
    other, g = BATCHES * 2 + np.eye(2, 4), np.arange(16.0).reshape(2, 2, 4)
    actual = gradient(getattr(jsparse, name), g, *map(jsparse.to_sparse_csr, (BATCHES, other)))
    safe = np.where(other == 0, 1, other)
    dx, dy = jax.vjp(getattr(jax.numpy, name), BATCHES, safe)[1](g)
    assert_close(actual, [dx * (BATCHES != 0), dy * (other != 0)])


def test_row_sums_of_batched_csr_and_their_gradient():
    x = jsparse.to_sparse_csr(BATCHES)
    assert entries_of(x.sum(-1)) == {(0, 0): 3, (0, 1): 3, (1, 1): 15}
    assert x.sum(-1).crows().tolist() == [0, 2, 3]
    (dx,) = gradient(lambda x: x.sum(-1, keepdim=True), [[10], [20]], x[0])
    assert dx.tolist() == [[10, 0, 0, 10], [0, 20, 0, 0]]


def test_csr_used_twice_in_a_graph():
    x = jsparse.to_sparse_csr(BATCHES[0])
    (dx,) = gradient(lambda x: jsparse.sin(x) + jsparse.square(x), 1, x)
    assert_close(dx, (np.cos(BATCHES[0]) + 2 * BATCHES[0]) * (BATCHES[0] != 0))


def test_each_axis_is_range_checked():
    with pytest.raises(ValueError, match=r"indices\[1, 0\] is 7"):
        jsparse.sparse_coo_tensor([[0], [7]], [1.0], (3, 3))


def test_equal_counts_do_not_make_equal_patterns():
    x, y = (from_mask(mask, np.array([1.0, 2.0])) for mask in (np.eye(2) == 1, np.eye(2) == 0))
    assert jax.jit(jsparse.add)(x, y).to_dense().tolist() == [[1, 1], [2, 2]]

"""Indexing by arrays, masks and traced integers, against NumPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from tests.generic.problem import stored_positions
from tests.helpers import assert_canonical, assert_close, compilations, from_mask
from tests.ops.forms import SHAPE, example, on_each_form

FEW, PAIR, TABLE = np.array([2, 0, -1, 0]), np.array([1, -3]), np.array([[0, 2], [1, 1], [2, 0]])
KEYS = [
    np.s_[FEW],
    np.s_[:, FEW],
    np.s_[..., FEW],
    np.s_[FEW, FEW],
    np.s_[FEW, :, FEW],
    np.s_[:, FEW, FEW],
    np.s_[FEW, FEW, FEW],
    np.s_[FEW, 1:, ::-2],
    np.s_[1:, None, PAIR],
    np.s_[1, :, PAIR],
    np.s_[:, PAIR, ..., PAIR],
    np.s_[None, PAIR, None, 2],
    np.s_[TABLE],
    np.s_[..., TABLE],
    np.s_[TABLE, PAIR, 0],
    np.s_[:, *np.ix_(FEW, PAIR)],
    np.ix_(FEW, PAIR, PAIR),
    np.s_[np.array(3)],
    np.s_[:, np.array(-1)],
    np.s_[np.array(0), np.array(2), np.array(1)],
    np.s_[FEW[:0]],
    np.s_[:, :, FEW[:0]],
]
MASKS = [
    np.s_[[True, False, True, True]],
    np.s_[..., np.arange(6) % 2 == 0],
    np.s_[np.arange(12).reshape(4, 3) % 5 < 2],
    np.s_[np.arange(72).reshape(SHAPE) % 7 == 0],
    np.s_[[], 1:],
    np.s_[range(3), [0]],
]
MATRIX = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [0, 3, 4, 5]])


def assert_picked(out, dense, key):
    if isinstance(out, jsparse.SparseArray):
        assert_canonical(out)
        np.testing.assert_array_equal(stored_positions(out), dense[key] != 0)
        out = jsparse.to_dense(out)
    assert_close(out, dense[key])


def with_traced_arrays(x, key, arrays):
    arrays = iter(arrays)
    return x[tuple(next(arrays) if isinstance(item, np.ndarray) else item for item in key)]


def as_tuple(key):
    return key if isinstance(key, tuple) else (key,)


@pytest.mark.extended
@on_each_form
def test_known_keys(layout, sparse_dim):
    x, dense = example(layout, sparse_dim)
    for key in KEYS + MASKS:
        assert_picked(x[key], dense, key)


@pytest.mark.extended
@pytest.mark.parametrize(
    "backend", ["native", pytest.param("xla", marks=pytest.mark.exhaustive)], indirect=True
)
@on_each_form
def test_traced_keys(layout, sparse_dim, backend):
    x, dense = example(layout, sparse_dim)
    keys = list(map(as_tuple, KEYS))
    arrays = [[item for item in key if isinstance(item, np.ndarray)] for key in keys]
    outs = jax.jit(
        lambda x, each: [with_traced_arrays(x, *y) for y in zip(keys, each, strict=True)]
    )
    for out, key in zip(outs(x, arrays), keys, strict=True):
        assert_picked(out, dense, key)


def test_what_is_dense_and_what_keeps_its_layout(layout):
    x = from_mask(MATRIX != 0, MATRIX[MATRIX != 0], layout)
    for out in (x[[2, 0]], x[:, [1]], x[np.ix_([0, 2], [2, 1, 0])]):
        assert out.layout == layout
        assert out.capacity == out.nnz()
    assert x[[0, 1, 2], [2, 2, -1]].tolist() == [2, 0, 5]
    assert x.freeze()[[2, 0]].is_frozen


def test_gradients_add_up_over_repeated_picks(layout):
    x = from_mask(MATRIX != 0, MATRIX[MATRIX != 0], layout, 7)
    rows, cols = np.array([2, 2, 1, 0]), np.array([1, 1, 1, 2])

    def loss(x, rows, cols):
        return jnp.sum(x[rows, cols] ** 2) + x[rows][:, cols].sum() + x[rows[0]].sum()

    expected = jax.grad(loss)(MATRIX, rows, cols) * (MATRIX != 0)
    for gradient in (jsparse.grad(loss), jax.jit(jsparse.grad(loss))):
        assert_close(gradient(x, rows, cols).to_dense(), expected)


def test_vmap_over_indices_of_a_closed_over_array(layout):
    x = from_mask(MATRIX != 0, MATRIX[MATRIX != 0], layout).freeze()
    rows = jax.jit(jax.vmap(lambda i: x[i]))(np.array([2, -3]))
    assert rows.capacity == 3  # The longest row is known.
    assert_close(jax.vmap(jsparse.to_dense)(rows), MATRIX[[2, 0]])


@pytest.mark.parametrize("bad", [np.int32(3), np.int32(-4), np.int64(2**32), np.uint32(2**32 - 1)])
def test_a_traced_index_out_of_range_marks_the_result(layout, bad):
    x = from_mask(MATRIX[:, :3] != 0, np.ones(4), layout)
    hybrid = x.to_sparse_coo().with_values(np.ones((4, 3)))
    *outs, dense = jax.jit(lambda x, h, i: (x[i], x[:, i], h[..., i], x[i, i]))(
        x, hybrid, np.array([0, bad], bad.dtype)
    )
    assert np.isnan(dense).all()
    for out in outs:
        assert np.isnan(out.data).all()
        with pytest.raises(ValueError, match="an index into an array was out of range"):
            jsparse.check(out)


def test_traced_picks_that_repeat_beyond_the_capacity_overflow_loudly():
    x = jsparse.to_sparse_csr(np.eye(3, 5000) + (np.arange(3) == 0)[:, None])
    take = jax.jit(functools.partial(jsparse.take, axis=0), static_argnames="capacity")
    with pytest.raises(jsparse.CapacityError, match="capacity=10000 or more"):
        jsparse.check(take(x, np.zeros(2, int)))
    assert take(x, np.zeros(2, int), capacity=10_000).nnz() == 10_000


def test_known_picks_compile_nothing(layout):
    x = from_mask(MATRIX != 0, MATRIX[MATRIX != 0], layout, 11)
    with compilations() as compiled:
        x[[2, 0]], x[:, [3, 3, 1]], x[[0], [2]], x.find([[0], [2]]), x[[0, 2], 1:]
    assert not compiled


@on_each_form
def test_find(layout, sparse_dim):
    x, dense = example(layout, sparse_dim)
    stored = (dense != 0).reshape(*SHAPE[:sparse_dim], -1)[..., 0]
    expected = np.pad(np.where(stored, stored.cumsum().reshape(stored.shape), 0), 1) - 1
    around = np.indices(expected.shape) - 1
    for found in (x.find(around), jax.jit(jsparse.SparseArray.find)(x, around)):
        assert found.dtype == np.int32
        np.testing.assert_array_equal(found, expected)
    assert x.find([2**32] * sparse_dim) == -1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x[[0, 3]], IndexError, "holds 3, which is out of range for axis 0 of size 3"),
        (lambda x: x.take([-5], 1), IndexError, "take: indices holds -5, .* axis 1 of size 4"),
        (lambda x: x.take([0], 2), ValueError, "take: axis has 2"),
        (lambda x: x.take([True], 0), TypeError, "take: indices must hold integers"),
        (lambda x: x[[0.0]], TypeError, "must hold integers, got float64"),
        (
            lambda x: x[:, [True]],
            IndexError,
            r"axis 1 has shape \(1,\), but must have shape \(4,\)",
        ),
        (lambda x: x[[0, 1], [0, 1, 2]], IndexError, r"cannot be paired.* x\[rows\]\[:, cols\]"),
        (lambda x: x[x > 1], TypeError, r"jsparse.select\(x, keep\)"),
        (lambda x: jax.jit(lambda m: x[m])(np.ones(3, bool)), TypeError, "flatnonzero"),
        (lambda x: x.find([[0, 1]]), ValueError, r"find: .* shape \(2, ...\).* \(1, 2\)"),
        (lambda x: jsparse.take(x, [2], 0, capacity=2), jsparse.CapacityError, "take: 3 entries"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(jsparse.to_sparse_csr(MATRIX))

"""Reshaping, slicing, indexing and sums."""

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import assert_canonical, assert_close, build, entries_of, from_mask

SHAPE = (4, 3, 6)


def example(layout, sparse_dim):
    rng = np.random.default_rng(0)
    mask = rng.random(SHAPE[:sparse_dim]) < 0.6
    x = from_mask(mask, rng.random((mask.sum(), *SHAPE[sparse_dim:])), layout, mask.sum() + 2)
    return x, np.asarray(x.to_dense())


on_each_form = pytest.mark.parametrize(
    ("layout", "sparse_dim"), [("csr", 3), ("coo", 3), ("coo", 2), ("coo", 1)]
)


def assert_all_match(outs, expected):
    for out, wanted in zip(outs, expected, strict=True):
        if isinstance(out, jsparse.SparseArray):
            assert_canonical(out)
            out = jsparse.to_scipy(out).toarray()
        assert_close(out, wanted)


@on_each_form
def test_reshape_matches_numpy(layout, sparse_dim):
    x, dense = example(layout, sparse_dim)
    shapes = [(12, 6), (4, 18), (2, 6, 6), (8, 9), (3, 4, 6), (9, 4, 2), (1, 72), (72, 1)]
    shapes += [(72,), (4, 3, 2, 3), (1, 4, 1, 18, 1)] if layout == "coo" else []
    outs = jax.jit(lambda x: [x.reshape(shape) for shape in shapes])(x)
    assert_all_match(outs, [dense.reshape(shape) for shape in shapes])


def test_reshape_keeps_dense_axes_dense_where_it_can():
    x, _ = example("coo", 2)
    assert [x.reshape(s).dense_dim() for s in [(12, 6), (12, 2, 3), (24, 3), (8, 9)]] == [
        1,
        2,
        1,
        0,
    ]


def test_reshape_past_int32(layout, x32):
    x = build({(69999, 69998): 7}, (70000, 70000), layout)
    assert entries_of(x.reshape(35000, 140000)) == {(34999, 139998): 7}
    assert entries_of(jax.jit(lambda x: x.reshape(-1, 49))(x.to_sparse_coo())) == {
        divmod(70000**2 - 2, 49): 7
    }


@on_each_form
def test_indexing_matches_numpy(layout, sparse_dim):
    x, dense = example(layout, sparse_dim)
    s = np.s_
    keys = [s[1:3], s[:, -2:, 1:99], s[::2, :, 1::3], s[::-1, ..., 4:0:-2], s[3:1], s[2], s[:, -1]]
    keys += [s[..., 0], s[0, 1, 2], s[0, 1], s[None, 1, :, None], s[...], s[:, 0:0]]
    assert_all_match(jax.jit(lambda x: [x[key] for key in keys])(x), [dense[key] for key in keys])


@on_each_form
@pytest.mark.parametrize("keepdim", [False, True])
def test_sums_match_numpy(layout, sparse_dim, keepdim):
    x, dense = example(layout, sparse_dim)
    choices = [None, 0, 1, -1, (0, 1), (2, 0), (1, 2), ()]
    outs = jax.jit(lambda x: [x.sum(axis, keepdim=keepdim) for axis in choices])(x)
    assert_all_match(outs, [dense.sum(axis, keepdims=keepdim) for axis in choices])
    assert isinstance(outs[0], jsparse.SparseArray if keepdim else jax.Array)


def test_sum_dtypes():
    assert jsparse.sum(build({0: 2**31 - 1, 1: 1}, (2,), dtype="int32")).item() == 2**31
    assert jsparse.sum(build({0: 1, 1: 1}, (2,), dtype=bool)).item() == 2
    assert jsparse.sum(build({0: 0.5}, (2,)), dtype="float16").dtype == "float16"
    ones = jsparse.to_sparse_csr(np.ones((2, 4096), jax.numpy.bfloat16))
    assert (jsparse.sum(ones).item(), ones.sum(1).values().tolist()) == (8192, [4096, 4096])


def test_is_same_shape():
    x = build({}, (2, 3))
    assert jsparse.is_same_shape(x, x.to_sparse_csr()) is True
    assert jsparse.is_same_shape(np.ones((2, 3)), x) is True
    assert jsparse.is_same_shape(x, x.T) is False


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda x: x.reshape(4, 2),
            ValueError,
            r"has 6 positions, so it cannot take shape \[4, 2\]",
        ),
        (lambda x: x.reshape(4, -1), ValueError, r"cannot take shape \[4, -1\]"),
        (lambda x: x.reshape(-1, -1), ValueError, "-1 once to infer it"),
        (lambda x: x.reshape(2, 3, 0), ValueError, r"0 keeps the old size.* no axis 2"),
        (lambda x: x.reshape(6), ValueError, r"CSR has rank 2 or 3.*to_sparse_coo"),
        (lambda x: x.sum(2), ValueError, "sum: axis has 2.* takes axes from -2 to 1"),
        (lambda x: x.sum((0, 0)), ValueError, "each axis once at most"),
        (lambda x: jsparse.sum(x, 0, capacity=1), jsparse.CapacityError, "Pass capacity=2"),
        (lambda x: jsparse.slice(x, [0], [0, 1], [1]), ValueError, "lengths 1, 2 and 1"),
        (
            lambda x: jsparse.slice(x, [1], [1], [3], capacity=1),
            jsparse.CapacityError,
            "capacity=2",
        ),
        (lambda x: jax.jit(lambda i: x[i:])(1), TypeError, "cannot be traced"),
        (lambda x: x[2], IndexError, "index 2 is out of range for axis 0 of size 2"),
        (lambda x: x[0, 0, 0], IndexError, "takes 2 indices"),
        (lambda x: x[np.array([0, 1])], TypeError, "but no arrays"),
        (lambda x: x[0.5], TypeError, "must be an integer, got 0.5"),
    ],
)
def test_bad_arguments_say_what_to_pass(call, error, message):
    with pytest.raises(error, match=message):
        call(build({(0, 1): 1, (1, 2): 2}, (2, 3), "csr"))

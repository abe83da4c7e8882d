"""Sums and means over axes."""

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import build, entries_of
from tests.ops.forms import assert_all_match, example, on_each_form


@pytest.mark.extended
@on_each_form
@pytest.mark.parametrize("keepdim", [False, True])
def test_sums_match_numpy(layout, sparse_dim, keepdim):
    x, dense = example(layout, sparse_dim)
    choices = [None, 0, 1, -1, (0, 1), (2, 0), (1, 2), ()]
    outs = jax.jit(lambda x: [x.sum(axis, keepdim=keepdim) for axis in choices])(x)
    assert_all_match(outs, [dense.sum(axis, keepdims=keepdim) for axis in choices])
    assert isinstance(outs[0], jsparse.SparseArray if keepdim else jax.Array)


def test_keepdims_is_another_name_for_keepdim():
    assert jsparse.sum(build({(0, 1): 1}, (2, 3), "csr"), 1, keepdims=True).shape == (2, 1)


@pytest.mark.parametrize("shape", [(0, 2, 3), (2, 0, 3), (2, 3, 0)])
def test_sums_of_an_array_with_an_empty_axis(shape):
    x = build({}, shape, "csr", capacity=2)
    outs = jax.jit(lambda x: [x.sum(axis) for axis in (2, (1, 2))])(x)
    assert [(out.shape, out.nnz()) for out in outs] == [(shape[:2], 0), (shape[:1], 0)]


@pytest.mark.extended(but={"layout": "coo", "sparse_dim": 2})
@on_each_form
def test_means_match_numpy(layout, sparse_dim):
    x, dense = example(layout, sparse_dim)
    choices = [None, 0, -1, (2, 0), (0, 1), ()]

    @jax.jit
    def means(x):
        return [jsparse.mean(x, a, explicit=e, keepdims=e) for a in choices for e in (False, True)]

    expected = []
    for axis in choices:
        terms = np.maximum((dense != 0).sum(axis, keepdims=True), 1)
        expected += [dense.mean(axis), dense.sum(axis, keepdims=True) / terms]
    assert_all_match(means(x), expected)


def test_means_do_not_overflow_where_sums_would(x32):
    assert jsparse.mean(build({0: 2**30, 1: 2**30}, (2,), dtype="int32")).item() == 2**30
    halves = jsparse.mean(build({0: 6e4, 1: 6e4}, (4,), dtype="float16"))
    assert (halves.dtype, halves.item()) == ("float16", 3e4)
    assert jsparse.mean(build({0: 1}, (4,), dtype=bool)).item() == 0.25
    huge = build({(0, 0): 1e9, (0, 5): 3e9, (7, 7): 4e9}, (10**9, 10**9))
    assert jsparse.mean(huge).item() == pytest.approx(8e-9, rel=1e-6)
    assert entries_of(jsparse.mean(huge, 1)) == pytest.approx({0: 4, 7: 4}, rel=1e-6)


def test_sum_dtypes():
    assert jsparse.sum(build({0: 2**31 - 1, 1: 1}, (2,), dtype="int32")).item() == 2**31
    assert jsparse.sum(build({0: 1, 1: 1}, (2,), dtype=bool)).item() == 2
    assert jsparse.sum(build({0: 0.5}, (2,)), dtype="float16").dtype == "float16"
    ones = jsparse.to_sparse_csr(np.ones((2, 4096), jax.numpy.bfloat16))
    assert (jsparse.sum(ones).item(), ones.sum(1).values().tolist()) == (8192, [4096, 4096])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.sum(2), ValueError, "sum: axis has 2.* takes axes from -2 to 1"),
        (lambda x: x.sum((0, 0)), ValueError, "each axis once at most"),
        (lambda x: jsparse.sum(x, 0, capacity=1), jsparse.CapacityError, "Pass capacity=2"),
        (lambda x: jsparse.mean(x[:0], 0), ValueError, r"mean: axis 0 of x \(0, 3\) has length 0"),
        (lambda x: jsparse.mean(x, dtype=int), TypeError, "mean: dtype=int64 cannot hold the mean"),
        (lambda x: jsparse.mean(x * 1j, dtype=float), TypeError, "the mean of complex128"),
    ],
)
def test_bad_arguments_say_what_to_pass(call, error, message):
    with pytest.raises(error, match=message):
        call(build({(0, 1): 1, (1, 2): 2}, (2, 3), "csr"))

"""Sums over axes."""

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import build
from tests.ops.forms import assert_all_match, example, on_each_form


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


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.sum(2), ValueError, "sum: axis has 2.* takes axes from -2 to 1"),
        (lambda x: x.sum((0, 0)), ValueError, "each axis once at most"),
        (lambda x: jsparse.sum(x, 0, capacity=1), jsparse.CapacityError, "Pass capacity=2"),
    ],
)
def test_bad_arguments_say_what_to_pass(call, error, message):
    with pytest.raises(error, match=message):
        call(build({(0, 1): 1, (1, 2): 2}, (2, 3), "csr"))

"""Reshaping, and comparing shapes."""

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import build, entries_of
from tests.ops.forms import assert_all_match, example, on_each_form


@pytest.mark.extended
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
    ],
)
def test_bad_arguments_say_what_to_pass(call, error, message):
    with pytest.raises(error, match=message):
        call(build({(0, 1): 1, (1, 2): 2}, (2, 3), "csr"))

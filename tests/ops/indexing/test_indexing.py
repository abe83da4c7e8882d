"""Slicing and indexing."""

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import build
from tests.ops.forms import assert_all_match, example, on_each_form


@pytest.mark.extended(but={"sparse_dim": 3})
@on_each_form
def test_indexing_matches_numpy(layout, sparse_dim):
    x, dense = example(layout, sparse_dim)
    s = np.s_
    keys = [s[1:3], s[:, -2:, 1:99], s[::2, :, 1::3], s[::-1, ..., 4:0:-2], s[3:1], s[2], s[:, -1]]
    keys += [s[..., 0], s[0, 1, 2], s[0, 1], s[None, 1, :, None], s[...], s[:, 0:0]]
    assert_all_match(jax.jit(lambda x: [x[key] for key in keys])(x), [dense[key] for key in keys])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: jsparse.slice(x, [0], [0, 1], [1]), ValueError, "lengths 1, 2 and 1"),
        (
            lambda x: jsparse.slice(x, [1], [1], [3], capacity=1),
            jsparse.CapacityError,
            "capacity=2",
        ),
        (lambda x: jax.jit(lambda i: x[i:])(1), TypeError, r"cannot be traced.* start \+ jnp"),
        (lambda x: jax.jit(lambda i: x[[0], i:])(1), TypeError, "axis 1 .* cannot be traced"),
        (lambda x: x[:, ::0], ValueError, "^indexing: the slice for axis 1 has a step of 0"),
        (lambda x: x[2], IndexError, "^indexing: index 2 is out of range for axis 0 of size 2"),
        (lambda x: x[0, 0, 0], IndexError, "^indexing: .* takes 2 indices"),
        (lambda x: x[0.5], TypeError, "must be an integer, got 0.5"),
    ],
)
def test_bad_arguments_say_what_to_pass(call, error, message):
    with pytest.raises(error, match=message):
        call(build({(0, 1): 1, (1, 2): 2}, (2, 3), "csr"))

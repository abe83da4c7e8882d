"""The larger or smaller of two arrays."""

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import build, entries_of

P, Q = {(0, 0): -1, (0, 1): 2, (1, 0): 3}, {(0, 1): 4, (1, 0): 3, (1, 1): 5}


def test_a_position_that_one_operand_lacks_counts_as_zero(layout):
    x, y = build(P, (2, 2), layout, "int32"), build(Q, (2, 2), dtype="int8")
    larger, smaller = jax.jit(lambda x, y: (jsparse.maximum(x, y), jsparse.minimum(x, y)))(x, y)
    assert entries_of(larger) == {(0, 0): 0, (0, 1): 4, (1, 0): 3, (1, 1): 5}
    assert entries_of(smaller) == {(0, 0): -1, (0, 1): 2, (1, 0): 3, (1, 1): 0}
    assert (larger.layout, larger.dtype) == (layout, "int32")


def test_booleans_stay_booleans_and_nan_wins():
    x, y = build(P, (2, 2), dtype=bool), build(Q, (2, 2), dtype=bool)
    both = jsparse.minimum(x, y)
    assert (both.dtype, both.data.tolist()) == (bool, [False, True, True, False])
    with_nan = jsparse.maximum(build({0: np.nan}, (2,)), build({1: np.nan}, (2,)))
    assert np.isnan(with_nan.data).tolist() == [True, True]


def test_equal_values_share_the_gradient():
    total = jsparse.grad(lambda x, y: jsparse.maximum(x, y).sum(), (0, 1))
    dx, dy = jax.jit(total)(build(P, (2, 2)), build(Q, (2, 2)))
    assert (dx.data.tolist(), dy.data.tolist()) == ([0, 0, 0.5], [1, 0.5, 1])


def test_scalars_and_dense_arrays_on_either_side():
    x = build(P, (2, 2), dtype="int32")
    assert entries_of(jsparse.minimum(2.5, x)) == {(0, 0): -1, (0, 1): 2, (1, 0): 2.5}
    assert entries_of(jsparse.maximum(x, np.int32(0))) == {(0, 0): 0, (0, 1): 2, (1, 0): 3}
    assert jsparse.maximum(np.ones((1, 2, 2)), x).tolist() == [[[1, 2], [3, 1]]]


def test_a_huge_array(x32):
    x = build({(0, 5): 2, (5, 0): 1, (10**9 - 1, 7): -3}, (10**9, 10**9))
    symmetric = jax.jit(lambda x: jsparse.maximum(x, x.T))(x)
    assert entries_of(symmetric) == {(0, 5): 2, (5, 0): 2, (7, 10**9 - 1): 0, (10**9 - 1, 7): 0}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: jsparse.maximum(x, 1), ValueError, r"maximum: y is 1, .*to_dense.*map_values"),
        (lambda x: jsparse.minimum(-1, x), ValueError, r"minimum: x is -1, .*jnp.minimum"),
        (lambda x: jsparse.minimum(x, np.nan), ValueError, "minimum: y is nan"),
        (lambda x: jax.jit(jsparse.maximum)(x, 0), ValueError, "maximum: y is traced"),
        (lambda x: jsparse.maximum(x, np.ones(2)), ValueError, r"y has shape \(2,\).*to_dense"),
        (lambda x: jsparse.maximum(x, x[:1]), ValueError, "only in multiply and divide"),
        (lambda x: jsparse.minimum(x, x * 1j), TypeError, "minimum: x and y must be real"),
        (lambda x: jsparse.maximum(x, x.T, capacity=2), jsparse.CapacityError, "capacity=3"),
    ],
)
def test_bad_operands_say_what_to_type(call, error, message):
    with pytest.raises(error, match=message):
        call(build(P, (2, 2)))

"""Comparisons with a scalar, and the operators that join their results."""

import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from tests.helpers import assert_canonical, build, entries_of

VALUES = np.array([-1, 0, 2, np.nan, np.inf])
RELATIONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def vector(values, dtype=float):
    return build(dict(enumerate(values)), (9,), dtype=dtype, capacity=len(values) + 1)


@pytest.mark.parametrize("relation", RELATIONS)
def test_stored_values_compare_as_in_numpy_from_either_side(relation):
    x = vector(VALUES)
    for scalar in (0, 2.0, np.float32(2), np.array(0), jnp.float64(2)):
        for out, expected in (
            (relation(x, scalar), relation(VALUES, float(scalar))),
            (relation(scalar, x), relation(float(scalar), VALUES)),
        ):
            assert out.pattern is x.pattern
            assert out.data.tolist() == [*expected.tolist(), False]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "complex64"])
def test_a_stored_number_equals_the_literal_that_it_came_from(dtype):
    assert entries_of(vector([0.1, 0.2], dtype) == 0.1) == {0: True, 1: False}


def test_integers_are_not_rounded_and_scalars_not_truncated():
    assert entries_of(vector([2**30, 2**30 + 1], "int32") > 2**30) == {0: False, 1: True}
    assert entries_of(vector([0, 1], "int32") >= 0.5) == {0: False, 1: True}
    with pytest.raises(ValueError, match="less: scalar holds 300, which int8 cannot"):
        jsparse.less(vector([1], "int8"), 300)


def test_results_join_under_jit_with_a_traced_bound():
    def joined(x, top):
        return (
            (x > -1) & (x < top),
            (x < 0) | (x > top),
            ~(x > 0),
            np.eye(9, dtype=bool)[0] & (x < top),
        )

    results = jax.jit(joined)(vector([-1, 0, 2, 5]), 3.0)
    expected = [[0, 1, 1, 0], [1, 0, 0, 1], [1, 1, 0, 0], [1, 0, 0, 0]]
    for out, flags in zip(results, expected, strict=True):
        assert_canonical(out)
        assert (out.dtype, entries_of(out)) == (bool, dict(enumerate(flags)))


def test_booleans_on_different_patterns():
    x, y = build({0: 1, 1: 1}, (3,)) > 0, build({1: 1, 2: 1}, (3,)) > 0
    assert (entries_of(x & y), entries_of(x | y)) == ({1: True}, dict.fromkeys(range(3), True))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x > 1j, "greater: the scalar must be real"),
        (lambda x: x * 1j <= 1, "less_equal: x must be real"),
        (lambda x: x != x * 2, r"got shape \(9,\).* \(x - y\) != 0"),
        (lambda x: np.ones(9) == x, r"\(x - y\) == 0"),
        (lambda x: 0 < x < 1, r"write \(x > 0\) & \(x < 1\)"),
        (lambda x: x & (x > 0), "& takes boolean arrays, such as x > 0, got float64"),
    ],
)
def test_bad_operands(call, message):
    with pytest.raises(TypeError, match=message):
        call(vector([1]))


def test_arrays_still_serve_in_containers():
    x = vector([1])
    assert x in [None, "x", x] and x in {x} and not operator.ne(x, x) and x != "x"

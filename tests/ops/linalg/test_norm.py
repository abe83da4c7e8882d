"""Norms against NumPy's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose

import jsparse
from jsparse.linalg import norm
from tests.ops.linalg.systems import sparse

MATRIX = np.array([[1, -2, 3, 0.5], [0, 0, 0, 0], [-4, 0, 0, 2]])
MATRIX_ORDERS = [None, "fro", 1, -1, inf, -inf]
VECTOR_ORDERS = [None, 0, 1, 2, 3, 0.5, -1, -2, inf, -inf]


@pytest.mark.filterwarnings("ignore:divide by zero")  # As NumPy does for a negative order.
@pytest.mark.parametrize(
    ("dense", "layout", "axis"),
    [
        (MATRIX, "csr", None),
        (MATRIX, "csr", 1),
        pytest.param(MATRIX[::2] * (1 + 2j), "coo", (1, 0), marks=pytest.mark.extended),
        pytest.param(MATRIX[::2] * (1 + 2j), "coo", 0, marks=pytest.mark.extended),
        pytest.param(MATRIX[0].astype(int), "coo", None, marks=pytest.mark.extended),
        pytest.param(np.stack([MATRIX, MATRIX[::-1]]), "csr", (2, 0), marks=pytest.mark.extended),
    ],
)
def test_every_order(dense, layout, axis):
    is_matrix = isinstance(axis, tuple) or (axis is None and dense.ndim == 2)
    orders = MATRIX_ORDERS if is_matrix else VECTOR_ORDERS
    norms = jax.jit(lambda x: [norm(x, ord, axis, keepdims=True) for ord in orders])
    for ord, actual in zip(orders, norms(sparse(dense, layout, 20)), strict=True):
        expected = np.linalg.norm(dense, ord, axis, keepdims=True)
        assert_allclose(actual, expected, rtol=1e-13, strict=True, err_msg=f"{ord=}")


def test_the_gradient_of_a_zero_norm_is_zero():
    x = sparse(MATRIX, capacity=9)
    gradient = jax.jit(jax.grad(lambda v: norm(x.with_values(v)) + norm(x.with_values(v), 3, 1)[0]))
    assert gradient(np.zeros(9)).tolist() == [0] * 9


def test_squares_of_half_precision_and_of_integers_do_not_overflow():
    for dtype, scale in ((jnp.float16, 1000), (jnp.int8, 30)):
        assert norm(sparse(jnp.array([3, -4], dtype) * scale, "coo")) == 5 * scale


def test_a_huge_array(x32):
    sites = [[5, 5, 10**9 - 1], [7, 10**8, 7]]
    x = jsparse.sparse_coo_tensor(sites, [2.0, -3.0, 6.0], (10**9, 10**9))
    norms = jax.jit(lambda x: [norm(x, ord) for ord in MATRIX_ORDERS]).lower(x).compile()
    assert norms.memory_analysis().temp_size_in_bytes < 10**5
    assert norms(x) == [7, 7, 8, 0, 6, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ord": 2}, "ord must be .* for a matrix, got 2. pca_lowrank"),
        ({"ord": "nuc"}, "ord must be .* for a matrix, got 'nuc'"),
        ({"ord": "fro", "axis": 0}, "ord must be a number for a vector norm, got 'fro'"),
        ({"axis": 2}, "axis has 2, but an array of rank 2"),
        ({"axis": ()}, r"axis must name one or two axes of shape \(3, 4\)"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=f"^norm: {message}"):
        norm(sparse(MATRIX), **arguments)


def test_an_empty_axis_has_the_largest_size_zero_and_no_least():
    x = jsparse.zeros((0, 3))
    assert norm(x, inf) == norm(x.T, 1) == 0
    assert norm(x, inf, axis=0).tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match=r"^norm: a negative ord .* length 0"):
        norm(x, -inf)


def test_a_traced_order_is_refused():
    with pytest.raises(TypeError, match=r"^norm: ord cannot be traced"):
        jax.jit(norm)(sparse(MATRIX), 1)

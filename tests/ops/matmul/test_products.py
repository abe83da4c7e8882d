"""Products with a dense side: broadcasting, dtypes, memory and errors."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jsparse
from tests.helpers import (
    SHARED_DATA,
    assert_close,
    build,
    equations,
    from_mask,
    needs_data,
    on_cpu_backends,
    temporary_bytes,
)
from tests.ops.matmul.operands import random_sparse, waves


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((4,), (4,)),
        ((4,), (4, 3)),
        ((4,), (2, 4, 3)),
        ((3, 4), (4,)),
        ((2, 3, 4), (4,)),
        ((3, 4), (2, 5, 4, 3)),
        ((1, 3, 4), (2, 4, 5)),
        ((2, 3, 4), (1, 4, 5)),
        ((2, 3, 4), (3, 2, 4, 5)),
        ((2, 1, 3, 2, 4), (3, 3, 4, 2)),
        ((3, 4), (4, 0)),
        ((0, 3, 4), (4, 2)),
    ],
)
def test_shapes_broadcast_as_in_numpy(left, right):
    for shape, is_left in ((left, True), (right, False)):
        other = waves(*(right if is_left else left))
        x, dense, mask = random_sparse(shape, "csr" if len(shape) == 3 else "coo")

        def loss(x, other, is_left=is_left):
            out = x @ other if is_left else other @ x
            return jnp.sum(out * waves(*out.shape)), out

        both = jax.jit(jsparse.grad(loss, (0, 1), has_aux=True))
        ((dx, d_other), out), ((expected_dx, expected_other), expected) = (
            both(x, other),
            both(dense, other),
        )
        assert_close((out, dx.to_dense(), d_other), (expected, expected_dx * mask, expected_other))


@pytest.mark.parametrize(("x", "y"), [((2, 3, 2, 5), (3, 5, 4)), ((2, 5), (2, 1, 5, 4))])
def test_masked_matmul_broadcasts_to_the_mask(x, y):
    mask, _, stored = random_sparse((2, 3, 2, 4))
    out = jax.jit(jsparse.masked_matmul)(waves(*x), waves(*y), mask)
    assert_close(out.to_dense(), (waves(*x) @ waves(*y)) * stored)


@pytest.mark.parametrize(
    ("sparse", "dense", "result"),
    [
        ("int32", "int32", "int32"),
        ("bool", "float32", "float32"),
        ("bfloat16", "float32", "float32"),
        ("float32", "complex64", "complex64"),
        ("bool", "bool", "bool"),
    ],
)
def test_promotion(sparse, dense, result):
    x, y = build({(0, 0): 1, (0, 1): 1}, (2, 2), dtype=sparse), np.ones((2, 1), dense)
    out = x @ y
    assert (out.dtype, out.tolist()) == (result, [[True if result == "bool" else 2], [0]])


def test_complex_gradients_follow_jax(layout):
    x, dense, mask = random_sparse((3, 4), layout)

    def loss(x, y):
        return jnp.abs(x @ y).sum()

    y = waves(4, 2) + 1j * waves(2, 4).T
    dx, dy = jsparse.grad(loss, (0, 1))(x * (1 + 2j), y)
    expected_dx, expected_dy = jax.grad(loss, (0, 1))(dense * (1 + 2j), y)
    assert_close((dx.to_dense(), dy), (expected_dx * mask, expected_dy))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_half_precision_accumulates_in_float32(backend, dtype):
    row = from_mask(np.ones((1, 4096), bool), np.ones(4096, dtype), "csr")
    ones = np.ones((4096, 2), dtype)

    @jax.jit
    def sums(row):
        sampled = jsparse.masked_matmul(ones.T, ones, build({(0, 0): 1}, (2, 2))).data[0]
        return (row @ ones)[0, 0], (row @ ones[:, 0])[0], (ones.T @ row.T)[0, 0], sampled

    assert [(total.dtype, total) for total in sums(row)] == [(dtype, 4096)] * 4


def test_non_finite_values_spread_by_stored_entries_alone(backend, layout):
    x = build({(0, 0): 1, (1, 1): 0, (2, 2): np.inf}, (4, 4), layout, capacity=6)
    dense = np.array([[1.0], [np.inf], [1.0], [np.nan]])
    np.testing.assert_array_equal(x @ dense, [[1], [np.nan], [np.inf], [0]])
    np.testing.assert_array_equal(dense.T @ x, [[1, np.nan, np.inf, 0]])
    assert jsparse.masked_matmul(dense, dense.T, x).data.tolist() == [1, np.inf, 1, 0, 0, 0]


@on_cpu_backends
def test_no_temporary_of_entries_by_width(backend, layout):
    def loss(x, dense):
        return jnp.sum((x @ dense) ** 2)

    x = jax.eval_shape(
        lambda x: x.with_capacity(10**6), build({(0, 0): 1}, (10**4,) * 2, layout, "f4")
    )
    dense = jax.ShapeDtypeStruct((10**4, 128), "f4")
    assert temporary_bytes(jsparse.matmul, x, dense) < 32e6
    assert temporary_bytes(jsparse.grad(loss, (0, 1)), x, dense) < 64e6


@on_cpu_backends
def test_the_backward_pass_is_never_dense(backend, layout):
    n = 200_000
    x = build({(0, 1): 2, (5, 1): 3, (n - 1, 7): 4}, (n, n), layout)
    dense = np.stack([np.arange(n), np.ones(n)], 1)
    gradient = jsparse.grad(lambda x, dense: (x @ dense).sum())
    assert jax.jit(gradient)(x, dense).values().tolist() == [2, 2, 8]
    jaxpr = jax.make_jaxpr(gradient)(x, dense)
    assert max(v.aval.size for equation in equations(jaxpr) for v in equation.outvars) <= 2 * n
    assert temporary_bytes(gradient, x, dense) < 100 * n


@needs_data
@on_cpu_backends
@pytest.mark.parametrize("name", ["rajat01", "bayer10", "dlmc_resnet50_conv"])
def test_real_matrices_match_scipy(backend, name):
    matrix = scipy.sparse.load_npz(SHARED_DATA / f"matrices/{name}.npz").astype(float)
    x, dense, g = jsparse.from_scipy(matrix), waves(matrix.shape[1], 19), waves(matrix.shape[0], 19)
    out, pullback = jax.vjp(jsparse.matmul, x.freeze(), dense)
    dx, d_dense = pullback(g)
    rows, cols = matrix.tocoo().coords
    expected = matrix @ dense, (g[rows] * dense[cols]).sum(1), matrix.T @ g
    assert_close((out, dx.data, d_dense), expected, 1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x @ np.ones((4, 2)), r"matmul: x \(2, 3\) has 3 columns, but y \(4, 2\) has 4"),
        (lambda x: np.ones(3) @ x, r"matmul: x \(3,\) has 3 columns, but y \(2, 3\) has 2 rows"),
        (lambda x: jsparse.mv(x, np.ones(2)), r"mv: .* 3 columns, but vec \(2,\) has 2"),
        (lambda x: jsparse.mv(x, np.ones((3, 1))), r"mv: .* vec rank 1, got .* \(3, 1\)"),
        (
            lambda x: random_sparse((2, 2, 3))[0] @ np.ones((3, 3, 1)),
            r"batch axes of x \(2, 2, 3\)",
        ),
        (lambda x: jsparse.addmm(np.ones((3, 1)), x, np.ones((3, 1))), r"addmm: input \(3, 1\)"),
        (
            lambda x: jsparse.masked_matmul(np.ones((2, 5)), np.ones((5, 4)), x),
            r"masked_matmul: x @ y has shape \(2, 4\), but mask has shape \(2, 3\)",
        ),
    ],
)
def test_shapes_that_disagree_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(build({(0, 1): 1}, (2, 3)))

"""A product with `a.T` reads `a` itself, where that spares a transposition."""

import jax
import numpy as np
import pytest

import jsparse
from tests.helpers import assert_close, needs_native

DENSE = np.random.default_rng(0).integers(-1, 3, (5, 7)).clip(0) * 1.0
PRODUCTS = {
    "a.T @ x": (lambda a, x: a.T @ x, (5, 3)),
    "a.T @ vector": (lambda a, x: a.T @ x, (5,)),
    "a.T @ batch": (lambda a, x: a.mT @ x, (2, 5, 3)),
    "x @ a": (lambda a, x: x @ a, (3, 5)),
    "x @ a.T": (lambda a, x: x @ a.T, (2, 3, 7)),
}


def matrix(layout="csr"):
    return getattr(jsparse, f"to_sparse_{layout}")(DENSE, capacity=30)


@pytest.mark.parametrize("layout", ["csr", "coo"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_values_and_gradients(name, layout):
    product, shape = PRODUCTS[name]
    x = np.random.default_rng(1).normal(size=shape)
    gradient = jax.jit(jsparse.value_and_grad(lambda *args: (product(*args) ** 2).sum(), (0, 1)))
    (loss, (da, dx)), (wanted, (d_dense, wanted_dx)) = (
        gradient(a, x) for a in (matrix(layout), DENSE)
    )
    assert_close((loss, da.to_dense(), dx), (wanted, d_dense * (DENSE != 0), wanted_dx))


@needs_native
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("name", PRODUCTS)
def test_one_kernel_runs(name, frozen):
    (product, shape), a = PRODUCTS[name], matrix().freeze() if frozen else matrix()
    assert (
        jax.jit(product).lower(a, np.ones(shape)).compile().as_text().count("custom_call_target")
        == 1
    )


@needs_native
def test_a_transpose_from_outside_a_loop_is_used():
    def repeated(a, x):
        mirror = a.T
        return jax.lax.fori_loop(0, 9, lambda _, x: a @ (mirror @ x), x)

    assert "spmm_transposed" not in jax.jit(repeated).lower(matrix(), np.ones(5)).as_text()


def test_a_transpose_with_other_values_and_other_reductions():
    @jax.jit
    def products(a, x):
        doubled = a.T
        doubled.data = 2 * doubled.data
        return doubled @ x, jsparse.matmul(a.T, x, reduce="max")

    assert_close(products(matrix(), np.ones(5)), (2 * DENSE.sum(0), DENSE.max(0)))

"""JAX's transformations, composed over sparse ops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.sparse.linalg import cg, gmres
from jax.sharding import PartitionSpec

import jsparse
from tests.helpers import (
    assert_close,
    build,
    compilations,
    compiled_text,
    entries_of,
    from_mask,
    on_cpu_backends,
    primitives_in,
)

MASK = abs(np.subtract.outer(range(5), range(5))) <= 1
DENSE = np.where(MASK, 4 * np.eye(5) - 1.0, 0)
B = np.arange(1.0, 6.0)


@pytest.fixture
def matrix(layout):
    return from_mask(MASK, DENSE[MASK], layout, capacity=16)


def assert_same_gradient(loss, matrix, tolerance=1e-10):
    """`loss` takes a sparse or a dense matrix."""
    value, gradient = jax.jit(jsparse.value_and_grad(loss))(matrix)
    expected, dense_gradient = jax.jit(jax.value_and_grad(loss))(DENSE)
    assert_close((value, gradient.to_dense()), (expected, dense_gradient * MASK), tolerance)


def tanh(a):
    return jsparse.tanh(a) if isinstance(a, jsparse.SparseArray) else jnp.tanh(a)


@on_cpu_backends
def test_scan_of_checkpoint(backend, matrix):
    def loss(a):
        cell = jax.checkpoint(lambda h, scale: (jnp.sin(tanh(a * scale) @ h), h.sum()))
        return jax.lax.scan(cell, B, jnp.array([0.1, 0.2, 0.3]))[1].sum()

    assert_same_gradient(loss, matrix)


def test_an_array_as_the_carry_of_loops_and_branches(matrix):
    def loss(a):
        a = jax.lax.fori_loop(0, 3, lambda _, a: tanh(a.T) * 0.9, a)
        return (jax.lax.cond((a @ B)[0] > 0, lambda a: -a, lambda a: a * 2, a) @ B) @ B

    assert_same_gradient(loss, matrix)


@pytest.mark.extended(but={"layout": "csr", "backend": "native"})
@on_cpu_backends
@pytest.mark.parametrize("solver", [cg, gmres])
def test_iterative_solvers(backend, matrix, solver):
    def loss(a):
        return solver(lambda x: a @ x, B, tol=1e-13)[0] @ B

    assert_same_gradient(loss, matrix, 1e-8)
    assert_close(loss(matrix), np.linalg.solve(DENSE, B) @ B, 1e-8)


def test_hessian_jacobians_and_third_order(matrix):
    def loss(a, x):
        return jnp.sum((tanh(a * x[0]) @ jnp.outer(x, x)) ** 2)

    for transform in (jax.hessian, lambda f, i: jax.jacrev(jax.jacfwd(jax.jacrev(f, i), i), i)):
        derivative = jax.jit(transform(loss, 1))
        assert_close(derivative(matrix, B / 9), derivative(DENSE, B / 9), 1e-8)


def test_linearize_and_linear_transpose(matrix):
    (transposed,) = jax.linear_transpose(lambda x: (-2 * matrix).T @ x, B)(B)
    assert_close(transposed, -2 * DENSE @ B)
    _, linear = jax.linearize(lambda x: tanh(matrix * x[0]) @ x, B)
    assert_close(linear(B), jax.jvp(lambda x: tanh(DENSE * x[0]) @ x, (B,), (B,))[1])


def test_a_transposed_vmap_sums_over_the_shared_operand(matrix):
    def products(x):
        return jax.vmap(lambda scale: (matrix * scale) @ x)(jnp.array([1.0, 10.0]))

    assert_close(jax.linear_transpose(products, B)(np.stack([B, B]))[0], 11 * DENSE.T @ B)


def test_nested_vmaps(backend):
    matrix, scales, xs = from_mask(MASK, DENSE[MASK]), B[:3], np.sin(np.arange(10.0)).reshape(2, 5)

    def loss(a):
        product = jax.vmap(lambda scale, x: (a * scale) @ x, (0, None))
        return jnp.sin(jax.vmap(product, (None, 0))(scales, xs)).sum()

    assert_same_gradient(loss, matrix)


def test_a_batch_of_dense_operands_becomes_width(matrix):
    jaxpr = str(jax.make_jaxpr(jax.vmap(lambda x: matrix @ x))(np.ones((3, 5))))
    assert "f64[5,3] = jsparse_matmul[call=(transposed=False)]" in jaxpr


def two_patterns(layout):
    entries = ({(0, 0): 1, (1, 1): 2}, {(0, 1): 3})
    arrays = [build(one, (2, 2), layout, capacity=2) for one in entries]
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *arrays)


def test_vmap_over_patterns(backend, layout):
    out = jax.vmap(lambda a: a @ jnp.array([1.0, 10.0]))(two_patterns(layout))
    assert out.tolist() == [[1, 20], [30, 0]]


@pytest.mark.extended
def test_one_pattern_on_each_device(backend, layout):
    mesh = jax.sharding.Mesh(jax.devices()[:2], "d")

    @jax.jit
    @jax.shard_map(
        mesh=mesh, in_specs=(PartitionSpec("d"), PartitionSpec()), out_specs=PartitionSpec("d")
    )
    def products(stack, x):
        return (jax.tree.map(lambda leaf: leaf[0], stack) @ x)[None]

    stack, x = two_patterns(layout), jnp.array([1.0, 10.0])
    assert products(stack, x).tolist() == [[1, 20], [30, 0]]
    assert jax.grad(lambda x: products(stack, x).sum())(x).tolist() == [1, 5]


def test_debugging_modes(matrix):
    with jax.disable_jit():
        gradient = jsparse.grad(lambda a: (jsparse.square(a) @ B).sum())(matrix)
    assert_close(gradient.to_dense(), 2 * DENSE * B)
    with jax.debug_nans(), pytest.raises(FloatingPointError):
        jsparse.sqrt(matrix)


@on_cpu_backends
def test_a_constant_matrix_costs_no_sddmm(backend, matrix):
    def loss(a, x):
        return jnp.sin(a @ x).sum()

    x = np.ones((5, 3))
    products = [p for p in primitives_in(jax.grad(loss, 1), matrix, x) if "matmul" in p]
    assert products == ["matmul", "matmul"]
    if backend == "native":
        assert "jsparse_sddmm" not in compiled_text(jax.grad(loss, 1), matrix, x)
        assert "jsparse_sddmm" in compiled_text(jsparse.grad(loss), matrix, x)
        assert "jsparse_spmm_transposed" not in compiled_text(jsparse.grad(loss), matrix, x)


def test_a_gradient_outside_jit_compiles_only_at_its_first_call():
    gradient = jsparse.grad(lambda a: jsparse.tanh(a * a).values().sum())
    first, second = (from_mask(MASK, DENSE[MASK] * scale) for scale in (1, 0.25))
    gradient(first)
    with compilations() as seen:
        found = gradient(second)
    assert not seen
    values = DENSE[MASK] / 4
    assert_close(found.data, 2 * values / np.cosh(values**2) ** 2)


def test_grad_takes_pytrees_argnums_and_aux(layout):
    a = build({(0, 1): 1, (1, 0): 2}, (2, 2), layout)

    def loss(params, x, *, scale):
        return scale * (params["a"] @ x + params["b"]).sum(), "aux"

    args = ({"a": a, "b": jnp.zeros(2)}, jnp.array([3.0, 4.0]))
    (value, aux), (params, x) = jsparse.value_and_grad(loss, (0, -1), True)(*args, scale=2)
    assert (value, aux, params["b"].tolist(), x.tolist()) == (20, "aux", [2, 2], [4, 2])
    assert type(params["a"]) is type(a)
    assert entries_of(params["a"]) == {(0, 1): 8, (1, 0): 6}
    assert jsparse.grad(loss, 1, has_aux=True)(*args, scale=1)[1] == "aux"
    with pytest.raises(TypeError, match="argnums=2 must name distinct ones of the 2"):
        jsparse.grad(loss, 2)(*args)

"""Solutions and their derivatives, against dense solves."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec
from numpy.testing import assert_allclose

import jsparse
from jsparse import linalg
from jsparse._patterns.bands import bands_of
from jsparse.primitives import linalg_direct
from tests.helpers import lower_for_cuda, primitives_in
from tests.ops.linalg.systems import METHODS, fixed_laplacian, random_system, sparse

B = np.cos(np.arange(27.0)).reshape(9, 3)
each_method = pytest.mark.parametrize("method", METHODS)
direct_is_quick = pytest.mark.extended(but={"method": "direct"})


def loss_of(x):
    return jnp.sum(jnp.sin(x.real + 2 * x.imag) * np.cos(np.arange(x.size)).reshape(x.shape))


def assert_like_dense(solver, reference, a, b, tolerance=1e-8):
    """Compare the solution and both gradients, with a traced pattern."""

    def both(a, b):
        def with_gradients(function):
            def loss(values, b):
                x = function(a.with_values(values), b)
                return loss_of(x), x

            return jax.grad(loss, (0, 1), has_aux=True)(a.values(), b)

        return with_gradients(solver), with_gradients(lambda a, b: reference(a.to_dense(), b))

    actual, expected = map(jax.tree.leaves, jax.jit(both)(a, b))
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert_allclose(ours, theirs, atol=tolerance, equal_nan=False)


@each_method
@pytest.mark.parametrize(
    ("layout", "dtype", "b"),
    [
        ("csr", np.float64, B[:, 0]),
        pytest.param("coo", np.complex128, B + 1j * B[::-1], marks=direct_is_quick),
        pytest.param("coo", np.float32, B.astype(np.float32), marks=direct_is_quick),
    ],
    ids=["vector", "complex", "float32"],
)
def test_solutions_and_gradients(method, layout, dtype, b):
    a = sparse(random_system(9, dtype, hermitian=method == "cg"), layout, 70)
    solver = functools.partial(linalg.solve, method=method)
    assert_like_dense(solver, jnp.linalg.solve, a, b, 1e-4 if dtype == np.float32 else 1e-8)


@direct_is_quick
@each_method
def test_second_derivatives_in_every_mode(method):
    a = sparse(random_system(hermitian=method == "cg"), capacity=70)
    direction = np.sin(np.arange(70.0))

    @functools.partial(jax.jit, static_argnums=0)
    def derivatives(solver, values):
        def loss(values):
            return loss_of(solver(a.with_values(values), B[:, 0] * values[0]))

        def slope(values):
            return jax.jvp(loss, (values,), (direction,))[1]

        return (
            jax.jvp(jax.grad(loss), (values,), (direction,))[1],
            jax.grad(lambda values: jax.grad(loss)(values) @ direction)(values),
            jax.grad(slope)(values),
            jax.jvp(slope, (values,), (direction,))[1],
        )

    actual = derivatives(functools.partial(linalg.solve, method=method), a.values())
    expected = derivatives(lambda a, b: jnp.linalg.solve(a.to_dense(), b), a.values())
    for ours, theirs in zip(actual, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-8, equal_nan=False)


def stack_of(count):
    dense = np.stack([random_system(hermitian=True, seed=seed) for seed in range(count)])
    members = [sparse(matrix, capacity=70) for matrix in dense]
    return dense, jax.tree.map(lambda *leaves: jnp.stack(leaves), *members)


@direct_is_quick
@each_method
def test_vmap_over_patterns_values_and_sides(method):
    dense, stack = stack_of(2)

    def solver(a, scale, b):
        return linalg.solve(a * scale, b, method)

    for axes in ((None, None, 1), (None, 0, None), (0, None, None)):
        solver = jax.vmap(solver, axes)
    scales = np.array([1.0, 2.0, 3.0, 4.0])
    expected = np.linalg.solve(dense[:, None] * scales[:, None, None], B).mT
    assert_allclose(jax.jit(solver)(stack, scales, B), expected, atol=1e-9)


@direct_is_quick
@each_method
def test_shard_map(method):
    dense, stack = stack_of(2)
    mesh = jax.sharding.Mesh(jax.devices()[:2], "d")
    specs = {"in_specs": (PartitionSpec(), PartitionSpec("d")), "out_specs": PartitionSpec()}

    def total(b, stack):
        own = jax.tree.map(lambda leaf: leaf[0], stack)
        return jax.lax.psum(linalg.solve(own, b, method).sum(), "d")

    is_checked = method in ("direct", "cg")
    if not is_checked:
        with pytest.raises(NotImplementedError, match=f"solve: .*{method} .* check_vma=False"):
            jax.jit(jax.shard_map(total, mesh=mesh, **specs))(B[:, 0], stack)
    mapped = jax.shard_map(total, mesh=mesh, check_vma=is_checked, **specs)
    value, gradient = jax.jit(jax.value_and_grad(mapped))(B[:, 0], stack)
    assert_allclose(value, np.linalg.solve(dense, B[:, 0]).sum(), atol=1e-8)
    assert_allclose(gradient, np.linalg.solve(dense.mT, np.ones(9)).sum(0), atol=1e-8)


@direct_is_quick
@each_method
@pytest.mark.parametrize(("layout", "shape"), [("csr", (9,)), ("coo", (3, 2, 9, 2))])
def test_batches_broadcast(method, layout, shape):
    a = sparse(stack_of(2)[0], layout, 130)
    b = np.random.default_rng(0).normal(size=shape)
    assert_like_dense(functools.partial(linalg.solve, method=method), jnp.linalg.solve, a, b)


@pytest.mark.extended(but={"method": "bicgstab", "kind": "matrix"})
@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("kind", ["jacobi", "matrix", "factors", "function"])
def test_a_preconditioner_serves_both_passes(method, kind):
    # Without the preconditioner, or with it not transposed, two iterations are too few.
    dense = random_system(hermitian=method == "cg")
    dense = np.diag(np.geomspace(1, 1e3, 9)) if kind == "jacobi" else dense
    inverse = np.linalg.inv(dense)
    preconditioner = {
        "jacobi": "jacobi",
        "matrix": sparse(inverse),
        "factors": linalg.factorize(sparse(dense)),
        "function": lambda r: jnp.asarray(inverse) @ r,
    }[kind]
    limits = {"maxiter": 2} | ({"restart": 1} if method == "gmres" else {})
    solver = functools.partial(linalg.solve, method=method, preconditioner=preconditioner, **limits)
    assert_like_dense(solver, jnp.linalg.solve, sparse(dense), B[:, :2])


@pytest.mark.extended(but={"method": "bicgstab", "batch": ()})
@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_frozen_stencil_is_multiplied_by_its_diagonals(method, batch):
    real, imag = np.random.default_rng(0).uniform(-1, 1, (2, *batch, 9, 9))
    dense = (real + 1j * imag) * sum(np.eye(9, k=k) for k in (-3, 1, 2))
    dense[..., 4, 5] = 0
    dense = dense + (method == "cg") * dense.conj().mT + 9 * np.eye(9)
    a = sparse(dense, capacity=120).freeze()
    assert {-3, 0, 1, 2} <= set(bands_of(a.pattern).offsets)
    solver = functools.partial(linalg.solve, method=method)
    assert "gather" in primitives_in(solver, a, B + 0j)
    assert_like_dense(solver, jnp.linalg.solve, a, B + 1j * B[::-1])


def test_scattered_entries_are_not_laid_out_as_diagonals():
    assert bands_of(sparse(random_system()).freeze().pattern) is None
    assert bands_of(sparse(np.zeros((3, 3))).freeze().pattern) is None


@pytest.mark.extended
def test_gmres_gains_in_a_cycle_that_ends_early(x32):
    matrix = fixed_laplacian(12, 2).astype(np.float32)
    sides = np.random.default_rng(0).normal(size=(144, 64)).astype(np.float32)
    x = linalg.solve(jsparse.from_scipy(matrix), sides, "gmres", rtol=1e-3, restart=5)
    residuals = np.linalg.norm(matrix @ np.asarray(x) - sides, axis=0)
    assert (residuals < 1.01e-3 * np.linalg.norm(sides, axis=0)).all()


def test_double_precision_sides_get_double_precision_from_a_single_matrix():
    dense = random_system(9, np.float32) * np.geomspace(1, 1e12, 9, dtype=np.float32)[:, None]
    lu, b = linalg.factorize(sparse(dense)), np.column_stack([B, np.zeros(9)])
    assert_allclose(lu.solve(b), np.linalg.solve(dense.astype(float), b), rtol=1e-10)
    assert_allclose(lu.solve(b, "T"), np.linalg.solve(dense.T.astype(float), b), rtol=1e-10)


def test_a_guess_saves_iterations():
    matrix = fixed_laplacian(40)
    a, x = jsparse.from_scipy(matrix), np.sin(np.arange(40.0) ** 2)
    solver = jax.jit(lambda x0: linalg.solve(a, matrix @ x, "cg", maxiter=2, x0=x0))
    assert_allclose(solver(x + 1e-13), x, atol=1e-10)
    assert np.isnan(solver(0 * x)).all()


@pytest.mark.extended(but={"lower": True, "unit_diagonal": False})
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("unit_diagonal", [True, False])
def test_triangular_systems(lower, unit_diagonal):
    how = {"lower": lower, "unit_diagonal": unit_diagonal}
    a = sparse(random_system(9, np.complex128), "coo", 70)
    solver = functools.partial(linalg.solve_triangular, **how)
    assert_like_dense(
        solver, functools.partial(jax.scipy.linalg.solve_triangular, **how), a, B + 0j
    )


def test_factors_solve_with_transposes_and_pass_through_jit():
    dense, b = random_system(9, np.complex128), B + 1j * B[::-1]
    lu = linalg.factorize(sparse(dense))
    solutions = jax.jit(lambda lu: [lu.solve(b, trans) for trans in "NTH"])(lu)
    for x, matrix in zip(solutions, (dense, dense.T, dense.conj().T), strict=True):
        assert_allclose(matrix @ x, b, atol=1e-12)
    assert_like_dense(
        lambda a, b: linalg.factorize(a).solve(b, "H"),
        lambda a, b: jnp.linalg.solve(a.conj().T, b),
        sparse(dense),
        b,
    )


@pytest.mark.parametrize(
    ("of_a", "of_b", "of_x"),
    [
        ("int32", "int32", "float32"),
        ("float32", "complex64", "complex64"),
        ("float32", "float64", "float64"),
        ("bfloat16", "bfloat16", "bfloat16"),
    ],
)
def test_dtypes_promote(of_a, of_b, of_x):
    x = linalg.solve(sparse(jnp.array([[2, 1], [0, 4]], of_a)), jnp.array([4, 8], of_b))
    assert (x.dtype, x.tolist()) == (jnp.dtype(of_x), [1, 2])


def test_double_precision_in_a_block_of_its_own(x32):
    with jax.enable_x64(True):
        matrix = fixed_laplacian(200, 2) / 3
        x = jax.jit(linalg.solve)(jsparse.from_scipy(matrix), np.ones(40_000))
        assert_allclose(matrix @ np.asarray(x), 1, atol=1e-10)


def test_nothing_to_solve():
    assert linalg.solve(sparse(np.zeros((0, 0))), np.zeros(0)).shape == (0,)
    assert linalg.solve(sparse(np.eye(2)), np.zeros((2, 0)), "cg").shape == (2, 0)


@pytest.mark.extended
@pytest.mark.parametrize("method", METHODS[1:])
def test_iterative_methods_stay_on_a_gpu(method, x32):
    a = sparse(random_system(9, np.float32)).freeze()
    text = lower_for_cuda(jax.grad(lambda a: linalg.solve(a, jnp.ones(9), method).sum()), a)
    assert "stablehlo.while" in text
    assert "callback" not in text


def test_the_route_from_an_accelerator_to_the_host(monkeypatch):
    """JAX lowers a callback only for a platform that is present, so the CPU stands in."""
    monkeypatch.setattr(linalg_direct, "_on_cpu", linalg_direct._on_accelerator)
    dense, scales = random_system(7), np.array([1.0, 2.0])
    solver = jax.jit(jax.vmap(lambda scale: linalg.solve(sparse(dense) * scale, B[:7])))
    assert_allclose(solver(scales), np.linalg.solve(dense * scales[:, None, None], B[:7]))
    assert "xla_ffi_python_cpu_callback" in solver.lower(scales).as_text()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"a": np.ones((2, 3))}, ValueError, r"a must be a square .* \(2, 3\)"),
        ({"b": np.ones(4)}, ValueError, r"b must have shape \(3,\) .* got \(4,\)"),
        ({"b": np.ones((2, 3))}, ValueError, r"pass b\[..., None\]"),
        ({"a": np.ones((2, 3, 3)), "b": np.ones((4, 3, 1))}, ValueError, "do not broadcast"),
        ({"method": "lu"}, ValueError, "method must be one of .* got 'lu'"),
        ({"rtol": 1e-3}, TypeError, "rtol is for the methods"),
        ({"method": "cg", "restart": 3}, TypeError, "restart is for method='gmres'"),
        ({"method": "cg", "rtol": -1}, ValueError, "rtol must be at least 0"),
        ({"method": "cg", "maxiter": 0}, ValueError, "maxiter must be at least 1"),
        ({"method": "cg", "x0": np.ones(2)}, ValueError, r"x0 has \(2,\)"),
        ({"method": "cg", "preconditioner": "ilu"}, ValueError, "got 'ilu'"),
        ({"method": "cg", "preconditioner": np.ones(3)}, ValueError, r"has shape \(3,\)"),
        ({"method": "cg", "preconditioner": jnp.sum}, ValueError, r"keep the shape \(3,\)"),
    ],
)
def test_bad_arguments(arguments, error, message):
    arguments = {"a": np.eye(3), "b": np.ones(3)} | arguments
    with pytest.raises(error, match=f"^solve: .*{message}"):
        linalg.solve(**arguments | {"a": sparse(arguments["a"])})

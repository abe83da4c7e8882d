"""A system that cannot be solved gives an error or NaN, and a hard one still gives its solution."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose

import jsparse
from jsparse import linalg
from jsparse.kernels.superlu import Factors, options_for
from tests.ops.linalg.systems import (
    METHODS,
    fixed_laplacian,
    floating_laplacian,
    random_system,
    sparse,
)

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def everything_of(solver, a, b):
    """The solution, its tangent, and both gradients."""

    def function(values, b):
        return solver(a.with_values(values), b)

    x, tangent = jax.jvp(function, (a.data, b), (a.data, b))
    return x, tangent, *jax.vjp(function, a.data, b)[1](jnp.ones_like(x))


@pytest.mark.parametrize(
    ("dense", "message"),
    [
        ([[1, 2, 0], [0, 0, 0], [0, 1, 1]], "is singular: row 1 is empty"),
        ([[1, 0, 2], [3, 0, 4], [5, 0, 6]], "is singular$"),
        ([[1, 2, 0], [2, 4, 0], [0, 0, 1]], "is singular$"),
        (np.arange(1, 10).reshape(3, 3) / 10, "is singular as far as float64 can tell"),
    ],
)
def test_a_singular_matrix_is_named(dense, message):
    a = sparse(np.array(dense, float), capacity=9)
    with pytest.raises(LinAlgError, match=rf"^solve: a, of shape \(3, 3\), {message}"):
        linalg.solve(a, np.ones(3))
    with pytest.raises(LinAlgError, match=f"^factorize: .*{message}"):
        linalg.factorize(a)


def test_only_the_singular_member_of_a_batch_fails():
    a = sparse(np.array([[[2.0, 0], [0, 4]], [[1, 1], [1, 1]]]))
    with pytest.raises(LinAlgError, match=r"a\[1\], of shape \(2, 2\), is singular"):
        linalg.solve(a, np.ones(2))
    np.testing.assert_array_equal(jax.jit(linalg.solve)(a, np.ones(2)), [[0.5, 0.25], [np.nan] * 2])


def singular_but_for_rounding(dtype, count):
    rng = np.random.default_rng(0)
    for side in (2, 3, 20):
        for weights in ((1, 1), (0.1, 0.1), (1e-3, 1)):
            yield floating_laplacian(side, weights, dtype)
    for n in (2, 3, 5, 20) * count:
        yield rng.normal(size=(n, n - 1)).astype(dtype) @ rng.normal(size=(n - 1, n)).astype(dtype)
        dependent = rng.normal(size=(n, n)) * (rng.random((n, n)) < 0.2) + np.eye(n)
        dependent[-1] = 0.3 * dependent[0] + 0.7 * dependent[n // 2 - 1]
        yield dependent
        yield dependent * 10 ** rng.uniform(-5, 5, (n, 1)) * 10 ** rng.uniform(-5, 5, n)
        steps = rng.random((n, n)) * (rng.random((n, n)) < 0.2) + np.roll(np.eye(n), 1, 1)
        yield np.eye(n, dtype=dtype) - (steps / steps.sum(1, keepdims=True)).astype(dtype)


@each_dtype
@pytest.mark.parametrize("count", [5, pytest.param(300, marks=pytest.mark.exhaustive)])
def test_rounding_hides_no_singular_matrix(dtype, count):
    for matrix in singular_but_for_rounding(dtype, count):
        assert "is singular" in Factors(scipy.sparse.csr_array(matrix, dtype=dtype)).fault


def hard_but_regular():
    rng, grid = np.random.default_rng(0), fixed_laplacian(12, 2)
    yield from (grid * 1e-30, grid * 1e30)
    yield grid + scipy.sparse.diags_array(1e30 * np.eye(144)[0])
    yield random_system(30) * 10 ** rng.uniform(-8, 8, (30, 1)) * 10 ** rng.uniform(-8, 8, 30)
    yield fixed_laplacian(20_000)  # Its condition number is past 1 / eps of float32.
    yield np.eye(4)[::-1]


@each_dtype
def test_units_and_penalties_are_not_taken_for_singularity(dtype):
    for matrix in hard_but_regular():
        matrix = scipy.sparse.csr_array(matrix, dtype=dtype)
        b = np.ones((matrix.shape[0], 1), dtype)
        expected = scipy.sparse.linalg.spsolve(matrix.astype(float), b.astype(float))
        error = Factors(matrix).solve(b, transposed=False)[:, 0] - expected
        assert (
            np.abs(error).max() < (1e-4 if dtype == np.float32 else 1e-9) * np.abs(expected).max()
        )


def test_the_symmetric_mode_is_kept_from_matrices_that_it_harms():
    grid, star = fixed_laplacian(12, 2), 200 * np.eye(200)
    star[0, 1:] = star[1:, 0] = 1
    matrices = map(scipy.sparse.csr_array, (grid, grid - 2 * np.eye(144), star))
    assert [bool(options_for(m, m.tocsc())) for m in matrices] == [True, False, False]


@pytest.mark.extended(but={"method": "direct", "dtype": np.float32})
@each_dtype
@pytest.mark.parametrize("method", METHODS)
def test_a_system_without_a_solution_is_nan_under_jit(method, dtype):
    a = jsparse.from_scipy(floating_laplacian(6, (0.5, 1.5), dtype))
    b = np.random.default_rng(0).normal(1, 1, (36, 8)).astype(dtype)
    results = jax.jit(lambda a: everything_of(lambda *given: linalg.solve(*given, method), a, b))(a)
    assert all(np.isnan(result).all() for result in results)


@pytest.mark.extended(but={"method": "cg"})
@pytest.mark.parametrize("method", METHODS[1:])
def test_too_few_iterations_are_an_error(method):
    a = jsparse.from_scipy(fixed_laplacian(200))
    with pytest.raises(LinAlgError, match=f"^solve: {method} did not reach rtol=1e-10 .*maxiter=3"):
        linalg.solve(a, np.ones(200), method, maxiter=3)


@pytest.mark.extended
def test_a_backward_pass_that_does_not_converge_is_nan():
    a = sparse(np.diag(np.arange(1.0, 10)))
    x, pullback = jax.vjp(lambda b: linalg.solve(a, b, "cg", maxiter=1), np.eye(9)[0])
    assert_allclose(x, np.eye(9)[0])
    assert np.isnan(pullback(np.ones(9))[0]).all()


@pytest.mark.extended(but={"method": "direct"})
@pytest.mark.parametrize("method", METHODS)
def test_an_overflow_is_loud_even_if_what_fits_is_regular(method):
    a = sparse(np.array([[2.0, 0, 0], [0, 2, 1], [0, 1, 2]]))

    @jax.jit
    def results(a, b):
        return everything_of(lambda a, b: linalg.solve(a.with_capacity(4), b, method), a, b)

    for b in (np.ones(3), np.zeros(3)):
        assert all(np.isnan(result).all() for result in results(a, b))
    with pytest.raises(jsparse.CapacityError, match="solve"):
        linalg.solve(jax.jit(lambda a: a.with_capacity(4))(a), np.ones(3), method)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_and_infinity_in_the_matrix_give_nan(value):
    a = sparse(np.diag([1, value]))
    assert np.isnan(linalg.solve(a, np.ones(2))).all()
    assert np.isnan(linalg.solve_triangular(a, np.ones(2))).all()


def test_a_zero_on_the_diagonal_of_a_triangle():
    a = sparse(np.array([[1.0, 0], [2, 0]]))
    with pytest.raises(LinAlgError, match=r"^solve_triangular: a, of shape \(2, 2\), is singular"):
        linalg.solve_triangular(a, np.ones(2))
    assert np.isnan(jax.jit(linalg.solve_triangular)(a, np.ones(2))).all()
    assert linalg.solve_triangular(a, np.ones(2), unit_diagonal=True).tolist() == [1, -1]


@pytest.mark.parametrize(
    "solver", [linalg.solve, linalg.solve_triangular, lambda a, b: linalg.solve(a, b, "cg")]
)
def test_a_solution_too_large_for_its_dtype_is_an_error(solver):
    a = sparse(np.diag(np.float32([1e-10, 1e-10])))
    with pytest.raises(LinAlgError, match="overflows float32"):
        solver(a, np.float32([1e30, 1e30]))


def test_a_stack_of_factorizations_asks_for_vmap():
    a, b = sparse(np.diag([1.0, 2, 4])), np.ones(3)
    stacked = jax.vmap(lambda scale: linalg.factorize(a * scale))(np.array([1.0, 2]))
    assert jax.vmap(lambda lu: lu.solve(b))(stacked)[1].tolist() == [0.5, 0.25, 0.125]
    with pytest.raises(ValueError, match=r"^Factorization.solve: the matrix .* jax.vmap"):
        stacked.solve(b)
    with pytest.raises(ValueError, match=r"^solve: preconditioner .* jax.vmap"):
        linalg.solve(a, b, "cg", preconditioner=stacked)


def test_a_scipy_preconditioner_is_refused_with_advice():
    inverse = scipy.sparse.linalg.aslinearoperator(np.eye(2))
    with pytest.raises(TypeError, match=r"^solve: preconditioner is a SciPy .* factorize"):
        linalg.solve(sparse(np.eye(2)), np.ones(2), "cg", preconditioner=inverse)

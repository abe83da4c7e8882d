"""Solves sparse linear systems."""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse.linalg
from jax import Array
from jax.tree_util import Partial
from numpy.linalg import LinAlgError

from jsparse._arrays import SparseArray, require_unstacked
from jsparse._arrays.dispatch import layout_of, public_op
from jsparse._core.dtypes import in_dtype
from jsparse._core.host import is_known
from jsparse._core.inputs import as_dense, as_int
from jsparse._ops import linalg_systems as systems
from jsparse._ops.linalg_krylov import METHODS, Iteration
from jsparse._ops.linalg_systems import Sides, System
from jsparse._ops.matmul_batches import broadcasts_to
from jsparse._patterns.bands import bands_of
from jsparse.kernels import superlu_cache
from jsparse.kernels.superlu import Factors
from jsparse.primitives.linalg_direct import block_of


def _has_failed(x: Array, *inputs: Array) -> bool:
    """Whether a known solution has NaN or infinity that its inputs do not account for."""
    if not is_known((x, inputs)) or np.isfinite(x).all():
        return False
    return all(np.isfinite(given).all() for given in inputs)


def _too_large(op: str, a: SparseArray, x: Array) -> LinAlgError:
    return LinAlgError(f"{op}: the solution for a, of shape {a.shape}, overflows {x.dtype}")


def _checked_factors(op: str, a: SparseArray, system: System) -> list[Factors]:
    """The factors of each matrix of a known batch."""
    offsets, cols, values = map(np.asarray, (system.rows.offsets, system.rows.cols, system.values))
    found = []
    for block, index in enumerate(np.ndindex(a.shape[:-2]) if a.shape[-1] else ()):
        found.append(superlu_cache.factors_of(block_of(offsets, cols, values, block, a.shape[-1])))
        if fault := found[-1].fault:
            name = f"a{list(index)}" if index else "a"
            raise LinAlgError(f"{op}: {name}, of shape {a.shape[-2:]}, {fault}")
    return found


def _direct(op: str, a: SparseArray, b: Any, *, transposed: bool = False) -> Array:
    system, b = System.of(op, a), as_dense(op, "b", b)
    sides = Sides(op, a, b)
    x = sides.unfold(systems.by_factors(system, sides.fold(b), transposed=transposed))
    if _has_failed(x, system.values, b):
        _checked_factors(op, a, system)
        raise _too_large(op, a, x)
    return x


class Factorization:
    """A matrix with its LU factors, as `factorize` returns it.

    It is a pytree whose leaves are those of the matrix, so it can be passed to a jitted function.
    The factors are on the host, and stay there while the object that `factorize` returned exists.
    """

    def __init__(self, matrix: SparseArray, factors: Any = ()) -> None:
        self._matrix, self._factors = matrix, factors

    def __reduce__(self) -> tuple[Any, ...]:
        return Factorization, (self._matrix,)

    def __repr__(self) -> str:
        return f"Factorization({self._matrix!r})"

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the matrix."""
        return self._matrix.shape

    def solve(self, b: Any, trans: str = "N") -> Array:
        """Solve with the matrix, its transpose (`trans="T"`) or its conjugate transpose (`"H"`).

        `b` and the result are as for `jsparse.linalg.solve`.

        Example:
          >>> lu = jsparse.linalg.factorize(jsparse.to_sparse_csr([[2.0, 1.0], [0.0, 4.0]]))
          >>> lu.solve(jnp.array([2.0, 9.0]), trans="T").tolist()
          [1.0, 2.0]
        """
        require_unstacked(op := "Factorization.solve", "the matrix", self._matrix)
        if trans not in ("N", "T", "H"):
            raise ValueError(f"{op}: trans must be 'N', 'T' or 'H', got {trans!r}")
        if layout_of(b) != "dense":
            raise TypeError(f"{op}: b must be a dense array, got {layout_of(b)}")
        if trans == "H":
            return _direct(op, self._matrix, as_dense(op, "b", b).conj(), transposed=True).conj()
        return _direct(op, self._matrix, b, transposed=trans == "T")


jax.tree_util.register_pytree_node(
    Factorization, lambda lu: ((lu._matrix,), None), lambda _, children: Factorization(*children)
)


@public_op
def factorize(a: SparseArray) -> Factorization:
    """Factor a square matrix, or a batch of them, once for many solves.

    The result's method `solve(b)` works as `solve(a, b)` does, and has the same derivatives.
    Outside `jit`, a singular matrix raises `numpy.linalg.LinAlgError` here. If `a` is traced, it is
    factored when the first solve runs.

    Example:
      >>> lu = jsparse.linalg.factorize(jsparse.to_sparse_csr([[2.0, 1.0], [0.0, 4.0]]))
      >>> lu.solve(jnp.array([4.0, 8.0])).tolist()
      [1.0, 2.0]
    """
    system = System.of("factorize", a)
    return Factorization(a, _checked_factors("factorize", a, system) if is_known(system) else ())


def _positive(op: str, name: str, value: Any) -> int:
    if (count := as_int(op, name, value)) < 1:
        raise ValueError(f"{op}: {name} must be at least 1, got {count}")
    return min(count, 2**31 - 1)


def _iteration(
    op: str, method: str, dtype: Any, rtol: Any, maxiter: Any, restart: Any
) -> Iteration:
    if rtol is None:
        rtol = 1e-10 if jnp.finfo(dtype).bits == 64 else 1e-5
    if not isinstance(rtol, numbers.Real):
        raise TypeError(f"{op}: rtol must be a Python number, got {rtol!r}")
    if not 0 <= float(rtol) < 1:
        raise ValueError(f"{op}: rtol must be at least 0 and less than 1, got {rtol}")
    if restart is not None and method != "gmres":
        raise TypeError(f"{op}: restart is for method='gmres', but method is {method!r}")
    return Iteration(
        method,
        float(rtol),
        None if maxiter is None else _positive(op, "maxiter", maxiter),
        20 if restart is None else _positive(op, "restart", restart),
    )


def _times_matrix(matrix: Any, r: Array, /) -> Array:
    return (matrix @ r[..., None])[..., 0]


def _times_inverse(lu: Factorization, r: Array, /) -> Array:
    return lu.solve(r[..., None])[..., 0]


def _on_blocks(function: Any, template: Array, r: Array) -> Array:
    """Apply a preconditioner in the shape that users know. `template` has it, and an empty axis."""
    out = function(r.reshape(shape := template.shape[:-1]))
    if jnp.shape(out) != shape:
        raise ValueError(f"solve: preconditioner must keep the shape {shape}, got {jnp.shape(out)}")
    return in_dtype(out, r.dtype).reshape(r.shape)


def _as_function(op: str, a: SparseArray, preconditioner: Any) -> Partial:
    """A pytree that applies a preconditioner other than Jacobi's."""
    if isinstance(preconditioner, scipy.sparse.linalg.LinearOperator):
        raise TypeError(
            f"{op}: preconditioner is a SciPy LinearOperator, which JAX cannot trace. Pass "
            "'jacobi', a function written in JAX, or factorize(m) for a matrix m close to a."
        )
    if callable(preconditioner):
        function = Partial(preconditioner)
    elif isinstance(preconditioner, Factorization | SparseArray | Array | np.ndarray):
        matrix, apply = preconditioner, _times_matrix
        if isinstance(preconditioner, Factorization):
            matrix, apply = preconditioner._matrix, _times_inverse
        if isinstance(matrix, SparseArray):
            require_unstacked(op, "preconditioner", matrix)
        shape = matrix.shape
        if shape[-2:] != a.shape[-2:] or not broadcasts_to(shape, a.shape):
            raise ValueError(f"{op}: a has shape {a.shape}, but preconditioner has shape {shape}")
        function = Partial(apply, preconditioner)
    else:
        raise ValueError(
            f"{op}: preconditioner must be None, 'jacobi', a jsparse or dense matrix, a "
            f"Factorization or a function, got {preconditioner!r}"
        )
    return Partial(_on_blocks, function, np.empty((*a.shape[:-1], 0), np.float32))


@public_op
def solve(
    a: SparseArray,
    b: Any,
    method: str = "direct",
    *,
    preconditioner: Any = None,
    rtol: float | None = None,
    maxiter: int | None = None,
    restart: int | None = None,
    x0: Any = None,
) -> Array:
    """Solve `a @ x = b` for the dense array `x`.

    The result is differentiable in `b` and in the stored values of `a`. If the matrix is singular
    or the method does not converge, the call raises `numpy.linalg.LinAlgError`. Under `jit` and
    other transformations, the solution or the derivative is NaN instead.

    Args:
      a: A square matrix of shape `(n, n)`, or a batch of them.
      b: A vector of shape `(n,)`, or right sides in columns, of shape `(..., n, k)`. Batch axes
        broadcast, as in `numpy.linalg.solve`.
      method: `"direct"` for SciPy's SuperLU on the host, `"cg"` for a Hermitian positive definite
        matrix, `"bicgstab"` or `"gmres"`. The other arguments are for the last three.
      preconditioner: `"jacobi"`, a matrix that is close to the inverse of `a`, a `Factorization` of
        one that is close to `a`, or a linear JAX function of an array of shape `a.shape[:-1]`.
      rtol: The norm of the residual to reach, relative to that of each right side. The default is
        1e-5 in single precision and 1e-10 in double precision.
      maxiter: The most iterations, or for GMRES the most restarts. The default is `10 * n`.
      restart: The number of iterations between restarts of GMRES, by default 20.
      x0: A guess at the solution. It has no gradient.

    Example:
      >>> a = jsparse.to_sparse_csr([[2.0, 1.0], [1.0, 3.0]])
      >>> b = jnp.array([4.0, 7.0])
      >>> print(np.asarray(jsparse.linalg.solve(a, b)).round(4))
      [1. 2.]
      >>> x = jsparse.linalg.solve(a, b, method="cg", preconditioner="jacobi")
      >>> print(np.asarray(x).round(4))
      [1. 2.]
    """
    op = "solve"
    if method == "direct":
        options = {"preconditioner": preconditioner, "rtol": rtol, "maxiter": maxiter}
        for name, value in (options | {"restart": restart, "x0": x0}).items():
            if value is not None:
                raise TypeError(f"{op}: {name} is for the methods {METHODS}, not for 'direct'")
        return _direct(op, a, b)
    if method not in METHODS:
        raise ValueError(f"{op}: method must be one of {('direct', *METHODS)}, got {method!r}")
    system, b = System.of(op, a), as_dense(op, "b", b)
    sides = Sides(op, a, b)
    how = _iteration(op, method, sides.dtype, rtol, maxiter, restart)
    if x0 is not None and (x0 := as_dense(op, "x0", x0)).shape != sides.shape:
        raise ValueError(f"{op}: the solution has shape {sides.shape}, but x0 has {x0.shape}")
    jacobi = isinstance(preconditioner, str) and preconditioner == "jacobi"
    given = None if jacobi or preconditioner is None else _as_function(op, a, preconditioner)
    # A user's function may close over anything, so its trace is not kept.
    run = systems.by_iteration if callable(preconditioner) else systems.compiled_iteration
    guess = None if x0 is None else sides.fold(x0)
    x = run(system, bands_of(a.pattern), sides.fold(b), guess, given, how=how, jacobi=jacobi)
    x = sides.unfold(x)
    if _has_failed(x, system.values, b):
        if not np.isnan(x).any():
            raise _too_large(op, a, x)
        needs = {
            "cg": "is not Hermitian and positive definite, ",
            "bicgstab": "makes this method break down where 'gmres' may not, ",
        }.get(method, "")
        raise LinAlgError(
            f"{op}: {method} did not reach rtol={how.rtol} with maxiter={maxiter}. Either a, of "
            f"shape {a.shape}, is singular, {needs}or needs a preconditioner or more iterations. "
            "method='direct' tells whether it is singular."
        )
    return x


@public_op
def solve_triangular(
    a: SparseArray, b: Any, lower: bool = True, *, unit_diagonal: bool = False
) -> Array:
    """Solve `a @ x = b` by substitution, reading only the lower or the upper triangle of `a`.

    As in SciPy's `spsolve_triangular`, the default is the lower one. With `unit_diagonal`, the
    diagonal is taken to be 1 and is not read either. Shapes and derivatives are as for `solve`. A
    zero on the diagonal raises `numpy.linalg.LinAlgError`, or gives NaN under a transformation.

    Example:
      >>> a = jsparse.to_sparse_csr([[2.0, 0.0], [1.0, 4.0]])
      >>> jsparse.linalg.solve_triangular(a, jnp.array([2.0, 9.0])).tolist()
      [1.0, 2.0]
    """
    op = "solve_triangular"
    system, b = System.of(op, a), as_dense(op, "b", b)
    sides = Sides(op, a, b)
    x = systems.by_substitution(
        system, sides.fold(b), lower=bool(lower), unit_diagonal=bool(unit_diagonal)
    )
    x = sides.unfold(x)
    if _has_failed(x, system.values, b):
        raise LinAlgError(
            f"{op}: a, of shape {a.shape}, is singular: its diagonal has a zero, or the solution "
            f"overflows {x.dtype}"
        )
    return x


def clear_factors() -> None:
    """Free the factors that recent direct solves left on the host.

    Those of a `Factorization` stay. No result changes, because a solve that misses its factors
    computes them again.

    Example:
      >>> a = jsparse.to_sparse_csr([[2.0, 1.0], [0.0, 4.0]])
      >>> _, pullback = jax.vjp(lambda b: jsparse.linalg.solve(a, b), jnp.ones(2))
      >>> jsparse.linalg.clear_factors()
      >>> pullback(jnp.array([2.0, 9.0]))[0].tolist()
      [1.0, 2.0]
    """
    superlu_cache.clear()

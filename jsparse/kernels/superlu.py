"""Direct solves by SciPy's SuperLU. All of this runs on the host, and calls nothing in JAX."""

import atexit
import functools
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

# Rounding in the factors leaves a singular matrix up to this far from being so, in units of `eps`.
_ROUNDING = 16
_LARGEST_EXACT_RATIO = 4096
_MOST_REFINEMENTS = 12
_FIXED_BYTES = 1 << 17  # About what SuperLU holds for the smallest matrix.


class _Owner:
    """The thread that makes and frees all factors.

    SciPy records SuperLU's memory for each thread, and never frees what another thread allocated.
    """

    def __init__(self) -> None:
        # Unlike an executor, this queue may be used from a finalizer.
        self.jobs: queue.SimpleQueue[Callable[[], Any]] = queue.SimpleQueue()
        self.held_by: weakref.WeakKeyDictionary[Factors, list[Any]] = weakref.WeakKeyDictionary()
        self._thread = threading.Thread(target=self._serve, name="jsparse-superlu", daemon=True)
        self._thread.start()
        atexit.register(self._close)

    def _free_all(self) -> None:
        for held in list(self.held_by.values()):
            held.clear()

    def _close(self) -> None:
        """SciPy prints an error at exit if a thread still owns factors."""
        if self._thread.is_alive():
            self.run(self._free_all)

    def _serve(self) -> None:
        while True:
            self.jobs.get()()

    def run(self, function: Callable[[], Any]) -> None:
        done: Future[Any] = Future()

        def job() -> None:
            try:
                done.set_result(function())
            except Exception as error:
                done.set_exception(error)

        self.jobs.put(job)
        done.result()


_owner = functools.cache(_Owner)


def _in_double(array: Any) -> Any:
    return array.astype(np.promote_types(array.dtype, np.float64), copy=False)


def options_for(rows: Any, columns: Any) -> dict[str, Any]:
    """SuperLU's options for a matrix, which is given in CSR and in CSC and has no empty row.

    The symmetric mode makes far less fill, but loses digits unless the pivots can stay on the
    diagonal, and its ordering takes time quadratic in the length of a row.
    """
    is_symmetric = np.array_equal(rows.indptr, columns.indptr)
    is_symmetric = is_symmetric and np.array_equal(rows.indices, columns.indices)
    if not is_symmetric or np.diff(rows.indptr).max() > max(np.sqrt(rows.shape[0]), 64):
        return {}
    halves = np.add.reduceat(np.abs(columns.data) / 2, columns.indptr[:-1])
    if (np.abs(columns.diagonal()) < (1 - 1e-5) * halves).any():
        return {}
    return {
        "permc_spec": "MMD_AT_PLUS_A",
        "diag_pivot_thresh": 0.1,
        "options": {"SymmetricMode": True},
    }


def _is_free_of_rounding(matrix: Any) -> bool:
    """Whether each row is a number times small integers, as a finite-difference stencil is."""
    sizes = np.abs(_in_double(matrix.data))
    least = np.minimum.reduceat(np.where(sizes > 0, sizes, np.inf), matrix.indptr[:-1])
    ratios = sizes / np.repeat(least, np.diff(matrix.indptr))
    return bool(((ratios == np.rint(ratios)) & (ratios <= _LARGEST_EXACT_RATIO)).all())


def _distance_to_singular(matrix: Any, solve: Callable[..., np.ndarray], eps: float) -> float:
    """Estimate the relative change in the entries that leaves no digit of a solution.

    For `A v = r` and `A.T w = y`, changing each entry by a fraction `e` changes `y . v` by up to
    `e |w| . |A| |v|`. A random `r` brings out any vector that `A` nearly annihilates, and `y`
    points along `v`. Unlike a condition number, this is blind to the units of the rows and
    columns, so it passes penalty terms and materials of high contrast.

    Fill-in can round by more than `eps` of the entries. What `solve` really changed in `y . v` is
    `w . (r - A v)`, so that counts too.
    """
    n = matrix.shape[0]
    entries = _in_double(np.abs(matrix.data)), matrix.indices, matrix.indptr
    sizes = scipy.sparse.csr_array(entries, (n, n))
    with np.errstate(all="ignore"):
        row_units = sizes @ np.ones(n)
        column_units = (1 / row_units) @ sizes
        r = row_units * np.random.default_rng(0).uniform(-1, 1, n)
        v = _in_double(solve(r, "N"))
        growth = np.abs(v * column_units).max()
        if growth * np.sqrt(n) * np.finfo(matrix.dtype).eps < 1e-9:  # Not worth another solve.
            return np.inf
        r, v = r / growth, v / growth
        y = (v * column_units).conj() * column_units
        w = solve(y, "T")
        possible = np.sum(np.abs(w) * (sizes @ np.abs(v)))
        actual = np.abs(np.sum(w * (r - matrix @ v))) / eps
        distance = np.abs(np.sum(y * v)) / np.maximum(possible, actual)
    return float(distance) if np.isfinite(distance) else 0.0


class Factors:
    """The LU factors of a CSR matrix. If it has none, `fault` says why and solutions are NaN."""

    def __init__(self, matrix: Any) -> None:
        self._matrix, self._owner, self._dtype = matrix, _owner(), matrix.dtype
        self._held: list[Any] = []  # The only lasting reference to SciPy's object.
        self._owner.held_by[self] = self._held
        weakref.finalize(self, self._owner.jobs.put, self._held.clear)
        self.fault = self._factor()
        stored = 2 * matrix.nnz + 8 * matrix.shape[0] + sum(lu.nnz for lu in self._held)
        self.nbytes = _FIXED_BYTES + stored * (self._dtype.itemsize + 4)

    def _factor(self) -> str | None:
        matrix, eps = self._matrix, np.finfo(self._dtype).eps
        if not np.isfinite(matrix.data).all():
            return "holds NaN or infinity"
        if not np.diff(matrix.indptr).all():
            return f"is singular: row {np.diff(matrix.indptr).argmin()} is empty"
        if (distance := self._factor_in(matrix.dtype)) > _ROUNDING * eps:
            return None
        if eps > np.finfo(np.float64).eps:
            # Only finer factors can tell their own rounding from that of the matrix.
            distance = self._factor_in(np.promote_types(matrix.dtype, np.float64))
            is_regular = distance > _ROUNDING * np.finfo(np.float64).eps
            if distance > eps or (is_regular and _is_free_of_rounding(matrix)):
                return None
        self._owner.run(self._held.clear)
        if distance == 0:
            return "is singular"
        return (
            f"is singular as far as {matrix.dtype} can tell: a relative change of {distance:.0e} "
            "in its entries can change a solution entirely"
        )

    def _factor_in(self, dtype: np.dtype) -> float:
        """Replace the factors, and return how far they are from being singular."""
        self._dtype, columns = dtype, self._matrix.tocsc()
        options = options_for(self._matrix, columns)

        def factor() -> None:
            self._held.clear()
            self._held.append(
                scipy.sparse.linalg.splu(columns.astype(dtype, copy=False), **options)
            )

        try:
            self._owner.run(factor)
        except RuntimeError as error:
            # SuperLU has several messages for a singular matrix, and one of them is a misnomer.
            if "malloc" in str(error).lower():
                raise MemoryError(str(error)) from None
            return 0.0
        return _distance_to_singular(self._matrix, self._substitute, float(np.finfo(dtype).eps))

    def _substitute(self, b: np.ndarray, trans: str) -> np.ndarray:
        return self._held[0].solve(b.astype(self._dtype, copy=False), trans)

    def _refined(self, b: np.ndarray, trans: str) -> np.ndarray:
        """The solution in double precision, from factors in single precision."""
        matrix = _in_double(self._matrix.T if trans == "T" else self._matrix)
        x, last = np.zeros_like(b, matrix.dtype), np.full(b.shape[1], np.inf)
        for _ in range(_MOST_REFINEMENTS):
            residual = b - matrix @ x
            unit = np.abs(residual).max(axis=0) + np.finfo(np.float64).tiny
            step = self._substitute(residual / unit, trans) * unit
            x += step
            before, last = last, np.abs(step).max(axis=0)
            if not (last < before / 2).any():
                break
        return x

    def solve(self, b: np.ndarray, *, transposed: bool) -> np.ndarray:
        """The solutions for the columns of `b`, which is at least as precise as the matrix."""
        if self.fault:
            return not_a_number(b)
        if b.dtype.kind == "c" and self._dtype.kind != "c":
            real, imag = (self.solve(part, transposed=transposed) for part in (b.real, b.imag))
            return real + 1j * imag
        is_finer = np.finfo(b.dtype).bits > np.finfo(self._dtype).bits
        with np.errstate(all="ignore"):
            return (self._refined if is_finer else self._substitute)(b, "T" if transposed else "N")


def not_a_number(b: np.ndarray) -> np.ndarray:
    return np.full_like(b, complex("nan+nanj") if b.dtype.kind == "c" else np.nan)


def substitute(
    matrix: Any, b: np.ndarray, *, transposed: bool, lower: bool, unit_diagonal: bool
) -> np.ndarray:
    """Solve with a CSR matrix that holds zeros outside its triangle."""
    if not np.isfinite(matrix.data).all() or not (unit_diagonal or matrix.diagonal().all()):
        return not_a_number(b)
    matrix = matrix.astype(np.result_type(matrix.dtype, b.dtype, np.float64))
    matrix.eliminate_zeros()
    if unit_diagonal:
        matrix = matrix + scipy.sparse.eye_array(matrix.shape[0], format="csr")
    return scipy.sparse.linalg.spsolve_triangular(
        matrix.T if transposed else matrix,
        _in_double(b),
        lower=lower != transposed,
        overwrite_A=True,
        unit_diagonal=unit_diagonal,
    )

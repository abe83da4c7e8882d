"""Linear systems as block diagonal matrices, and their solutions as `custom_linear_solve`.

From `A x = b` follows `dx = inv(A) (db - dA x)`. JAX derives that from the product and a solver
for `A` and its transpose, so no solver is itself differentiated.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsparse._arrays import SparseArray
from jsparse._core._compat import inlined_jit, varying_axes
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.primitive import varying_like
from jsparse._ops.linalg_krylov import Iteration, LinearMap, iterate
from jsparse._ops.matmul_batches import Folding
from jsparse._patterns.bands import Bands
from jsparse._patterns.guards import raise_if_invalid
from jsparse._patterns.inspection import rows_for_products
from jsparse.primitives import indexing
from jsparse.primitives import linalg_direct as direct
from jsparse.primitives.indexing_rows import Rows
from jsparse.primitives.indexing_slots import Slots
from jsparse.primitives.matmul import matmul, oriented


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class System:
    """A square matrix, or a batch of them along one diagonal."""

    rows: Rows
    values: Array

    @classmethod
    def of(cls, op: str, a: SparseArray) -> "System":
        if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
            raise ValueError(f"{op}: a must be a square matrix or a batch, got shape {a.shape}")
        raise_if_invalid(op, a.pattern)
        dtype = accumulator(floating(a.dtype))
        rows = rows_for_products(op, a.pattern, dtype, tuple(range(a.ndim - 2)))
        return cls(rows, in_dtype(a.data, dtype))

    def times(self, x: Array, *, transposed: bool = False) -> Array:
        """The product with `x`, of shape `(blocks, n)` or `(blocks, n, sides)`."""
        flat = lax.collapse(x, 0, 2)
        values = in_dtype(self.values, x.dtype)
        return matmul(self.rows, values, flat, transposed=transposed).reshape(x.shape)

    def where(self, keep: Array) -> "System":
        return System(self.rows, jnp.where(keep, self.values, 0))


class Sides:
    """Lays right sides out as `(blocks, n, sides)`, with NumPy's broadcasting, and back."""

    def __init__(self, op: str, a: SparseArray, b: Array) -> None:
        self._n, self._is_vector = a.shape[-1], b.ndim == 1
        if b.shape[-2:][0] != self._n:
            advice = " For vectors in rows, pass b[..., None]." * (b.shape[-1] == self._n)
            raise ValueError(
                f"{op}: a has shape {a.shape}, so b must have shape ({self._n},) or "
                f"(..., {self._n}, k), got {b.shape}.{advice}"
            )
        try:
            batch = jnp.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        except ValueError:
            raise ValueError(
                f"{op}: the batch axes of a {a.shape} and b {b.shape} do not broadcast"
            ) from None
        self._columns = (*batch, self._n, 1 if self._is_vector else b.shape[-1])
        self._blocks, self._folding = math.prod(a.shape[:-2]), Folding.of(a.shape[:-2], batch)
        self.shape = self._columns[:-1] if self._is_vector else self._columns
        self.dtype = floating(jnp.result_type(a.data, b))

    def fold(self, b: Array) -> Array:
        columns = jnp.broadcast_to(b[..., None] if self._is_vector else b, self._columns)
        flat = self._folding.fold(in_dtype(columns, accumulator(self.dtype)))
        return flat.reshape(self._blocks, self._n, flat.shape[-1])

    def unfold(self, x: Array) -> Array:
        columns = self._folding.unfold(lax.collapse(x, 0, 2), *self._columns[-2:])
        return in_dtype(columns.reshape(self.shape), self.dtype)


def _solved(system: System, times: LinearMap, solver: Any, b: Array, transposed: bool) -> Array:
    if b.size == 0:
        return b
    return lax.custom_linear_solve(
        times,
        varying_like(b, system),
        lambda _, b: solver(b, transposed=transposed),
        lambda _, b: solver(b, transposed=not transposed),
    )


@functools.partial(inlined_jit, static_argnames="transposed")
def by_factors(system: System, b: Array, *, transposed: bool = False) -> Array:
    solver = functools.partial(direct.solve_on_host, direct.by_factors, system.rows, system.values)
    times = functools.partial(system.times, transposed=transposed)
    return _solved(system, times, solver, b, transposed)


@functools.partial(inlined_jit, static_argnames=("lower", "unit_diagonal"))
def by_substitution(system: System, b: Array, *, lower: bool, unit_diagonal: bool) -> Array:
    depth = (system.rows.entry_rows() - system.rows.cols) * (1 if lower else -1)
    part = system.where(depth >= int(unit_diagonal))
    host = functools.partial(direct.by_substitution, lower=lower, unit_diagonal=unit_diagonal)
    solver = functools.partial(direct.solve_on_host, host, part.rows, part.values)
    return _solved(
        part, lambda x: part.times(x) + x if unit_diagonal else part.times(x), solver, b, False
    )


@dataclasses.dataclass(frozen=True)
class _Stencil:
    """A matrix as whole diagonals. Its product reads no indices, and XLA vectorises it."""

    offsets: tuple[int, ...]
    values: Array  # For each diagonal, its entry in each row.

    def times(self, x: Array) -> Array:
        before, after = max(-min(self.offsets), 0), max(*self.offsets, 0)
        wide = jnp.pad(x.ravel(), (before, after))
        pairs = zip(self.offsets, self.values, strict=True)
        terms = (diagonal * wide[before + k :][: x.size] for k, diagonal in pairs)
        return functools.reduce(jnp.add, terms).reshape(x.shape)


def _operator(system: System, bands: Bands | None, transposed: bool) -> System | _Stencil:
    """The matrix or its transpose, laid out once for many products."""
    if bands is None:
        return System(*oriented(system.rows, system.values, transposed))
    values = indexing.gather(Slots.distinct(bands.source), system.values)
    values = values.reshape(len(bands.offsets), -1)
    if not transposed:
        return _Stencil(bands.offsets, values)
    # What wraps around lies outside the matrix, and is 0.
    by_column = [jnp.roll(diagonal, k) for k, diagonal in zip(bands.offsets, values, strict=True)]
    return _Stencil(tuple(-k for k in bands.offsets), jnp.stack(by_column))


def _jacobi(system: System, like: Array) -> LinearMap:
    diagonal = system.where(system.rows.entry_rows() == system.rows.cols).times(jnp.ones_like(like))
    inverse = 1 / jnp.where(diagonal == 0, 1, diagonal)
    return lambda r: inverse * r


def by_iteration(
    system: System,
    bands: Bands | None,
    b: Array,
    guess: Array | None,
    given: Any,
    *,
    how: Iteration,
    jacobi: bool,
) -> Array:
    """`given` is None or a preconditioner, which takes and gives the shape `(blocks, n)`."""
    if how.method != "cg" and any(map(varying_axes, jax.tree.leaves((system, b)))):
        raise NotImplementedError(
            f"solve: JAX's {how.method} runs on data that varies over a shard_map only with "
            "check_vma=False. Pass that to shard_map, or use method='direct' or 'cg'."
        )

    def solver(b: Array, *, transposed: bool) -> Array:
        ours = _operator(System(system.rows, in_dtype(system.values, b.dtype)), bands, transposed)
        sizes = dataclasses.replace(ours, values=jnp.abs(ours.values))
        column = b[..., 0]
        precondition = _jacobi(system, column) if jacobi else given
        if transposed and given is not None:
            precondition = _transpose(given, column, is_hermitian=how.method == "cg")
        one = functools.partial(iterate, how, ours.times, sizes.times, precondition)
        start = None if transposed else guess
        if b.shape[-1] == 1:
            return one(column, None if start is None else start[..., 0])[..., None]
        return jax.vmap(one, -1, -1)(b, start)

    return _solved(system, system.times, solver, b, False)


compiled_iteration = inlined_jit(by_iteration, static_argnames=("how", "jacobi"))


def _transpose(function: LinearMap, like: Array, *, is_hermitian: bool) -> LinearMap:
    if is_hermitian:
        return lambda r: function(r.conj()).conj()
    # Unlike `linear_transpose`, this takes functions with loops in them.
    return lambda r: jax.vjp(function, jnp.zeros_like(like))[1](r)[0]

"""Runs JAX's Krylov solvers, and believes only the residual that their answer really leaves.

They report neither failure nor breakdown, and the residual that they track drifts from the true
one. Vectors here have the shape `(blocks, n)`, and each block is judged by itself.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.sparse import linalg as solvers

LinearMap = Callable[[Array], Array]

METHODS = ("cg", "bicgstab", "gmres")
_MOST_PASSES = 4  # Of CG or BiCGSTAB: the first, and those that make up for its drift.
_MOST_DRIFT = 1000  # In units of the rounding error of one product.


class Iteration(NamedTuple):
    method: str
    rtol: float
    maxiter: int | None
    restart: int


class _Progress(NamedTuple):
    x: Array
    residual: Array
    size: Array  # The residual's norm.
    noise: Array  # What rounding alone adds to that norm.
    is_converged: Array


def _norms(vectors: Array) -> Array:
    return jnp.linalg.norm(vectors, axis=1, keepdims=True)


def _scaled(vectors: Array, factors: Array) -> Array:
    return vectors * factors.astype(vectors.dtype)


def _or_one(sizes: Array) -> Array:
    return jnp.where(sizes > 0, sizes, 1)


def _correction(
    how: Iteration, times: LinearMap, precondition: LinearMap | None, r: Array, tol: Array
) -> Array:
    """One pass of CG or BiCGSTAB, or one cycle of GMRES, for a residual of unit size."""
    if how.method != "gmres":
        solver = solvers.cg if how.method == "cg" else solvers.bicgstab
        maxiter = how.maxiter or min(10 * r.size, 2**31 - 1)
        return solver(times, r, tol=0.0, atol=tol, maxiter=maxiter, M=precondition)[0]
    # Preconditioning from the right keeps the residual that GMRES minimises the true one. When JAX
    # ends a cycle early, it adds a stray basis vector of the residual's size to `y`. A tiny
    # operator makes `y` so large that this is lost in rounding.
    right = precondition or (lambda y: y)
    shrink = 4 * jnp.finfo(r.dtype).eps / _or_one(jnp.linalg.norm(times(right(r))))
    y, _ = solvers.gmres(
        lambda y: _scaled(times(right(y)), shrink),
        r,
        tol=0.0,
        atol=tol,
        restart=how.restart,
        maxiter=1,
        solve_method="incremental",
    )
    return right(_scaled(y, shrink))


def iterate(
    how: Iteration,
    times: LinearMap,
    sizes_times: LinearMap,
    precondition: LinearMap | None,
    b: Array,
    guess: Array | None,
) -> Array:
    """Solve `times(x) = b`, or give NaN. `sizes_times` multiplies by the absolute values."""
    eps = jnp.finfo(b.dtype).eps
    unit = _or_one(jnp.abs(b).max(axis=1, keepdims=True))  # Squares must not overflow or vanish.
    b = b / unit.astype(b.dtype)
    goal = how.rtol * _norms(b)

    def judged(x: Array) -> _Progress:
        product, spread = times(x), sizes_times(jnp.abs(x))
        size, noise = _norms(b - product), eps * _norms(spread)
        # Rounding excuses a residual, unless `x` has grown along a vector that the matrix
        # annihilates, which is what a singular matrix leads to.
        energy = jnp.abs(jnp.sum(x.conj() * product, axis=1, keepdims=True))
        is_sound = energy > eps * jnp.sum(jnp.abs(x) * spread, axis=1, keepdims=True)
        is_converged = size <= goal + jnp.where(is_sound, noise, 0)
        return _Progress(x, b - product, size, noise, is_converged & jnp.isfinite(size))

    def is_worth_another(state: tuple[_Progress, Array, Array]) -> Array:
        now, size_before, passes = state
        if how.method == "gmres":
            helps = (now.size < size_before) & (passes < (how.maxiter or min(10 * b.size, 2**30)))
        else:
            # A pass that ran out of the iterations it was allowed gets no more.
            has_drifted = now.size <= 2 * goal + _MOST_DRIFT * now.noise
            helps = (has_drifted | (how.maxiter is None)) & (now.size < size_before / 2)
            helps &= passes < _MOST_PASSES
        return jnp.any(~now.is_converged & (helps | (passes == 0)) & jnp.isfinite(now.size))

    def improve(state: tuple[_Progress, Array, Array]) -> tuple[_Progress, Array, Array]:
        now, _, passes = state
        is_open = ~now.is_converged & jnp.isfinite(now.size) & (now.size > 0)
        size = jnp.where(is_open, now.size, 1)
        tol = jnp.where(is_open, jnp.maximum(goal, now.noise / 4) / size, 1).min()
        r = jnp.where(is_open, _scaled(now.residual, 1 / size), 0)
        step = _correction(how, times, precondition, r, jnp.maximum(tol, eps / 4))
        return judged(now.x + jnp.where(is_open, _scaled(step, size), 0)), now.size, passes + 1

    zeros, size = jnp.zeros_like(b), _norms(b)
    start = _Progress(zeros, b, size, jnp.zeros_like(size), jnp.zeros_like(size, bool))
    if guess is not None:
        # Tangents come through here too, and for them the guess is usually worse than none.
        guessed = judged(guess / unit.astype(b.dtype))
        pairs = zip(guessed, start, strict=True)
        start = _Progress(*(jnp.where(guessed.size < size, one, other) for one, other in pairs))
    end = lax.while_loop(is_worth_another, improve, (start, size, jnp.int32(0)))[0]
    return _scaled(end.x, jnp.where(end.is_converged, unit, jnp.nan))

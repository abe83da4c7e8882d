"""Linear solves on generated grids, beside SciPy's.

`solve_with_gradients` factors in every call. The peer `scipy` is one `splu` and one solve, with no
gradient. `scipy tuned` is the same with the options that jsparse gives SuperLU for that matrix.
The iterative solvers run to the same residual, so they take about as many iterations as SciPy's.
"""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import jsparse
from benchmarks.peers import random, to_jax
from benchmarks.timing import Contender, Race, jitted
from jsparse.kernels.superlu import options_for

RTOL = 1e-4


def on_grid(side: int, rank: int, weights: list[float], offsets: list[int]) -> Any:
    """The sum of one stencil along each axis."""
    matrix = line = scipy.sparse.diags_array(weights, offsets=offsets, shape=(side, side))
    for _ in range(rank - 1):
        matrix = scipy.sparse.kronsum(matrix, line, "csr")
    matrix = scipy.sparse.csr_array(matrix, dtype=np.float32)
    matrix.eliminate_zeros()
    return matrix


def laplacian(side: int, rank: int) -> Any:
    return on_grid(side, rank, [-1.0, 2.0, -1.0], [-1, 0, 1])


def convection(side: int, rank: int) -> Any:
    """Second-order upwind differences, whose pattern is not symmetric."""
    return on_grid(side, rank, [0.15, -1.6, 2.45, -1.0], [-2, -1, 0, 1])


def solve_with_gradients(matrix: Any) -> Iterator[Contender]:
    def loss(a: Any, b: Any) -> Any:
        x = jsparse.linalg.solve(a, b)
        return (x**2).sum(), x

    b, columns = random(matrix.shape[0]), matrix.tocsc()
    step = jsparse.grad(loss, (0, 1), has_aux=True)
    compiled = jitted("jsparse", step, jsparse.from_scipy(matrix), *to_jax(b))

    def afresh() -> Any:
        jsparse.linalg.clear_factors()
        return compiled.run()

    yield Contender("jsparse", afresh, read=lambda out: out[1])
    yield Contender("scipy", lambda: scipy.sparse.linalg.splu(columns).solve(b))
    if tuned := options_for(matrix, columns):
        yield Contender("scipy tuned", lambda: scipy.sparse.linalg.splu(columns, **tuned).solve(b))


def iterative(method: str, matrix: Any) -> Iterator[Contender]:
    def ours(a: Any, b: jax.Array) -> jax.Array:
        return jsparse.linalg.solve(a, b, method, rtol=RTOL)

    b, theirs = random(matrix.shape[0]), getattr(scipy.sparse.linalg, method)
    yield jitted("jsparse", ours, jsparse.from_scipy(matrix).freeze(), *to_jax(b))
    yield Contender("scipy", lambda: theirs(matrix, b, rtol=RTOL)[0])


def races(options: Any) -> Iterator[Race]:
    def grids(*cases: tuple[Any, int, int]) -> Iterator[tuple[str, Any]]:
        for make, side, rank in cases:
            side = max(int(side * options.scale ** (1 / rank)), 3)
            yield f"{make.__name__} {side}^{rank}", make(side, rank)

    if options.wants(work := "solve_with_gradients"):
        cases = (laplacian, 100, 2), (laplacian, 300, 2), (laplacian, 24, 3), (convection, 200, 2)
        for name, matrix in grids(*cases):
            yield Race(work, name, list(solve_with_gradients(matrix)), tolerance=1e-3)
    for method, cases in {
        "cg": [(laplacian, side, 3) for side in (32, 64, 100)],
        "bicgstab": [(convection, 48, 3)],
        "gmres": [(convection, 48, 3)],
    }.items():
        for name, matrix in grids(*cases) if options.wants(method) else ():
            yield Race(method, name, list(iterative(method, matrix)), tolerance=1e-2)

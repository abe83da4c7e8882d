"""Linear solvers and norms."""

from jsparse._interop.lineax import as_lineax
from jsparse._ops.linalg_norm import norm
from jsparse._ops.linalg_solve import (
    Factorization,
    clear_factors,
    factorize,
    solve,
    solve_triangular,
)

__all__ = [
    "Factorization",
    "as_lineax",
    "clear_factors",
    "factorize",
    "norm",
    "solve",
    "solve_triangular",
]

"""Linear solvers and norms."""

import typing

from jsparse._arrays import advice as _advice
from jsparse._interop.lineax import as_lineax
from jsparse._ops.linalg_norm import norm
from jsparse._ops.linalg_solve import (
    Factorization,
    clear_factors,
    factorize,
    solve,
    solve_triangular,
)

if not typing.TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> typing.NoReturn:
        _advice.missing_function(__name__, name)


__all__ = [
    "Factorization",
    "as_lineax",
    "clear_factors",
    "factorize",
    "norm",
    "solve",
    "solve_triangular",
]

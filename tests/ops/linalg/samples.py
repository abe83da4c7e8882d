import jax
import jax.numpy as jnp
import numpy as np

import jsparse
from jsparse import linalg
from tests.generic.sample import Dense, Sample, Sparse

SQUARE = {"coo": (4, 4), "csr": (4, 4), "batched_csr": (3, 4, 4)}
SHIFT = 8  # More than the rest of any row.


def shifted(a):
    """A random pattern is singular, so the samples solve with a large diagonal added."""
    diagonal = np.broadcast_to(SHIFT * np.eye(4, dtype=a.dtype), a.shape)
    return a + jsparse.to_sparse_coo(diagonal)


def system(op, layout, sides, solver, reference=jnp.linalg.solve, note="", **fields):
    return Sample(
        op,
        (Sparse(layout, SQUARE[layout]), Dense(sides)),
        lambda a, b: solver(shifted(a), b),
        lambda a, b: reference(a.dense + SHIFT * np.eye(4), b),
        note,
        **fields,
    )


def solved(layout, sides, **fields):
    return system("solve", layout, sides, linalg.solve, **fields)


def by_conjugate_gradients(layout):
    return system(
        "solve",
        layout,
        (4,),
        lambda a, b: linalg.solve(a + a.T, b, "cg", preconditioner="jacobi", rtol=0),
        lambda a, b: jnp.linalg.solve(a + a.T, b),
        "cg",
    )


def factored(layout, sides, **fields):
    def solver(a, b):
        return linalg.factorize(a).solve(b, "T")

    return system(
        "factorize", layout, sides, solver, lambda a, b: jnp.linalg.solve(a.mT, b), **fields
    )


def substituted(layout, sides, lower, **fields):
    return system(
        "solve_triangular",
        layout,
        sides,
        lambda a, b: linalg.solve_triangular(a, b, lower),
        lambda a, b: jax.scipy.linalg.solve_triangular(a, b, lower=lower),
        **fields,
    )


def norm(layout, ord, axis, **fields):
    def reference(x):
        # NumPy's norms have no derivative at 0, which is what a slice without entries has.
        is_used = x.stored.any(axis, keepdims=True)
        norms = jnp.linalg.norm(jnp.where(is_used, x.dense, 1), ord, axis)
        return norms * is_used.reshape(norms.shape)

    def call(x):
        return linalg.norm(x, ord, axis)

    return Sample("norm", (Sparse(layout),), call, reference, f"{ord}-{axis}", **fields)


SAMPLES = [
    solved("csr", (4,)),
    solved("batched_csr", (3, 4, 2)),
    solved("coo", (4, 2), is_redundant=True),
    by_conjugate_gradients("coo"),
    factored("coo", (4, 2)),
    factored("csr", (4,), is_redundant=True),
    factored("batched_csr", (4, 2), is_redundant=True),
    substituted("csr", (4, 2), lower=True),
    substituted("coo", (4,), lower=False, is_redundant=True),
    substituted("batched_csr", (3, 4, 2), lower=False, is_redundant=True),
    norm("csr", None, 1),
    norm("coo", 1, (0, 1)),
    norm("batched_csr", np.inf, (1, 2), is_redundant=True),
    norm("hybrid", 3, 0, is_redundant=True),
]

"""Takes a block diagonal system to SciPy on the host, from inside a compiled program."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.experimental.buffer_callback import buffer_callback

from jsparse._core.primitive import varying_like
from jsparse._core.status import error_of
from jsparse.kernels import superlu
from jsparse.kernels.cpu.calls import status_or_valid
from jsparse.kernels.superlu_cache import Matrix, factors_of
from jsparse.primitives.indexing_rows import Rows

HostSolver = Callable[..., np.ndarray]  # Of a `Matrix`, right sides and `transposed=`.


def by_factors(matrix: Matrix, b: np.ndarray, *, transposed: bool) -> np.ndarray:
    return factors_of(matrix).solve(b, transposed=transposed)


def by_substitution(matrix: Matrix, b: np.ndarray, **how: bool) -> np.ndarray:
    return superlu.substitute(matrix.to_scipy(), b, **how)


def block_of(offsets: Any, cols: Any, values: Any, block: int, n: int) -> Matrix:
    """One of the `n` x `n` matrices along the diagonal."""
    offsets = offsets[block * n : (block + 1) * n + 1]
    entries = slice(offsets[0], offsets[-1])
    if block == 0:
        return Matrix(values[entries], cols[entries], offsets)
    return Matrix(values[entries], cols[entries] - block * n, offsets - offsets[0])


def _solve_each(solver: HostSolver, transposed: bool, *operands: Any) -> np.ndarray:
    """All operands lead with the axes of `vmap`, which have length 1 where they are shared."""
    *buffers, b = map(np.asarray, operands)
    *_, blocks, n, _ = b.shape
    batch = np.broadcast_shapes(*(buffer.shape[:-1] for buffer in buffers))
    buffers = [np.broadcast_to(buffer, (*batch, buffer.shape[-1])) for buffer in buffers]
    b = np.broadcast_to(b, np.broadcast_shapes(b.shape, (*batch, 1, 1, 1)))
    out = np.empty(b.shape, b.dtype)
    # The backward pass starts with the factors that the cache has seen last.
    for *index, block in list(np.ndindex(*batch, blocks))[:: -1 if transposed else 1]:
        status, offsets, cols, values = (buffer[tuple(index)] for buffer in buffers)
        own = (i if size > 1 else slice(None) for i, size in zip(index, batch, strict=True))
        served = (*own, block)
        sides = np.moveaxis(b[served], -2, 0)
        if error_of(status):
            x = superlu.not_a_number(sides)
        else:
            matrix = block_of(offsets, cols, values, block, n)
            x = solver(matrix, sides.reshape(n, -1), transposed=transposed)
        with np.errstate(over="ignore"):
            out[served] = np.moveaxis(x.reshape(sides.shape), 0, -2)
    return out


def _on_cpu(function: Callable[..., np.ndarray], result: Any, *operands: Array) -> Array:
    # `pure_callback` would pass the operands through `device_put` on one of XLA's threads. That
    # can wait for the very pool that it runs on, and knows nothing of a `jax.enable_x64` block.
    def write(_: Any, out: Any, *buffers: Any) -> None:
        np.asarray(out)[...] = function(*buffers)

    return buffer_callback(write, result, vmap_method="expand_dims")(*operands)


def _on_accelerator(function: Callable[..., np.ndarray], result: Any, *operands: Array) -> Array:
    return jax.pure_callback(function, result, *operands, vmap_method="expand_dims")


def solve_on_host(
    solver: HostSolver, rows: Rows, values: Array, b: Array, *, transposed: bool
) -> Array:
    """The solutions for `b`, of shape `(blocks, n, sides)`. It has no derivative of its own."""
    function = functools.partial(_solve_each, solver, transposed)
    result = jax.ShapeDtypeStruct(b.shape, b.dtype)
    x = lax.platform_dependent(
        *(status_or_valid(rows.status), rows.offsets, rows.cols, values, b),
        cpu=functools.partial(_on_cpu, function, result),
        default=functools.partial(_on_accelerator, function, result),
    )
    return varying_like(x, b)

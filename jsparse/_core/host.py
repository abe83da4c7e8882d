"""Moves known buffers between NumPy and JAX. Unlike a JAX op, nothing here compiles."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core._compat import eagerly
from jsparse._core.dtypes import accumulator

_ALIGNMENT = 64  # JAX takes over a buffer that is aligned so, where it would copy another.


def is_known(tree: Any) -> bool:
    """Whether every leaf is a concrete value."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def suits_numpy(tree: Any) -> bool:
    """Whether every leaf is concrete, and would lose no sharding on its way through NumPy."""
    arrays = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, Array)]
    return is_known(arrays) and all(array.sharding.num_devices == 1 for array in arrays)


def to_device(tree: Any, beside: Any = None) -> Any:
    """NumPy arrays as JAX arrays of the same dtypes, on any device that `beside` is committed to.

    JAX may take over their memory, so nobody else may hold them.
    """
    is_placed = isinstance(beside, Array) and suits_numpy(beside) and beside.committed
    with eagerly(), jax.enable_x64(True):
        return jax.device_put(tree, next(iter(beside.devices())) if is_placed else None)


def uncommitted(tree: Any) -> Any:
    """The same known buffers, free to go to any device. `jax.set_mesh` commits all results."""

    def is_committed(leaf: Any) -> bool:
        return isinstance(leaf, Array) and leaf.committed

    if not any(map(is_committed, jax.tree.leaves(tree))):
        return tree
    return jax.tree.map(lambda x: to_device(np.array(x)) if is_committed(x) else x, tree)


def copied(tree: Any) -> Any:
    """The same known buffers in memory of their own, so that donating either spares the other."""
    with eagerly():
        return jax.device_put(tree, may_alias=False)


def with_padding(count: int, shape: tuple[int, ...], dtype: Any, fill: int = 0) -> np.ndarray:
    """A new buffer that holds `fill` from `count` on, and nothing yet before that."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    buffer = memory[start : start + size].view(dtype).reshape(shape)
    buffer[count:] = fill
    return buffer


def padded(buffer: np.ndarray, size: int, fill: int = 0) -> np.ndarray:
    """A copy of `buffer`, cut or padded to `size` entries."""
    out = with_padding(len(buffer), (size, *buffer.shape[1:]), buffer.dtype, fill)
    out[: len(buffer)] = buffer[:size]
    return out


def counts_as_nonzero(values: np.ndarray) -> np.ndarray:
    """`values != 0` as XLA has it on a CPU, where a subnormal number is 0."""
    if values.dtype.kind == "c":
        return counts_as_nonzero(values.real) | counts_as_nonzero(values.imag)
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return values != 0
    wide = values.astype(accumulator(values.dtype), copy=False)
    return ~(np.abs(wide) < np.finfo(wide.dtype).tiny)

"""Keeps the caller's JAX modes from changing what our own code means."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

_NEED_X64 = tuple(map(np.dtype, ("float64", "complex128", "int64", "uint64")))


@contextlib.contextmanager
def standard_modes(*operands: Any) -> Iterator[None]:
    """JAX's usual promotion rules, with 64 bits if any operand has them.

    Strict promotion is a check on the caller's arguments, which the ops make before they get here.
    An array of 64 bits outlives the `enable_x64` block that it was made in.
    """
    is_wide = any(operand.dtype in _NEED_X64 for operand in operands)
    with (
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.enable_x64(True) if is_wide else contextlib.nullcontext(),
    ):
        yield

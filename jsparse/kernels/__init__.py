"""Hand-written kernels. They take raw buffers and know nothing of arrays or autodiff."""

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

UNMARKED = -1  # The second number of a tally, while nothing has gone wrong.


class UnsupportedError(Exception):
    """A kernel cannot serve a call. The message says why."""


def require_real_float(dtype: DTypeLike) -> None:
    """Refuse dtypes other than the four that kernels compute on."""
    if dtype not in (jnp.float32, jnp.float64, jnp.bfloat16, jnp.float16):
        raise UnsupportedError(
            f"it takes float32, float64, bfloat16 and float16, not {np.dtype(dtype)}"
        )


def accumulator(dtype: DTypeLike) -> np.dtype:
    """The dtype in which values of `dtype` are summed."""
    if jnp.issubdtype(dtype, jnp.floating) and np.dtype(dtype).itemsize < 4:
        return np.dtype(np.float32)
    return np.dtype(dtype)

"""The dtypes that values are computed in."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jsparse._core.errors import UnsupportedError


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


def floating(dtype: np.dtype) -> np.dtype:
    """The dtype that JAX gives to, say, the sine of an array of `dtype`."""
    if jnp.issubdtype(dtype, jnp.inexact):
        return dtype
    return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)


def in_dtype(array: Array, dtype: np.dtype) -> Array:
    return array if array.dtype == dtype else array.astype(dtype)

"""Long sums for the XLA lowerings, whose scatter and matrix product add terms in sequence."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jsparse._core.dtypes import accumulator
from jsparse._core.loops import flushed, is_long
from jsparse._core.platforms import scan_taps

_PLATFORMS_WITH_FLOAT64 = ("cpu", "gpu")
_BLOCK = 2048  # XLA sums this many numbers accurately, whatever it fuses them with.


def long_accumulator(dtype: DTypeLike, terms: Any) -> np.dtype:
    """The dtype in which to add this many terms in sequence. Use it with 64-bit types enabled."""
    if not is_long(terms, dtype) or jax.default_backend() not in _PLATFORMS_WITH_FLOAT64:
        return accumulator(dtype)
    return np.promote_types(accumulator(dtype), np.float64)


def sum_axes(x: Array, axes: tuple[int, ...], dtype: DTypeLike) -> Array:
    """`jnp.sum` that keeps the axes, for a result of `dtype`.

    XLA may fuse a plain sum with a product before it into a matrix product, which is less accurate.
    """
    terms = math.prod(x.shape[axis] for axis in axes)
    with jax.enable_x64(True):
        wide = long_accumulator(dtype, terms)
        return jnp.sum(x.astype(wide), axes, wide, keepdims=True).astype(dtype)


def sum_rows(x: Array, dtype: DTypeLike) -> Array:
    """The sum of each row of a matrix, which stays in its own dtype for blocks of a row."""
    height, width = x.shape
    if isinstance(width, int) and width <= _BLOCK:
        return jnp.sum(x, 1).astype(dtype)
    if isinstance(width, int) and (block := math.gcd(width, _BLOCK)) >= 32:
        x = jnp.sum(x.reshape(height, width // block, block), 2)
    with jax.enable_x64(True):
        wide = long_accumulator(dtype, width)
        return jnp.sum(x.astype(wide), 1).astype(dtype)


def sum_over_taps(term: Callable[[Any], Array], start: Array, taps: Any, dtype: DTypeLike) -> Array:
    """`start` plus `term(tap)` for each tap along the first axis of `taps`, as `dtype`."""
    if is_long(jax.tree.leaves(taps)[0].shape[0], dtype):

        def add(state: Any, tap: Any) -> tuple[Any, None]:
            return flushed(state[0], state[1] + term(tap)), None

        return lax.scan(add, (start, jnp.zeros_like(start)), taps)[0][0].astype(dtype)
    return scan_taps(lambda total, tap: (total + term(tap), None), start, taps)[0].astype(dtype)

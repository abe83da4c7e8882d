"""Keeps padding inert.

A pattern's *tally* is two int32s: the count of stored entries, and a mark that says if
something went wrong under `jit`. Primitives take None for a tally known to be full and unmarked.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jsparse.kernels import UNMARKED


def filler(tally: Array | None, dtype: Any) -> Array:
    """What a position without an entry reads: 0, or NaN once the pattern is marked."""
    if tally is None or not jnp.issubdtype(dtype, jnp.inexact):
        return jnp.zeros((), dtype)
    nan = complex("nan+nanj") if jnp.issubdtype(dtype, jnp.complexfloating) else jnp.nan
    return jnp.where(tally[1] == UNMARKED, jnp.zeros((), dtype), jnp.asarray(nan, dtype))


def tainted(tally: Array | None, values: Array) -> Array:
    """`values`, or NaN if the pattern is marked. Unlike a mask, a product does so transposed."""
    if tally is None:
        return values
    real = jnp.finfo(values.dtype).dtype
    factor = 1 + filler(tally, real)
    if real == values.dtype:
        return values * factor
    return lax.complex(values.real * factor, values.imag * factor)


def fill_padding(tally: Array | None, values: Array, fill: Any) -> Array:
    """`values` with `fill` for padding. All of a marked pattern counts as padding."""
    if tally is None:
        return values
    count = jnp.where(tally[1] == UNMARKED, tally[0], 0)
    stored = lax.broadcasted_iota(jnp.int32, values.shape, 0) < count
    return jnp.where(stored, values, jnp.asarray(fill, values.dtype))


def seal(tally: Array | None, values: Array) -> Array:
    """`values` with 0 for padding, or all NaN if the pattern is marked."""
    return fill_padding(tally, values, filler(tally, values.dtype))

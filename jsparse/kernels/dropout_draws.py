"""Which values or attention weights dropout keeps, as XLA and both GPU dialects work it out.

`cpu/src/dropout_draws.h` has the same hash.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

DRAWS = 1 << 24  # How many values a draw can take.


class Dropout(NamedTuple):
    """Two random int32 for each head and row, and the least draw that is kept, of shape `(1,)`.

    A row counts from its start, one step for each column. Its salt tells it apart from any other
    row that passes the same counts.
    """

    starts: Any
    salts: Any
    threshold: Any


def least_kept(rate: Array) -> Array:
    """The threshold that drops this share of the draws."""
    return jnp.round(rate.astype(jnp.float32) * DRAWS).astype(jnp.int32)


def factor_on_kept(rate: Array) -> Array:
    """`1 / (1 - rate)`, which makes up for what is dropped. A rate out of range gives NaN."""
    return 1 / jnp.where((rate >= 0) & (rate <= 1), jnp.where(rate == 1, 1, 1 - rate), jnp.nan)


def is_kept(start: Array, salt: Array, col: Array, threshold: Array) -> Array:
    """All are int32, which wraps around. The masks make the shifts logical."""
    word = (start + col) * 0x61C88647
    word = (word ^ (word >> 16 & 0xFFFF) ^ salt) * 0x21F0AAAD
    word = (word ^ (word >> 15 & 0x1FFFF)) * 0x735A2D97
    return (word >> 8 & DRAWS - 1) >= threshold


def if_kept(kept: Array | None, numbers: Array) -> Array:
    """`numbers`, times 0 where they are dropped. `kept` is None in a call without dropout."""
    return numbers if kept is None else jnp.where(kept, numbers, 0 * numbers)

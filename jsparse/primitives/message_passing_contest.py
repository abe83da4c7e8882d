"""Finds the edge with each node's best message in XLA, from one block of edges at a time."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core.dtypes import accumulator
from jsparse._core.limits import MAX_INDEX
from jsparse._core.loops import loop
from jsparse.primitives.indexing_masked import gather_or_zero
from jsparse.primitives.matmul_lanes import in_any_batch

_DROP: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}


def _rank_dtype(dtype: Any) -> np.dtype:
    if jnp.issubdtype(dtype, jnp.integer):
        return np.dtype(dtype)
    return np.dtype(np.int64 if dtype == np.float64 else np.int32)


def _ranks(messages: Array, largest: bool) -> Array:
    """Integers that are larger for better messages. A NaN is the best, and both zeros are equal."""
    dtype = _rank_dtype(messages.dtype)
    if not jnp.issubdtype(messages.dtype, jnp.floating):
        return messages.astype(dtype) if largest else ~messages.astype(dtype)
    wide = messages.astype(accumulator(messages.dtype))
    size = lax.bitcast_convert_type(jnp.abs(wide), dtype)
    signed = jnp.where((wide > 0) if largest else (wide < 0), size, -size)
    return jnp.where(jnp.isnan(wide), jnp.iinfo(dtype).max, signed)


def _computed_once(ranks: Array, numbers: Array) -> Array:
    """XLA copies cheap arithmetic into each of its users, where it may round in different ways.

    On a CPU it drops barriers before that, but it cannot see through a loop that never runs.
    """

    def through_a_loop() -> Array:
        return loop(in_any_batch(jnp.any(numbers < -1)), lambda _, x: ~x, ranks)

    return lax.platform_dependent(
        cpu=through_a_loop, default=lambda: lax.optimization_barrier(ranks)
    )


class Contest(NamedTuple):
    """The best rank so far in each column of each node, and the first edge that has it.

    Blocks must come last first. An edge that equals the best so far is then the winner so far.
    Maxima and minima do not depend on the order of their terms, so a GPU repeats the result.
    """

    best: Array
    first: Array

    @classmethod
    def start(cls, shape: tuple[int, ...], dtype: Any) -> Self:
        ranks = _rank_dtype(dtype)
        return cls(
            jnp.full(shape, jnp.iinfo(ranks).min, ranks), jnp.full(shape, MAX_INDEX, "int32")
        )

    def after(self, nodes: Array, numbers: Array, messages: Array, largest: bool) -> "Contest":
        """With the messages of the edges `numbers`, but for those whose node is out of range."""
        if self.best.size == 0:
            return self
        ranks = _computed_once(_ranks(messages, largest), numbers)
        best = self.best.at[nodes].max(ranks, **_DROP)
        numbers = jnp.expand_dims(numbers, range(1, ranks.ndim))
        claims = jnp.where(ranks == gather_or_zero(best, nodes), numbers, MAX_INDEX)
        return Contest(best, self.first.at[nodes].min(claims, **_DROP))

    def winners(self) -> Array:
        """-1 for a node without edges."""
        return jnp.where(self.first == MAX_INDEX, -1, self.first)

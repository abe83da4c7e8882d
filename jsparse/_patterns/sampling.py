"""Random patterns, in which every set of `count` positions is equally likely.

Positions are drawn independently, and the first `count` distinct ones are kept. If there are too
few, all are drawn again. Neither step favours any position, and neither visits the whole grid.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsparse._core.status import make_status
from jsparse._patterns.coo import CooPattern, unravel
from jsparse._patterns.index_op import index_op
from jsparse.primitives import indexing_patterns
from jsparse.primitives.construct import uniform_indices
from jsparse.primitives.indexing_masked import Coordinates, gather_or_zero


def _draws_for(count: int, size: int) -> int:
    """How many draws nearly always reach `count` of `size` positions, for up to half of them."""
    repeats = max(-size * math.log1p(-count / size) - count, 0) if size < 2**100 else 0
    return count + math.ceil(repeats + 4 * math.sqrt(repeats)) + 1


def _distinct_positions(key: Array, extents: tuple[int, ...], count: int) -> Coordinates:
    draws = _draws_for(count, math.prod(extents))

    def attempt(key: Array) -> tuple[Any, ...]:
        key, spare = jax.random.split(key)
        words = jax.random.bits(key, (2, len(extents), draws), jnp.uint32)
        drawn = uniform_indices(words, extents=extents)
        return spare, *indexing_patterns.merge_duplicates(drawn, extents=extents)

    _, slots, _, distinct = lax.while_loop(
        lambda state: state[2] < count, lambda state: attempt(state[0]), attempt(key)
    )
    turns = jnp.arange(draws, dtype=jnp.int32)
    first_turn = jnp.full(draws, draws, jnp.int32).at[slots].min(turns)
    first_turns, _ = indexing_patterns.compact(first_turn[slots] == turns, size=count)
    kept, _ = indexing_patterns.compact(first_turn <= first_turns[-1], size=count)
    return tuple(gather_or_zero(axis, kept) for axis in distinct)


def is_mostly_stored(extents: tuple[int, ...], count: int) -> bool:
    """Whether it is less work to draw the positions that are left out."""
    return 2 * count > math.prod(extents)


@index_op()
def random_pattern(key: Array, *, extents: tuple[int, ...], count: int) -> CooPattern:
    """`count` must be at least 1."""
    if not is_mostly_stored(extents, count):
        return CooPattern(_distinct_positions(key, extents, count), make_status(count), extents)
    size = math.prod(extents)
    keep = jnp.ones(size, bool)
    if count < size:
        keep = keep.at[_distinct_positions(key, (size,), size - count)].set(False)
    positions, _ = indexing_patterns.compact(keep, size=count)
    return CooPattern(unravel(positions, extents), make_status(count), extents)

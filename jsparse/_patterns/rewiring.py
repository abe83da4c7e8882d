"""A matrix's pattern with its weakest entries moved to other positions."""

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._core.status import BAD_REWIRE_COUNT, make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.build import narrowed
from jsparse._patterns.convert import in_layout_of
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.find import find_entries
from jsparse._patterns.index_op import index_op
from jsparse.primitives import indexing_patterns, indexing_rewiring


@index_op()
def rewired(
    pattern: Pattern,
    values: Array,
    count: Array,
    factors: tuple[Array, Array] | None,
    key: Array | None,
) -> tuple[Pattern, Array]:
    """The new pattern, and the old entry at each of its positions, or -1.

    It regrows by the product of `factors`, or at random from `key`.
    """
    count, nnz, extents = narrowed(count), pattern.status[0], pattern.shape
    is_bad = (count < 0) | (count > nnz)
    status = make_status(nnz, pattern.error, jnp.where(is_bad, BAD_REWIRE_COUNT, 0))
    if pattern.capacity == 0 or 0 in extents:
        same = type(pattern)(pattern.buffers, status, extents)
        return same, jnp.full(pattern.capacity, -1, jnp.int32)
    # An invalid pattern may have no room to regrow in, and the search would then never end.
    count = jnp.where(is_bad | (pattern.error != 0), 0, count)
    vacant = indexing_rewiring.weakest_entries(pattern.status, values, count)
    if key is None:
        assert factors is not None
        moved = indexing_rewiring.regrow_by_gradient(pattern.coordinates(), vacant, *factors)
    else:
        seed = jax.random.bits(key, (2,), jnp.uint32)
        moved = indexing_rewiring.regrow_at_random(
            pattern.coordinates(), vacant, seed, extents=extents
        )
    _, _, coordinates = indexing_patterns.sort_coordinates(moved, extents=extents)
    out = in_layout_of("rewire", pattern, CooPattern(coordinates, status, extents))
    return out, find_entries(pattern, coordinates)

"""The stored sites around points, as a matrix with a row for each point."""

import jax.numpy as jnp
from jax import Array

from jsparse._core.status import make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.index_op import index_op
from jsparse.kernels.window import Window
from jsparse.primitives import indexing, indexing_patterns
from jsparse.primitives.convolution_neighbours import find_neighbours
from jsparse.primitives.indexing_rows import Rows


@index_op()
def stored_corners(
    pattern: Pattern, batch: Array, upper: Array, error: Array
) -> tuple[Rows, Array, Array]:
    """Find the corners of the cubes of `2**rank` sites that end at the sites `(batch, upper)`.

    It returns the matrix from the entries of `pattern` to the cubes, the place of each of the
    matrix's entries in a `(cubes, corners)` array, and which places of that array are stored.
    """
    n, rank = upper.shape
    ones = (1,) * (rank + 1)
    window = Window((1, *[2] * rank), ones, ones, (0, *[1] * rank))
    extents = (pattern.shape[0], *(extent + 1 for extent in pattern.shape[1:]))
    # Sorted cubes are merged with the pattern in one pass, where each corner would need a search.
    cube_of, _, cubes = indexing_patterns.merge_duplicates((batch, *upper.T), extents=extents)
    corners = find_neighbours(
        pattern.coordinates(), cubes, window=window, extents=pattern.shape, query_extents=extents
    )
    corners = indexing.gather(cube_of, corners.T + 1) - 1
    is_found = corners >= 0
    places, count = indexing_patterns.compact(is_found.ravel(), size=n * window.taps)
    cols = jnp.where(places >= 0, indexing.gather(places, corners.ravel()), pattern.capacity)
    offsets = jnp.pad(jnp.cumsum(is_found.sum(1, dtype=jnp.int32), dtype=jnp.int32), (1, 0))
    return Rows(offsets, cols, make_status(count, error), pattern.capacity), places, is_found

"""Patterns with their axes permuted."""

import math

import jax.numpy as jnp
from jax import Array

from jsparse._core.limits import require_index
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows, in_layout_of
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.index_op import index_op
from jsparse.primitives import indexing_patterns


@index_op()
def permuted(pattern: Pattern, *, perm: tuple[int, ...]) -> tuple[Pattern, Array]:
    """The permuted pattern, and the source of each of its entries."""
    extents = tuple(pattern.shape[axis] for axis in perm)
    if pattern.layout == "csr" and perm in ((1, 0), (0, 2, 1)):
        require_index("transpose", "the number of rows", math.prod(extents[:-1]))
        rows, source = as_rows("transpose", pattern, perm[:-2]).transposed()
        cols = rows.cols
        if len(perm) == 3:
            cols = jnp.where(source >= 0, cols % max(extents[-1], 1), extents[-1])
        return CsrPattern((rows.offsets, cols), pattern.status, extents), source
    coordinates = pattern.coordinates()
    moved = tuple(coordinates[axis] for axis in perm)
    source, _, ordered = indexing_patterns.sort_coordinates(moved, extents=extents)
    return in_layout_of("transpose", pattern, CooPattern(ordered, pattern.status, extents)), source

"""Looks up positions in a pattern."""

import jax.numpy as jnp
from jax import Array

from jsparse._patterns.base import Pattern
from jsparse._patterns.coo import is_stored, ravel
from jsparse._patterns.index_op import index_op
from jsparse.primitives import indexing, indexing_picks
from jsparse.primitives.indexing_masked import Coordinates
from jsparse.primitives.indexing_patterns import pad_unless, within
from jsparse.primitives.indexing_slots import Slots


def row_runs(offsets: Array, rows: Array) -> tuple[Array, Array]:
    """Where each of `rows` starts and stops. A row of -1 is empty."""
    return indexing.gather(rows, offsets), indexing.gather(rows + 1, offsets)


def leading_runs(pattern: Pattern, queries: Coordinates) -> tuple[Array, Array]:
    """Where the entries start and stop whose leading coordinates are each query's.

    For CSR the queries must cover the rows. One that lies outside the shape finds nothing.
    """
    extents = pattern.shape[: len(queries)]
    inside = within(queries, extents)
    queries = pad_unless(inside, queries, (-1,) * len(queries))
    if pattern.layout == "coo":
        return indexing_picks.find_runs(pattern.buffers[: len(queries)], queries, None)
    offsets, cols = pattern.buffers
    leading = len(pattern.shape) - 1
    rows = jnp.where(inside, ravel(queries[:leading], extents[:leading], inside), -1)
    bounds = row_runs(offsets, rows)
    if len(queries) == leading:
        return bounds
    return indexing_picks.find_runs((cols,), queries[-1:], bounds)


@index_op(cache=None)
def find_entries(pattern: Pattern, coordinates: Coordinates) -> Array:
    """The entry at each position, or -1. The coordinates are one int32 vector for each axis."""
    starts, stops = leading_runs(pattern, coordinates)
    return jnp.where(starts < stops, starts, -1)


@index_op()
def diagonal_slots(
    pattern: Pattern, *, axes: tuple[int, ...], offset: int, extents: tuple[int, ...], sums: bool
) -> Slots:
    """Each entry's place in a grid of the other axes and the diagonal, if it lies on that.

    With `sums`, all of a diagonal has one place.
    """
    coordinates = pattern.coordinates()
    rows, cols = (coordinates[axis] for axis in axes)
    others = [x for axis, x in enumerate(coordinates) if axis not in axes]
    is_on = is_stored(pattern) & (cols - rows == offset)
    position = jnp.zeros_like(rows) if sums else jnp.minimum(rows, cols)
    index = jnp.where(is_on, ravel([*others, position], extents, is_on), -1)
    return Slots(index) if sums else Slots.distinct(index)

"""Patterns made from two patterns. Results have the first one's layout."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core.limits import require_index
from jsparse._core.status import make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows, in_layout_of, is_worth_compressing
from jsparse._patterns.coo import CooPattern, is_stored, ravel
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.find import find_entries
from jsparse._patterns.host_build import Merged
from jsparse._patterns.index_op import fit, fit_sources, index_op
from jsparse._patterns.join import joined
from jsparse._patterns.select import selected
from jsparse.primitives import indexing, indexing_patterns


@index_op(cache=None)
def _union(x: Pattern, y: Pattern, *, op: str) -> tuple[Pattern, Array, Array]:
    require_index(op, "the sum of the capacities", x.capacity + y.capacity)
    union: Pattern
    if len(x.shape) > 1 and is_worth_compressing(math.prod(x.shape[:-1]), x, y):
        a, b = as_rows(op, x), as_rows(op, y)
        *buffers, x_slots, y_slots = indexing_patterns.unite_rows(
            a.offsets, a.cols, b.offsets, b.cols, n_cols=a.n_cols
        )
        union = CsrPattern(tuple(buffers), make_status(buffers[0][-1], x.error, y.error), x.shape)
    else:
        pairs = zip(x.coordinates(), y.coordinates(), strict=True)
        slots, count, merged = indexing_patterns.merge_duplicates(
            tuple(map(jnp.concatenate, pairs)), extents=x.shape
        )
        x_slots, y_slots = slots[: x.capacity], slots[x.capacity :]
        union = CooPattern(merged, make_status(count, x.error, y.error), x.shape)
    return in_layout_of(op, x, union), x_slots, y_slots


@index_op(jit=False)
def union(x: Pattern, y: Pattern, *, op: str, capacity: int | None) -> tuple[Pattern, Array, Array]:
    """The union, and the slot in it of each entry of `x` and of `y`."""
    pattern, x_slots, y_slots = _union(x, y, op=op)
    return fit(op, pattern, capacity, bounded=True), x_slots, y_slots


def union_of_all(
    parts: Sequence[Pattern], op: str, capacity: int | None
) -> tuple[Pattern, list[Array]]:
    """The union of two or more patterns, and the slots in it of each one's entries."""
    pattern, slots = parts[0], list[Array]()
    for number, part in enumerate(parts[1:], start=2):
        room = capacity if number == len(parts) else None
        pattern, moves, own = union(pattern, part, op=op, capacity=room)
        slots = [*([indexing.gather(old, moves + 1) - 1 for old in slots] or [moves]), own]
    return pattern, slots


def _broadcast_partners(x: Pattern, y: Pattern) -> Array:
    stored, size = is_stored(x), math.prod(y.shape)
    axes = zip(x.coordinates()[-len(y.shape) :], y.shape, strict=True)
    queries = tuple((~stored).astype(jnp.int32) if n == 1 else axis for axis, n in axes)
    if not is_worth_compressing(size, x, y):
        return find_entries(y, queries)
    # A table of all positions is faster than a search for each entry.
    numbers = jnp.arange(1, y.capacity + 1, dtype=jnp.int32)
    table = indexing.add_indices_at(
        ravel(y.coordinates(), y.shape, is_stored(y)), numbers, size=size
    )
    return indexing.gather(ravel(queries, y.shape, stored), table) - 1


@index_op()
def locate(x: Pattern, y: Pattern, *, op: str) -> Array:
    """For each entry of `x`, the entry of `y` at the same place, or -1. `y` may be broadcast."""
    if x.shape != y.shape:
        return _broadcast_partners(x, y)
    pattern, x_slots, y_slots = _union(x, y, op=op)
    numbers = jnp.arange(1, y.capacity + 1, dtype=jnp.int32)
    numbered = indexing.add_indices_at(y_slots, numbers, size=pattern.capacity)
    return indexing.gather(x_slots, numbered) - 1


@index_op(cache=None)
def _intersection(x: Pattern, y: Pattern, *, op: str) -> tuple[Pattern, Array, Array]:
    partner = locate(x, y, op=op)
    room = min(x.capacity, y.capacity) if x.shape == y.shape else x.capacity
    common, source = selected(x.with_error(y.error), partner >= 0, room)
    return in_layout_of(op, x, common), source, indexing.gather(source, partner + 1) - 1


@index_op(jit=False)
def intersection(
    x: Pattern, y: Pattern, *, op: str, capacity: int | None
) -> tuple[Pattern, Array, Array]:
    """The intersection, and the source in `x` and in `y` of each of its entries.

    Either pattern may be broadcast. If only one is, the result has the layout of the other.
    """
    shape = jnp.broadcast_shapes(x.shape, y.shape)
    if x.shape == shape:
        pattern, x_source, y_source = _intersection(x, y, op=op)
    elif y.shape == shape:
        pattern, y_source, x_source = _intersection(y, x, op=op)
    else:
        pattern, x_source, y_source = joined(x, y, op=op, capacity=capacity)
        pattern = in_layout_of(op, x, pattern) if len(shape) <= 3 else pattern
    pattern = fit(op, pattern, capacity)
    return pattern, fit_sources(x_source, pattern), fit_sources(y_source, pattern)


@index_op(jit=False)
def repeated(
    x: Pattern, *, op: str, shape: tuple[int, ...], capacity: int | None
) -> tuple[Pattern, Array]:
    """`x` broadcast to `shape`, and the source in `x` of each of its entries."""
    own = (None,) * (len(shape) - len(x.shape)) + x.shape
    extents = tuple(
        1 if size == wanted else wanted for size, wanted in zip(own, shape, strict=True)
    )
    require_index(op, "the number of copies of each entry", count := math.prod(extents))
    everywhere = tuple(np.indices(extents, np.int32).reshape(len(extents), count))
    copies = Merged(CooPattern, everywhere, extents).pattern(count)
    return intersection(x, copies, op=op, capacity=capacity)[:2]

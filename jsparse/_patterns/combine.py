"""Patterns made from two patterns of one shape. Results have the first one's layout."""

import math

import jax.numpy as jnp
from jax import Array

from jsparse._limits import require_index
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows, in_layout_of, is_worth_compressing
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.derive import compiled, derived, fit, fit_sources
from jsparse._patterns.select import selected
from jsparse._patterns.tally import tally_of
from jsparse.primitives import index, moves


@compiled
def _union(x: Pattern, y: Pattern, *, op: str) -> tuple[Pattern, Array, Array]:
    require_index(op, "the sum of the capacities", x.capacity + y.capacity)
    union: Pattern
    if len(x.extents) > 1 and is_worth_compressing(math.prod(x.extents[:-1]), x, y):
        a, b = as_rows(op, x), as_rows(op, y)
        *buffers, x_slots, y_slots = index.unite_rows(
            a.offsets, a.cols, b.offsets, b.cols, n_cols=a.n_cols
        )
        union = CsrPattern(tuple(buffers), tally_of(buffers[0][-1], x.mark, y.mark), x.extents)
    else:
        pairs = zip(x.coordinates(), y.coordinates(), strict=True)
        slots, count, merged = index.merge_duplicates(
            tuple(map(jnp.concatenate, pairs)), extents=x.extents
        )
        x_slots, y_slots = slots[: x.capacity], slots[x.capacity :]
        union = CooPattern(merged, tally_of(count, x.mark, y.mark), x.extents)
    return in_layout_of(op, x, union), x_slots, y_slots


@derived
def union(x: Pattern, y: Pattern, *, op: str, capacity: int | None) -> tuple[Pattern, Array, Array]:
    """The union, and the slot in it of each entry of `x` and of `y`."""
    pattern, x_slots, y_slots = _union(x, y, op=op)
    return fit(op, pattern, capacity, bounded=True), x_slots, y_slots


@derived
@compiled
def locate(x: Pattern, y: Pattern, *, op: str) -> Array:
    """For each entry of `x`, the entry of `y` at the same place, or -1."""
    pattern, x_slots, y_slots = _union(x, y, op=op)
    numbers = jnp.arange(1, y.capacity + 1, dtype=jnp.int32)
    numbered = index.add_indices_at(y_slots, numbers, size=pattern.capacity)
    return moves.take(x_slots, numbered) - 1


@compiled
def _intersection(x: Pattern, y: Pattern, *, op: str) -> tuple[Pattern, Array, Array]:
    partner = locate(x, y, op=op)
    common, source = selected(x.marked_by(y.mark), partner >= 0, min(x.capacity, y.capacity))
    return in_layout_of(op, x, common), source, moves.take(source, partner + 1) - 1


@derived
def intersection(
    x: Pattern, y: Pattern, *, op: str, capacity: int | None
) -> tuple[Pattern, Array, Array]:
    """The intersection, and the source in `x` and in `y` of each of its entries."""
    pattern, x_source, y_source = _intersection(x, y, op=op)
    pattern = fit(op, pattern, capacity)
    return pattern, fit_sources(x_source, pattern), fit_sources(y_source, pattern)

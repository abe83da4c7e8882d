"""Patterns made from two patterns of one shape. Results have the first one's layout."""

import math

import jax.numpy as jnp
from jax import Array

from jsparse._core.limits import require_index
from jsparse._core.status import make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows, in_layout_of, is_worth_compressing
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.index_op import fit, fit_sources, index_op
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


@index_op()
def locate(x: Pattern, y: Pattern, *, op: str) -> Array:
    """For each entry of `x`, the entry of `y` at the same place, or -1."""
    pattern, x_slots, y_slots = _union(x, y, op=op)
    numbers = jnp.arange(1, y.capacity + 1, dtype=jnp.int32)
    numbered = indexing.add_indices_at(y_slots, numbers, size=pattern.capacity)
    return indexing.gather(x_slots, numbered) - 1


@index_op(cache=None)
def _intersection(x: Pattern, y: Pattern, *, op: str) -> tuple[Pattern, Array, Array]:
    partner = locate(x, y, op=op)
    common, source = selected(x.with_error(y.error), partner >= 0, min(x.capacity, y.capacity))
    return in_layout_of(op, x, common), source, indexing.gather(source, partner + 1) - 1


@index_op(jit=False)
def intersection(
    x: Pattern, y: Pattern, *, op: str, capacity: int | None
) -> tuple[Pattern, Array, Array]:
    """The intersection, and the source in `x` and in `y` of each of its entries."""
    pattern, x_source, y_source = _intersection(x, y, op=op)
    pattern = fit(op, pattern, capacity)
    return pattern, fit_sources(x_source, pattern), fit_sources(y_source, pattern)

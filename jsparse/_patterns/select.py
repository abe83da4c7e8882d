"""Patterns that keep some entries of another."""

import functools

import jax.numpy as jnp
from jax import Array

from jsparse._core.status import make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import in_layout_of
from jsparse._patterns.coo import CooPattern, is_stored
from jsparse._patterns.index_op import fit, fit_sources, index_op
from jsparse.primitives import indexing, indexing_patterns


def selected(pattern: Pattern, keep: Array, room: int) -> tuple[CooPattern, Array]:
    """The entries to `keep`, of which there are at most `room`, and the source of each."""
    source, count = indexing_patterns.compact(keep, size=room)
    kept = tuple(indexing.gather(source, axis) for axis in pattern.coordinates())
    coordinates = indexing_patterns.pad_unless(source >= 0, kept, pattern.shape)
    return CooPattern(coordinates, make_status(count, pattern.error), pattern.shape), source


@index_op(cache=None)
def _sliced(pattern: Pattern, *, ranges: tuple[range, ...]) -> tuple[Pattern, Array]:
    extents = tuple(map(len, ranges))
    moved, on_step = [], [is_stored(pattern)]
    for axis, wanted in zip(pattern.coordinates(), ranges, strict=True):
        step = wanted.step if len(wanted) > 1 else 1
        position, rest = jnp.divmod(axis - wanted.start, step)
        moved.append(position)
        on_step.append(rest == 0)
    keep = functools.reduce(
        jnp.logical_and, on_step, indexing_patterns.within(tuple(moved), extents)
    )
    coordinates = indexing_patterns.pad_unless(keep, tuple(moved), extents)
    if all(wanted.step > 0 for wanted in ranges):
        out, source = selected(
            CooPattern(coordinates, pattern.status, extents), keep, pattern.capacity
        )
    else:
        source, count, coordinates = indexing_patterns.sort_coordinates(
            coordinates, extents=extents
        )
        out = CooPattern(coordinates, make_status(count, pattern.error), extents)
    return in_layout_of("slice", pattern, out), source


@index_op(jit=False)
def sliced(
    pattern: Pattern, *, ranges: tuple[range, ...], capacity: int | None
) -> tuple[Pattern, Array]:
    """The part within one range per axis, and the source of each of its entries."""
    out, source = _sliced(pattern, ranges=ranges)
    out = fit("slice", out, capacity, bounded=True)
    return out, fit_sources(source, out)

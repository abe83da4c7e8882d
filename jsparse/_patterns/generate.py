"""Patterns on a finer grid: where the taps of a transposed window land."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._core.status import make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.coo import CooPattern, is_stored
from jsparse._patterns.find import find_entries
from jsparse._patterns.index_op import fit, index_op
from jsparse._patterns.neighbours import NeighbourTable, table_between
from jsparse.kernels.window import Window
from jsparse.primitives import indexing, indexing_patterns


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class TransposedTable(NeighbourTable):
    """The table of a transposed convolution. Its taps are those from `_output` to `_input`."""


def transposed_table(input: Pattern, output: Pattern, window: Window) -> TransposedTable:
    table = TransposedTable(**vars(table_between(output, input, window)))
    return dataclasses.replace(table, _input=input, _output=output)


@index_op(cache=None)
def _landings(
    pattern: Pattern, *, window: Window, extents: tuple[int, ...]
) -> tuple[CooPattern, Array]:
    """The sites that taps land on, and the entry among them for each entry and tap, or -1."""
    batch, *spatial = pattern.coordinates()
    positions = jnp.where(is_stored(pattern), batch, -1), *spatial
    taps = jnp.indices(window.size, jnp.int32).reshape(len(extents), window.taps)
    candidates = tuple(
        (position[:, None] * stride - before + tap * dilation).ravel()
        for position, tap, (_, stride, dilation, before) in zip(
            positions, taps, window.axes(), strict=True
        )
    )
    slots, count, coordinates = indexing_patterns.merge_duplicates(candidates, extents=extents)
    return CooPattern(coordinates, make_status(count, pattern.error), extents), slots


@index_op(cache="recent", jit=False)
def generated(
    pattern: Pattern, *, op: str, window: Window, extents: tuple[int, ...], capacity: int | None
) -> CooPattern:
    """Every site of a grid of `extents` that lies under the window of an entry of `pattern`."""
    return fit(op, _landings(pattern, window=window, extents=extents)[0], capacity, bounded=True)


@index_op(cache=None)
def _owners(slots: Array, *, taps: int, size: int) -> Array:
    """The entry whose tap landed in each slot, or -1. No two may have landed in the same."""
    entries = jnp.arange(slots.shape[0], dtype=jnp.int32) // taps
    return indexing.add_indices_at(slots, entries + 1, size=size) - 1


@index_op(jit=False)
def subdivided(
    pattern: Pattern, *, op: str, window: Window, extents: tuple[int, ...], capacity: int | None
) -> tuple[CooPattern, Array]:
    """`generated` for windows that do not overlap, and the entry that each site comes from."""
    out, slots = _landings(pattern, window=window, extents=extents)
    out = fit(op, out, capacity, bounded=True)
    return out, _owners(slots, taps=window.taps, size=out.capacity)


@index_op()
def parents(fine: Pattern, coarse: Pattern, *, scales: tuple[int, ...]) -> Array:
    """The entry of `coarse` whose block holds each entry of `fine`, or -1."""
    blocks = tuple(axis // scale for axis, scale in zip(fine.coordinates(), scales, strict=True))
    return jnp.where(is_stored(fine), find_entries(coarse, blocks), -1)

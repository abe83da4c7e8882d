"""Finds the dense blocks of a pattern, for the kernels that use a GPU's matrix units."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsparse._core.loops import ceil_div
from jsparse.kernels.blocks import BLOCK, Blocks
from jsparse.primitives import indexing_patterns
from jsparse.primitives.indexing_masked import add_at, gather_or_zero
from jsparse.primitives.indexing_rows import Rows

# Blocks are used if on average at least one in this many of their positions is stored.
_SPARSEST = 4


def _blocks_of(rows: Rows, room: int) -> tuple[Blocks, Array]:
    """The blocks, and whether `room` of them were enough.

    A *strip* is the part of one row in one block. Strips are found in one sweep, so only they
    are sorted, and not the entries.
    """
    grid = ceil_div(rows.n_rows, BLOCK), ceil_div(rows.n_cols, BLOCK)
    row, col = rows.entry_rows(), rows.cols
    stored = indexing_patterns.within((row, col), (rows.n_rows, rows.n_cols))
    is_new_row, previous = (row != jnp.roll(row, 1)).at[0].set(True), jnp.roll(col, 1)
    starts = stored & (is_new_row | (col // BLOCK != previous // BLOCK))
    first, n_strips = indexing_patterns.compact(starts, size=room * BLOCK)
    strip_of = jnp.where(stored, jnp.cumsum(starts, dtype=jnp.int32) - 1, -1)
    bits = add_at(jnp.zeros(room * BLOCK, jnp.int32), strip_of, jnp.int32(1) << col % BLOCK)

    strip_row = jnp.where(first >= 0, gather_or_zero(row, first), -1)
    sites = strip_row // BLOCK, gather_or_zero(col, first) // BLOCK
    slot, n_blocks, (block_rows, block_cols) = indexing_patterns.merge_duplicates(
        sites, extents=grid
    )
    place = jnp.where(slot >= 0, slot * BLOCK + strip_row % BLOCK, -1)
    bits, first = (add_at(jnp.zeros_like(x), place, x).reshape(room, BLOCK) for x in (bits, first))
    offsets = indexing_patterns.row_offsets(block_rows[:room], n_rows=grid[0])
    cols = block_cols[:room]
    col_offsets, row_of, block_of, _ = indexing_patterns.transpose_rows(
        offsets, cols, n_cols=grid[1]
    )
    is_full = jnp.all(bits == -1, axis=1).astype(jnp.int32)
    # Corrupt columns would give strips that overlap, and so entries with two writers.
    is_sound = jnp.all((row == rows.n_rows) | (stored & (is_new_row | (col > previous))))
    fits = is_sound & (n_strips <= room * BLOCK) & (n_blocks <= room)
    return Blocks(offsets, cols, col_offsets, row_of, block_of, is_full, bits, first), fits


def _room_for(rows: Rows, entries: int) -> int:
    """The most blocks that are worth using for so many entries."""
    room = entries * _SPARSEST // BLOCK**2
    return room if room >= ceil_div(rows.n_rows, BLOCK) else 0


_compiled_blocks_of = jax.jit(_blocks_of, static_argnums=1)


def exact_blocks(rows: Rows, entries: int) -> Blocks | None:
    """The blocks of a known pattern, with no room to spare, or None if they are too sparse."""
    if not (room := _room_for(rows, entries)):
        return None
    blocks, fits = _compiled_blocks_of(rows, room)
    if not fits:
        return None
    count = int(blocks.offsets[-1])
    per_block = (name for name in blocks._fields if not name.endswith("offsets"))
    return blocks._replace(**{name: getattr(blocks, name)[:count] for name in per_block})


def blocks_or_rows(
    rows: Rows, by_blocks: Callable[[Blocks], Any], by_rows: Callable[[], Any]
) -> Any:
    """Run `by_blocks` if the pattern is made of dense blocks, and else `by_rows`.

    For a traced pattern, that is decided on the device.
    """
    if rows.were_blocks_sought:
        return by_rows() if rows.blocks is None else by_blocks(rows.blocks)
    if not (room := _room_for(rows, rows.capacity)):
        return by_rows()
    blocks, fits = _blocks_of(rows, room)
    return lax.cond(fits, lambda: by_blocks(blocks), by_rows)

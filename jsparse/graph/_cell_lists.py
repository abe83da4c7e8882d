"""Finds the pairs of points within a cutoff, in time and memory that grow with their number.

Space is cut into bins as wide as the cutoff. The bins are hashed into buckets, so empty space costs
nothing. A *visit* is one point's look at one bin nearby, in one periodic image, and each point in
that bin's bucket is a *candidate*. Both are numbered end to end and taken in blocks, so nothing is
padded to the fullest bin or the thinnest cell, and the pairs that do not fit are still counted.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core import status as statuses
from jsparse._core._compat import inlined_jit
from jsparse._core.limits import MAX_INDEX
from jsparse._core.settings import standard_modes
from jsparse.primitives import indexing_patterns

_MARGIN = 1.001  # Rounding must not put a close pair two bins apart.
_MOST_BINS = 2**20  # Along a periodic axis.
_FARTHEST = 2**29  # In bins or cells, so that sums of a few fit int32.
MOST_IMAGES = 100  # On each side, along each axis.
_TOO_MANY = 2.0**31 - 2.0**24  # Leaves room for a block, and for the rounding of a float32 sum.
_CPU_BLOCK, _GPU_BLOCK = 2**13, 2**19


class Pairs(NamedTuple):
    senders: Array
    receivers: Array
    shifts: Array
    total: Array  # The number of pairs, including those that did not fit.
    fault: Array
    culprit: Array  # The first point that has the fault.


class _Grid(NamedTuple):
    """How each system is cut into bins. An open axis has no end, and its unit is one bin."""

    cell: Array  # With zeros for the open axes.
    inverse: Array  # Takes positions to fractional coordinates.
    periodic: Array
    bins: Array  # Along each periodic axis, and else 1.
    reach: Array  # How many bins away a neighbour may be.
    is_sound: Array


def times(vectors: Array, matrices: Array) -> Array:
    """`vectors @ matrices` for each row. A GPU's matrix product would round its operands."""
    terms = (vectors[..., axis, None] * matrices[..., axis, :] for axis in range(vectors.shape[-1]))
    return functools.reduce(jnp.add, terms)


def _take(x: Array, index: Array) -> Array:
    return x.at[index].get(mode="clip", wrap_negative_indices=False)


def _settled(x: Array, nan: float) -> Array:
    """`x`, computed once, with `nan` for NaN.

    XLA copies cheap sums into each of their users, where they may round differently. A point on a
    face would then lie on both sides of it. A loop stops that, which on a CPU a barrier may not.
    """
    return lax.while_loop(
        lambda x: jnp.isnan(x).any(), lambda x: jnp.where(jnp.isnan(x), nan, x), x
    )


def _grid(cell: Array, periodic: Array, width: Array) -> _Grid:
    """Open axes get directions at right angles to the rest, whatever their rows of `cell` hold."""
    cell = jnp.where(periodic[:, None], cell, 0)
    left = jnp.eye(len(cell), dtype=cell.dtype)  # Projects on what no axis spans so far.

    def without(left: Array, direction: Array, is_used: Array) -> tuple[Array, Array]:
        unit = direction / jnp.linalg.norm(direction)
        return jnp.where(is_used, left - unit[:, None] * unit, left), unit

    for row, is_periodic in zip(cell, periodic, strict=True):
        left, _ = without(left, times(row, left), is_periodic)
    rows = []
    for row, is_periodic in zip(cell, periodic, strict=True):
        left, unit = without(left, left[jnp.argmax(jnp.diagonal(left))], ~is_periodic)
        rows.append(jnp.where(is_periodic, row, unit * width))
    inverse = jnp.linalg.inv(jnp.stack(rows))
    # Between opposite faces, in widths.
    heights = _settled(1 / (jnp.linalg.norm(inverse, axis=0) * width), 0)
    is_sound = jnp.isfinite(inverse).all() & (heights * MOST_IMAGES >= 1).all()
    heights = jnp.where(periodic & is_sound, heights, 1)
    bins, reach = jnp.clip(jnp.floor(heights), 1, _MOST_BINS), jnp.ceil(1 / heights)
    return _Grid(cell, inverse, periodic, bins.astype(jnp.int32), reach.astype(jnp.int32), is_sound)


def _bucket(homes: Array, size: int) -> Array:
    """A hash of each row, which is a bin and its system. `size` is a power of 2."""
    mixed = jnp.zeros(len(homes), jnp.uint32)
    for column in lax.bitcast_convert_type(homes, jnp.uint32).T:
        mixed = (mixed + column) * np.uint32(0x9E3779B1)
        mixed ^= mixed >> 15
    return (mixed & np.uint32(size - 1)).astype(jnp.int32)


def _visited(grid: _Grid, homes: Array, turns: Array) -> tuple[Array, Array]:
    """The bin and the image that a point in `homes` looks at on each of its turns."""
    steps = []
    for reach in grid.reach.T:
        steps.append(lax.rem(turns, 2 * reach + 1) - reach)
        turns = lax.div(turns, 2 * reach + 1)
    bins = homes[:, :-1] + jnp.stack(steps, 1)
    images = jnp.where(grid.periodic, bins // grid.bins, 0)
    return jnp.concatenate([bins - images * grid.bins, homes[:, -1:]], 1), images


def _running(lengths: Array) -> tuple[Array, Array]:
    """The offsets of runs of these lengths, and whether int32 holds them. If not, they are 0."""
    fits = lengths.sum(dtype=jnp.float32) < _TOO_MANY
    return jnp.where(fits, jnp.pad(jnp.cumsum(lengths, dtype=jnp.int32), (1, 0)), 0), fits


def _first_fault(faults: dict[int, Array]) -> tuple[Array, Array]:
    found = [wrong.any() for wrong in faults.values()]
    culprits = [lax.argmax(wrong, 0, jnp.int32) for wrong in faults.values()]
    none = np.int32(0)
    return jnp.select(found, [*map(np.int32, faults)], none), jnp.select(found, culprits, none)


@functools.partial(inlined_jit, static_argnames="capacity")
@standard_modes()
def close_pairs(
    positions: Array,
    cutoff: Array,
    cells: Array,
    periodic: Array,
    systems: Array,
    mask: Array,
    *,
    capacity: int,
) -> Pairs:
    """The pairs, in the order of their receivers. `cells` has no batch axis if it is shared."""
    (count, rank), is_shared = positions.shape, cells.ndim == 2
    cells, periodic = cells.reshape(-1, rank, rank), periodic.reshape(-1, rank)
    grids = jax.vmap(_grid, (0, 0, None))(cells, periodic, cutoff * _MARGIN)

    def grid_of(systems: Array) -> Any:
        if is_shared:
            return jax.tree.map(lambda x: jnp.broadcast_to(x, systems.shape + x.shape[1:]), grids)
        return jax.tree.map(lambda x: _take(x, systems), grids)

    grid = grid_of(systems)
    fractions = _settled(times(positions, grid.inverse), np.inf)
    fault, culprit = _first_fault(
        {
            statuses.BAD_CUTOFF: ~(jnp.isfinite(cutoff) & (cutoff > 0))[None],
            statuses.BAD_SYSTEM: mask & ((systems < 0) | (not is_shared) & (systems >= len(cells))),
            statuses.BAD_CELL: mask & ~grid.is_sound,
            statuses.BAD_POSITION: mask & ~(jnp.abs(fractions) < _FARTHEST).all(1),
        }
    )
    mask &= fault == 0
    wraps = jnp.where(grid.periodic, jnp.floor(fractions), 0)
    wrapped = _settled(positions - times(wraps, grid.cell), 0)
    bins = jnp.floor((fractions - wraps) * grid.bins).astype(jnp.int32)
    bins = jnp.where(grid.periodic, jnp.clip(bins, 0, grid.bins - 1), bins)
    homes = jnp.concatenate([bins, systems[:, None]], 1)

    n_buckets = 1 << min((2 * count - 1).bit_length(), 30)
    buckets = jnp.where(mask, _bucket(homes, n_buckets), n_buckets)
    order, _, (rising,) = indexing_patterns.sort_coordinates((buckets,), extents=(n_buckets,))
    bucket_offsets = indexing_patterns.row_offsets(rising, n_rows=n_buckets)
    sorted_homes, sorted_points = _take(homes, order), _take(wrapped, order)
    turns = jnp.prod(2 * grid.reach + 1, axis=1, dtype=jnp.int32)
    visit_offsets, fits = _running(jnp.where(mask, turns, 0))

    most = _CPU_BLOCK if jax.default_backend() == "cpu" else _GPU_BLOCK
    block = min(1 << (32 * count).bit_length(), most)
    lanes = jnp.arange(block, dtype=jnp.int32)

    def visit_block(state: Any) -> Any:
        first, found, total = state
        visits = first + lanes
        points = jnp.searchsorted(visit_offsets[1:], visits, side="right").astype(jnp.int32)
        own_homes, turns = _take(homes, points), visits - _take(visit_offsets, points)
        grid = grid_of(own_homes[:, -1])
        targets, images = _visited(grid, own_homes, turns)
        buckets = _bucket(targets, n_buckets)
        starts = _take(bucket_offsets, buckets)
        lengths = jnp.where(points < count, _take(bucket_offsets, buckets + 1) - starts, 0)
        offsets, fits = _running(lengths)
        centres, moves = _take(wrapped, points), times(images.astype(cells.dtype), grid.cell)
        selves = jnp.where((images == 0).all(1), points, -1)

        def candidate_block(state: Any) -> Any:
            first, found, total = state
            visit = indexing_patterns.entry_rows(
                jnp.clip(offsets - first, 0, block), capacity=block
            )
            places = first + lanes + _take(starts - offsets[:-1], visit)
            senders = _take(order, places)
            # In this order of sums, a pair and its reverse are rounded alike.
            gaps = (_take(sorted_points, places) - _take(centres, visit)) + _take(moves, visit)
            is_close = (
                _settled(functools.reduce(jnp.add, (gaps * gaps).T), np.inf) < cutoff * cutoff
            )
            is_home = (_take(sorted_homes, places) == _take(targets, visit)).T
            is_pair = functools.reduce(jnp.logical_and, is_home, is_close)
            is_pair &= (visit < block) & (senders != _take(selves, visit))
            kept, added = indexing_patterns.compact(is_pair, size=block)
            visit = _take(visit, kept)
            new = _take(senders, kept), _take(points, visit), _take(turns, visit)
            at = (jnp.minimum(total, capacity),)
            found = [lax.dynamic_update_slice(*pair, at) for pair in zip(found, new, strict=True)]
            return first + block, found, jnp.minimum(total, MAX_INDEX - added) + added

        state = jnp.zeros_like(first), found, jnp.where(fits, total, MAX_INDEX)
        _, found, total = _until(offsets[-1], candidate_block, state)
        return first + block, found, total

    total = jnp.where(fits, np.int32(0), np.int32(MAX_INDEX))
    found = [jnp.zeros_like(total, shape=(capacity + block,))] * 3
    _, found, total = _until(visit_offsets[-1], visit_block, (jnp.zeros_like(total), found, total))
    senders, receivers, turns = (x[:capacity] for x in found)
    own_homes, wraps = _take(homes, receivers), wraps.astype(jnp.int32)
    _, images = _visited(grid_of(own_homes[:, -1]), own_homes, turns)
    shifts = images + _take(wraps, receivers) - _take(wraps, senders)
    is_real = jnp.arange(capacity, dtype=jnp.int32) < total
    return Pairs(senders, receivers, jnp.where(is_real[:, None], shifts, 0), total, fault, culprit)


def _until(end: Array, body: Any, state: Any) -> Any:
    """Runs blocks up to `end`, or until there are more pairs than can be counted."""
    return lax.while_loop(lambda state: (state[0] < end) & (state[2] < MAX_INDEX), body, state)

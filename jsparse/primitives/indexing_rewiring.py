"""Primitives that choose the entries which a matrix drops, and the positions that replace them.

How many are replaced is traced, so nothing here uses `lax.top_k`, whose `k` is static. The two
primitives that regrow take coordinates in any order, and put new positions in the vacant slots.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core.dtypes import accumulator
from jsparse._core.infer_meta import (
    infer_meta,
    require,
    require_indices,
    require_rank,
    require_same_dtype,
    require_status,
)
from jsparse._core.kernel_choice import Kernel
from jsparse._core.loops import ceil_div, loop
from jsparse._core.primitive import SparsePrimitive
from jsparse.primitives.construct import uniform_indices
from jsparse.primitives.indexing_masked import Coordinates, gather_or_zero
from jsparse.primitives.indexing_patterns import compact, merge_duplicates, pad_unless

# A block of the gradient has this many numbers, or as many as the capacity if that is more, because
# each block costs a few passes over all entries.
BLOCK = 2**16
_ENTRIES_PER_DRAW = 4  # In each round of random positions. Fewer draws take less memory.
_EXCLUDED = -1  # A rank below that of any magnitude.


@infer_meta
def weakest_entries_infer_meta(op: str, status: Any, values: Any, count: Any) -> Any:
    require_status(op, status)
    require_rank(op, "values", values, 1)
    require_rank(op, "count", count, 0)
    return jax.ShapeDtypeStruct(values.shape, np.bool_)


def _filled_types(op: str, coordinates: Any, vacant: Any) -> Any:
    require_indices(op, "coordinates", *coordinates)
    fits = vacant.dtype == np.bool_ and vacant.shape == coordinates[0].shape
    got = f"{vacant.dtype}{vacant.shape}"
    require(fits, op, f"vacant must be bool{coordinates[0].shape}, got {got}")
    return tuple(coordinates)


@infer_meta
def regrow_by_gradient_infer_meta(
    op: str, coordinates: Any, vacant: Any, inputs: Any, cotangents: Any
) -> Any:
    require_rank(op, "inputs", inputs, 2)
    require_rank(op, "cotangents", cotangents, 2)
    require_same_dtype(op, inputs=inputs, cotangents=cotangents)
    got = f"{inputs.shape[0]} and {cotangents.shape[0]}"
    fits = inputs.shape[0] == cotangents.shape[0]
    require(fits, op, f"inputs and cotangents must have as many rows, got {got}")
    return _filled_types(op, coordinates, vacant)


@infer_meta
def regrow_at_random_infer_meta(
    op: str, coordinates: Any, vacant: Any, seed: Any, *, extents: tuple[int, ...]
) -> Any:
    fits = seed.dtype == np.uint32 and seed.shape == (2,)
    require(fits, op, f"seed must be uint32(2,), got {seed.dtype}{seed.shape}")
    return _filled_types(op, coordinates, vacant)


def _count(flags: Array) -> Array:
    return jnp.sum(flags, dtype=jnp.int32)


def _ranks(values: Array) -> Array:
    """Integers from 0 up that rise with the magnitudes. NaN is the largest."""
    sizes = jnp.abs(values.astype(accumulator(values.dtype)))
    bits = lax.bitcast_convert_type(sizes, f"int{8 * sizes.dtype.itemsize}")
    return jnp.where(jnp.isnan(sizes), jnp.iinfo(bits.dtype).max, bits)


def _is_among_highest(ranks: Array, count: Array) -> Array:
    """Flags the `count` highest ranks, or all if fewer are not excluded. Ties go to the first."""
    n_bits = 8 * ranks.dtype.itemsize - 1

    def with_next_bit(nth: Array, threshold: Array) -> Array:
        trial = threshold | (jnp.ones_like(threshold) << (n_bits - 1 - nth).astype(ranks.dtype))
        return jnp.where(_count(ranks >= trial) >= count, trial, threshold)

    threshold = loop(n_bits, with_next_bit, jnp.zeros((), ranks.dtype))
    above, level = ranks > threshold, ranks == threshold
    return above | (level & (jnp.cumsum(level, dtype=jnp.int32) <= count - _count(above)))


def _weakest_entries(status: Array, values: Array, count: Array) -> Array:
    stored = jnp.arange(values.shape[0], dtype=jnp.int32) < status[0]
    ranks = jnp.where(stored, _ranks(values), _EXCLUDED)
    return stored & ~_is_among_highest(ranks, status[0] - count)


def _filled(
    coordinates: Coordinates, vacant: Array, found: Coordinates, n_found: Array
) -> tuple[Coordinates, Array]:
    """The coordinates with the first `n_found` of `found` in vacant slots, and the slots left."""
    turn = jnp.cumsum(vacant, dtype=jnp.int32) - 1
    takes = vacant & (turn < n_found)
    pairs = zip(coordinates, found, strict=True)
    filled = tuple(jnp.where(takes, gather_or_zero(new, turn), old) for old, new in pairs)
    return filled, vacant & ~takes


def _regrow_by_gradient(
    coordinates: Coordinates, vacant: Array, inputs: Array, cotangents: Array
) -> Coordinates:
    (capacity,), n_rows, n_cols = vacant.shape, inputs.shape[1], cotangents.shape[1]
    height = min(max(max(BLOCK, capacity) // n_cols, 1), n_rows)
    count, (rows, cols) = _count(vacant), pad_unless(~vacant, coordinates, (n_rows, n_cols))

    def block_ranks(start: Array) -> Array:
        part = lax.dynamic_slice_in_dim(inputs, start, height, axis=1)
        block = jnp.matmul(part.T, cotangents, preferred_element_type=accumulator(part.dtype))
        kept = _ranks(block).at[rows - start, cols]
        return kept.set(_EXCLUDED, mode="drop", wrap_negative_indices=False)

    def with_block(nth: Array, best: tuple[Array, ...]) -> tuple[Array, ...]:
        """The best stay in row-major order, which settles ties."""
        best_ranks, best_rows, best_cols = best
        start = jnp.minimum(nth * height, n_rows - height)  # The last block overlaps its neighbour.
        is_seen = start + jnp.arange(height, dtype=jnp.int32) < nth * height
        block = jnp.where(is_seen[:, None], _EXCLUDED, block_ranks(start))
        ranks = jnp.concatenate([best_ranks, block.ravel()])
        source, _ = compact(_is_among_highest(ranks, count), size=capacity)
        row, col = jnp.divmod(source - capacity, n_cols)
        return (
            jnp.where(source < 0, _EXCLUDED, gather_or_zero(ranks, source)),
            jnp.where(source < capacity, gather_or_zero(best_rows, source), start + row),
            jnp.where(source < capacity, gather_or_zero(best_cols, source), col),
        )

    nothing = jnp.full(capacity, _EXCLUDED, _ranks(jnp.zeros((), inputs.dtype)).dtype)
    _, *best = loop(ceil_div(n_rows, height), with_block, (nothing, rows, cols))
    return _filled((rows, cols), vacant, tuple(best), count)[0]


def _regrow_at_random(
    coordinates: Coordinates, vacant: Array, seed: Array, *, extents: tuple[int, ...]
) -> Coordinates:
    # Positions are drawn independently, and the first that are free and distinct are taken, which
    # favours none. A round fills a fixed share of the slots even if the matrix is full.
    (capacity,) = vacant.shape
    draws = ceil_div(capacity, _ENTRIES_PER_DRAW)
    turns = jnp.arange(draws, dtype=jnp.int32)

    def with_round(state: Any) -> Any:
        key, held, vacant = state
        key, spare = jax.random.split(key)
        words = jax.random.bits(key, (2, len(extents), draws), jnp.uint32)
        drawn = uniform_indices(words, extents=extents)
        both = tuple(map(jnp.concatenate, zip(held, drawn, strict=True)))
        slots, _, _ = merge_duplicates(both, extents=extents)
        # A position that is held counts as drawn before the first turn.
        first = jnp.full_like(slots, draws).at[slots[capacity:]].min(turns)
        first = first.at[slots[:capacity]].set(-1, mode="drop", wrap_negative_indices=False)
        source, n_free = compact(gather_or_zero(first, slots[capacity:]) == turns, size=draws)
        free = tuple(gather_or_zero(axis, source) for axis in drawn)
        return spare, *_filled(held, vacant, free, n_free)

    key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    start = key, pad_unless(~vacant, coordinates, extents), vacant
    return lax.while_loop(lambda state: state[2].any(), with_round, start)[1]


weakest_entries = SparsePrimitive("weakest_entries", [Kernel.xla(_weakest_entries)])
regrow_by_gradient = SparsePrimitive("regrow_by_gradient", [Kernel.xla(_regrow_by_gradient)])
regrow_at_random = SparsePrimitive("regrow_at_random", [Kernel.xla(_regrow_at_random)])

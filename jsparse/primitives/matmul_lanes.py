"""Keeps the long sums of a wide scatter accurate, without a float64 copy of its result.

The terms of a target that has many go to spare rows, its *lanes*, each of which takes a short run
of them. The lanes are then summed in float64. Lane `i` has the place `size + i`, after the `size`
targets, and its *owner* is its target, or out of range if it is not used.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jsparse._core.loops import RUN
from jsparse.primitives import indexing, indexing_patterns
from jsparse.primitives.indexing_masked import add_at, gather_or_zero

_LANE = RUN // 2  # So that what is left at both ends of a row is one run at most.


def count(target: Array, size: int) -> Array:
    """How many terms each target has."""
    target = lax.optimization_barrier(target)  # XLA is very slow to fold a constant scatter.
    return add_at(jnp.zeros(size, jnp.int32), target, jnp.ones_like(target))


def cut(target: Array, size: int) -> tuple[Array, Array]:
    """Places and owners for sorted targets: a lane for each block that has only one target."""
    target = lax.optimization_barrier(target)
    last = target[_LANE - 1 :: _LANE]
    owners = jnp.where(target[: len(last) * _LANE : _LANE] == last, last, size)
    lane = jnp.arange(len(target), dtype=jnp.int32) >> _LANE.bit_length() - 1
    is_moved = gather_or_zero(owners < size, lane)
    return jnp.where(is_moved, size + lane, jnp.where(target < size, target, -1)), owners


def shared_out(counts: Array, capacity: int) -> tuple[Array, Array]:
    """Where each target's lanes start, and their owners, for `capacity` terms in any order."""
    shares = jnp.where((counts := lax.optimization_barrier(counts)) > RUN, counts // _LANE, 0)
    offsets = jnp.pad(jnp.cumsum(shares, dtype=jnp.int32), (1, 0))
    return offsets, indexing_patterns.entry_rows(offsets, capacity=capacity // _LANE)


def dealt(target: Array, numbers: Array, offsets: Array) -> Array:
    """The places of terms. A hash of its number deals each to one of its target's lanes."""
    size, first = len(offsets) - 1, gather_or_zero(offsets, target)
    share = jnp.where(target >= 0, gather_or_zero(offsets, target + 1) - first, 0)
    # A weaker hash would send entries that are evenly spaced, as a column's are, to few lanes.
    noise = numbers.astype(jnp.uint32)
    for _ in range(2):
        noise = (noise ^ noise >> 16) * jnp.uint32(0x45D9F3B)
    lane = first + lax.rem((noise >> 8).astype(jnp.int32), jnp.maximum(share, 1))
    return jnp.where(share > 0, size + lane, jnp.where(target < size, target, -1))


def hashed(target: Array, counts: Array) -> tuple[Array, Array]:
    """Places and owners for targets in any order."""
    offsets, owners = shared_out(counts, len(target))
    numbers = jnp.arange(len(target), dtype=jnp.int32)
    return dealt(lax.optimization_barrier(target), numbers, offsets), owners


def add_to_owners(total: Array, owners: Array, sums: Array) -> Array:
    """`total[owners] += sums`, where each owner's lanes lie together."""
    is_used, size = owners < len(total), min(len(total), len(owners))
    is_first = is_used & (owners != jnp.roll(owners, 1)).at[0].set(True)
    slot = jnp.where(is_used, jnp.cumsum(is_first, dtype=jnp.int32) - 1, -1)
    owner_of = add_at(jnp.full(size, -1, jnp.int32), jnp.where(is_first, slot, -1), owners + 1)
    return add_at(total, owner_of, indexing.scatter_add(slot, sums, size=size))


@custom_vmap
def in_any_batch(flag: Array) -> Array:
    """Keeps a choice a branch under `vmap`, which would otherwise compute both sides."""
    return flag


@in_any_batch.def_vmap
def _(size: int, is_batched: Any, flags: Array) -> tuple[Array, bool]:
    return in_any_batch(jnp.any(flags)), False


def if_any_is_long(
    counts: Array, careful: Callable[[], Array], quick: Callable[[], Array]
) -> Array:
    """`careful()`, or on CPU `quick()` if no count is long. Elsewhere a branch stalls the host."""

    def choose() -> Array:
        return lax.cond(in_any_batch(jnp.max(counts) > RUN), careful, quick)

    return lax.platform_dependent(cpu=choose, default=careful)

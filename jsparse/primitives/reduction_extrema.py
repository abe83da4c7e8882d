"""Primitives for the largest or smallest value in each slot.

One chooses the winning entries, and is not differentiated. With the winners fixed, moving values
from and to them is linear.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core.infer_meta import infer_meta, int32s, require
from jsparse._core.kernel_choice import Kernel
from jsparse._core.primitive import SparsePrimitive
from jsparse.kernels.cpu import extrema as native
from jsparse.primitives.indexing import scatter_add_infer_meta
from jsparse.primitives.indexing_masked import gather_or_zero
from jsparse.primitives.indexing_slots import Slots


@infer_meta
def find_winners_infer_meta(op: str, slots: Any, x: Any, *, size: int, largest: bool) -> Any:
    if x.dtype.kind == "c":
        raise TypeError(f"{op}: x must be real, got {x.dtype}")
    return int32s(*scatter_add_infer_meta(op, slots, x, size=size).shape)


@infer_meta
def take_winners_infer_meta(op: str, winners: Any, x: Any) -> ShapeDtypeStruct:
    fits = x.ndim == winners.ndim > 0 and x.shape[1:] == winners.shape[1:]
    require(fits, op, f"winners {winners.shape} do not fit values {x.shape}")
    return ShapeDtypeStruct(winners.shape, x.dtype)


@infer_meta
def give_to_winners_infer_meta(op: str, winners: Any, g: Any, *, size: int) -> ShapeDtypeStruct:
    require(g.shape == winners.shape, op, f"winners have shape {winners.shape}, but g {g.shape}")
    return ShapeDtypeStruct((size, *g.shape[1:]), g.dtype)


def _find_xla(slots: Slots, x: Array, *, size: int, largest: bool) -> Array:
    """Maxima and minima do not depend on the order of their terms, so a GPU repeats them."""
    count, shape = x.shape[0], (size, *x.shape[1:])
    if size == 0:
        return jnp.zeros(shape, jnp.int32)
    how: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}
    x = x.astype(jnp.int32) if x.dtype == jnp.bool_ else x
    if jnp.issubdtype(x.dtype, jnp.floating):
        worst: Any = -jnp.inf
        keys = jnp.where(jnp.isnan(x), worst, x if largest else -x)
    else:
        worst, keys = jnp.iinfo(x.dtype).min, x if largest else ~x
    peaks = jnp.full(shape, worst, x.dtype).at[slots.index].max(keys, **how)
    entry = lax.broadcasted_iota(jnp.int32, x.shape, 0)
    claims = jnp.where(keys == gather_or_zero(peaks, slots.index), entry, count)
    claims = jnp.where(jnp.isnan(x), entry - count, claims)  # A NaN comes before every number.
    first = jnp.full(shape, count, jnp.int32).at[slots.index].min(claims, **how)
    return jnp.where(first == count, -1, jnp.where(first < 0, first + count, first))


def _find_native(slots: Slots, x: Array, *, size: int, largest: bool) -> Array:
    if slots.arrangement == "rising":
        return native.run_winners(slots.segments(size).offsets, x, largest=largest)
    return native.slot_winners(slots.index, x, size=size, largest=largest)


def _places(winners: Array) -> tuple[Array, ...]:
    columns = (lax.broadcasted_iota(jnp.int32, winners.shape, a) for a in range(1, winners.ndim))
    return winners, *columns


def _take(winners: Array, x: Array) -> Array:
    return gather_or_zero(x, *_places(winners))


def _give(winners: Array, g: Array, *, size: int) -> Array:
    """An entry is in one slot, so no two values go to one place."""
    zeros = jnp.zeros((size, *g.shape[1:]), g.dtype)
    if zeros.size == 0:
        return zeros
    return zeros.at[_places(winners)].set(g, mode="drop", wrap_negative_indices=False)


find_winners = SparsePrimitive("find_winners", [Kernel.xla(_find_xla), Kernel.native(_find_native)])
take_winners = SparsePrimitive("take_winners", [Kernel.xla(_take)])
give_to_winners = SparsePrimitive("give_to_winners", [Kernel.xla(_give)])


def slot_extrema(slots: Slots, x: Array, *, size: int, largest: bool) -> tuple[Array, Array]:
    """For each of `size` slots and each column of `x`, the best value and the entry that has it.

    The first of equal entries wins, and a NaN beats every number. An empty slot gives 0 and -1.
    """
    winners = find_winners(slots, x, size=size, largest=largest)
    return take_winners(winners, x), winners

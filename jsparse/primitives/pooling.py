"""Primitives for max pooling: choosing each window's winner, and moving values from and to it."""

from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core.dtypes import accumulator
from jsparse._core.infer_meta import infer_meta, int32s, require, require_entries, require_rank
from jsparse._core.kernel_choice import Kernel
from jsparse._core.long_sums import sum_over_taps
from jsparse._core.platforms import scan_taps
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.status import filler
from jsparse.primitives.convolution_neighbours import Taps, require_taps
from jsparse.primitives.indexing_masked import gather_or_zero


@infer_meta
def pool_winners_infer_meta(op: str, taps: Any, x: Any) -> ShapeDtypeStruct:
    require_taps(op, taps)
    require_rank(op, "x", x, 2)
    require_entries(op, "x", x, taps.n_inputs)
    return int32s(taps.sources.shape[1], x.shape[1])


@infer_meta
def max_pool3d_infer_meta(op: str, taps: Any, winners: Any, x: Any) -> ShapeDtypeStruct:
    shape = pool_winners_infer_meta(op, taps, x).shape
    require(winners.shape == shape, op, f"winners must have shape {shape}, got {winners.shape}")
    return ShapeDtypeStruct(shape, x.dtype)


@infer_meta
def max_pool_grad_infer_meta(op: str, taps: Any, winners: Any, g: Any) -> ShapeDtypeStruct:
    x = ShapeDtypeStruct((taps.n_inputs, *g.shape[1:]), g.dtype)
    require_entries(op, "g", g, max_pool3d_infer_meta(op, taps, winners, x).shape[0])
    return x


def _winners(taps: Taps, x: Array) -> Array:
    # Later taps read later entries, so a tie goes to the first. A NaN beats every number.
    def challenge(state: Any, sources: Array) -> tuple[Any, None]:
        (best, winner), value, entry = state, gather_or_zero(x, sources), sources[:, None]
        beats = (value > best) | (jnp.isnan(value) & ~jnp.isnan(best))
        wins = (entry >= 0) & ((winner < 0) | beats)
        return (jnp.where(wins, value, best), jnp.where(wins, entry, winner)), None

    shape = taps.sources.shape[1], x.shape[1]
    nobody = jnp.zeros(shape, x.dtype), jnp.full(shape, -1, jnp.int32)
    return scan_taps(challenge, nobody, taps.sources)[0][1]


def _take_winners(taps: Taps, winners: Array, x: Array) -> Array:
    channels = lax.broadcasted_iota(jnp.int32, winners.shape, 1)
    return gather_or_zero(x, winners, channels) + filler(taps.status, x.dtype)


def _give_to_winners(taps: Taps, winners: Array, g: Array) -> Array:
    # Each entry collects from its own windows, so that no two write to one place.
    entry = jnp.arange(taps.n_inputs, dtype=jnp.int32)[:, None]

    def won(targets: Array) -> Array:
        terms = gather_or_zero(g, targets).astype(accumulator(g.dtype))
        return jnp.where(gather_or_zero(winners, targets) == entry, terms, 0)

    start = jnp.full((taps.n_inputs, g.shape[1]), filler(taps.status, accumulator(g.dtype)))
    targets = taps.sources if taps.targets is None else taps.targets
    return sum_over_taps(won, start, targets, g.dtype)


pool_winners = SparsePrimitive("pool_winners", [Kernel.xla(_winners)])
max_pool3d = SparsePrimitive("max_pool3d", [Kernel.xla(_take_winners)])
max_pool_grad = SparsePrimitive("max_pool_grad", [Kernel.xla(_give_to_winners)])

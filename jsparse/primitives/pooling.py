"""Primitives for pooling through a neighbour table. Values are `(entries, channels)`.

A window's *winner* in a channel is the tap that its maximum lies under, or -1 if it is empty. With
the winners fixed, max pooling is linear, as average pooling is. Each of the two linear maps also
runs `to_inputs`, as its own transpose: an input then collects from its own windows, so that no two
write to one place. The XLA lowerings take one tap at a time.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator
from jsparse._core.infer_meta import infer_meta, require, require_entries, require_rank
from jsparse._core.kernel_choice import Configs, Kernel
from jsparse._core.long_sums import sum_over_taps
from jsparse._core.platforms import scan_taps
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.sharding import Split
from jsparse._core.status import filler
from jsparse.kernels.cpu import pooling as native
from jsparse.kernels.mosaic import pooling as mosaic
from jsparse.kernels.mosaic.configs import MosaicConfig
from jsparse.primitives.convolution_neighbours import Taps, require_taps
from jsparse.primitives.indexing_masked import gather_or_zero

_WINNER = np.dtype(np.int16)  # A window has 2**15 taps at most.


def _moved(op: str, taps: Any, x: Any, to_inputs: bool = False) -> ShapeDtypeStruct:
    require_taps(op, taps)
    require_rank(op, "x", x, 2)
    given, made = (taps.n_inputs, taps.sources.shape[1])[:: -1 if to_inputs else 1]
    require_entries(op, "x", x, given)
    return ShapeDtypeStruct((made, x.shape[1]), x.dtype)


@infer_meta
def max_pool3d_infer_meta(op: str, taps: Any, x: Any, *, with_winners: bool) -> Any:
    out = _moved(op, taps, x)
    return out, ShapeDtypeStruct(out.shape, _WINNER) if with_winners else None


@infer_meta
def max_pool_grad_infer_meta(
    op: str, taps: Any, winners: Any, x: Any, *, to_inputs: bool
) -> ShapeDtypeStruct:
    out = _moved(op, taps, x, to_inputs)
    shape = taps.sources.shape[1], x.shape[1]
    fits = (winners.shape, winners.dtype) == (shape, _WINNER)
    require(fits, op, f"winners must be {_WINNER} of shape {shape}, got {winners}")
    return out


@infer_meta
def avg_pool3d_infer_meta(
    op: str, taps: Any, x: Any, *, divisor: int | None, to_inputs: bool
) -> ShapeDtypeStruct:
    return _moved(op, taps, x, to_inputs)


def _table(taps: Taps, to_inputs: bool) -> Array:
    """For each tap and each row of the result, the row that it reads."""
    if not to_inputs:
        return taps.sources
    return taps.sources[::-1] if taps.targets is None else taps.targets


def _numbered(table: Array) -> tuple[Array, Array]:
    return jnp.arange(table.shape[0], dtype=jnp.int32).astype(_WINNER), table


def _counts(taps: Taps, dtype: Any) -> Array:
    """The number of stored sites in each window, or 1 for an empty one."""
    counts = jnp.sum(taps.sources >= 0, 0, jnp.int32)
    return jnp.maximum(counts, 1).astype(accumulator(dtype))


def _start(taps: Taps, table: Array, x: Array) -> Array:
    return jnp.full((table.shape[1], x.shape[1]), filler(taps.status, accumulator(x.dtype)))


def _max_xla(taps: Taps, x: Array, *, with_winners: bool) -> Any:
    # Later taps read later entries, so a tie goes to the first. A NaN beats every number.
    def challenge(state: Any, tap: Any) -> tuple[Any, None]:
        (best, winner), (number, sources) = state, tap
        value = gather_or_zero(x, sources)
        beats = (value > best) | (jnp.isnan(value) & ~jnp.isnan(best))
        wins = (sources[:, None] >= 0) & ((winner < 0) | beats)
        return (jnp.where(wins, value, best), jnp.where(wins, number, winner)), None

    shape = taps.sources.shape[1], x.shape[1]
    nobody = jnp.zeros(shape, x.dtype), jnp.full(shape, -1, _WINNER)
    best, winners = scan_taps(challenge, nobody, _numbered(taps.sources))[0]
    return best + filler(taps.status, x.dtype), winners if with_winners else None


def _winning_xla(taps: Taps, winners: Array, x: Array, *, to_inputs: bool) -> Array:
    def won(tap: Any) -> Array:
        number, rows = tap
        terms = gather_or_zero(x, rows).astype(accumulator(x.dtype))
        has_won = (gather_or_zero(winners, rows) if to_inputs else winners) == number
        return jnp.where(has_won, terms, 0)

    table = _table(taps, to_inputs)
    return sum_over_taps(won, _start(taps, table, x), _numbered(table), x.dtype)


def _average_xla(taps: Taps, x: Array, *, divisor: int | None, to_inputs: bool) -> Array:
    table, wide = _table(taps, to_inputs), x.astype(accumulator(x.dtype))
    by = wide.dtype.type(divisor) if divisor else _counts(taps, x.dtype)[:, None]
    terms = wide / by if to_inputs else wide
    start = _start(taps, table, x)
    sums = sum_over_taps(lambda rows: gather_or_zero(terms, rows), start, table, wide.dtype)
    return (sums if to_inputs else sums / by).astype(x.dtype)


def _max_with(kernels: Any) -> Any:
    def run(taps: Taps, x: Array, **how: Any) -> Any:
        out, *winners = kernels.max_pool(taps.sources, taps.status, x, **how)
        return out, winners[0] if winners else None

    return run


def _winning_with(kernels: Any) -> Any:
    def run(taps: Taps, winners: Array, x: Array, *, to_inputs: bool, **how: Any) -> Array:
        table = _table(taps, to_inputs)
        return kernels.sum_winners(table, taps.status, winners, x, to_inputs=to_inputs, **how)

    return run


def _average_native(taps: Taps, x: Array, *, divisor: int | None, to_inputs: bool) -> Array:
    table = _table(taps, to_inputs)
    if to_inputs and not divisor:
        return native.avg_pool_grad(taps.sources, table, taps.status, x)
    return native.avg_pool(table, taps.status, x, divisor=divisor)


def _average_mosaic(
    taps: Taps, x: Array, *, divisor: int | None, to_inputs: bool, **how: Any
) -> Array:
    table = _table(taps, to_inputs)
    if to_inputs and not divisor:
        return mosaic.scaled_sums(table, taps.status, x, 1 / _counts(taps, x.dtype), **how)
    return mosaic.avg_pool(table, taps.status, x, divisor=divisor, **how)


def _has_kernels(*operands: Any) -> bool:
    """Other dtypes, such as integers, run on XLA under any backend and without a warning."""
    return operands[-1].dtype in (jnp.float32, jnp.float64, jnp.bfloat16, jnp.float16)


def _pooling(name: str, xla: Any, on_cpu: Any, in_mosaic: Any) -> SparsePrimitive:
    configs = Configs(MosaicConfig, lambda *_, **__: mosaic.DEFAULT_CONFIG)
    kernels = [
        Kernel.xla(xla),
        dataclasses.replace(Kernel.native(on_cpu), suits=_has_kernels),
        # Triton has no such kernel, so this one is optional: a card may be too old for Mosaic.
        Kernel.mosaic(in_mosaic, configs, suits=_has_kernels, is_optional=True),
    ]
    return SparsePrimitive(name, kernels, split=Split({"x": 1, "winners": 1}, 1))


max_pool3d = _pooling("max_pool3d", _max_xla, _max_with(native), _max_with(mosaic))
max_pool_grad = _pooling(
    "max_pool_grad", _winning_xla, _winning_with(native), _winning_with(mosaic)
)
avg_pool3d = _pooling("avg_pool3d", _average_xla, _average_native, _average_mosaic)

"""Convolution in Mosaic GPU, as an implicit GEMM on the matrix units, without atomics.

Output rows are taken in the order of their sets of live taps. The rows of a tile then mostly agree,
and the tile skips every tap that is dead for all of them.
"""

import functools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from jsparse import pallas
from jsparse._core.dtypes import accumulator
from jsparse._core.loops import ceil_div, is_long
from jsparse.kernels.grids import shared_memory_bytes
from jsparse.kernels.mosaic.configs import MosaicConvConfig
from jsparse.kernels.mosaic.teams import ThreadLoop, added, is_valid, or_nan, power_of_two
from jsparse.kernels.mosaic.tiles import (
    SharedRows,
    Tile,
    loop_dtype,
    numbers_in_access,
    warp_and_tile,
    zero_tile,
)
from jsparse.pallas import THREADS, WARP

_WARPS = THREADS // WARP
_BLOCKS_TO_A_CORE = 4  # While one waits for its rows, the others multiply.
_WARPS_IN_ALL = 4096  # The rows of a weight gradient are shared out until there are this many.


class Table(NamedTuple):
    """Bit `k % 32` of a mask is set if tap `k` is live for the row at its place in `order`."""

    sources: Any
    order: Any
    masks: Any
    status: Any


def _has_tap(mask: Array, tap: Array) -> Array:
    return (mask >> (tap & 31)) & 1 != 0


def _fitted(channels: int, most: int) -> int:
    return min(max(power_of_two(channels), 16), most)


def _layouts(config: MosaicConvConfig, dtype: Any) -> tuple[SharedRows, SharedRows, int]:
    """Those of the inputs and the weight, and how many channels a thread multiplies at a time."""
    depth = min(numbers_in_access(dtype), config.inputs // 4)
    return (
        SharedRows(config.rows, config.inputs, dtype, across=config.rows // (8 * _WARPS)),
        SharedRows(config.inputs, config.outputs, dtype, down=depth),
        depth,
    )


def forward_config(taps: int, n_in: int, n_out: int, dtype: Any, tf32: bool) -> MosaicConvConfig:
    """The deepest tile of which several fit the card's shared memory. Channels are for a group."""
    for most in (128, 64, 32, 16):
        inputs = _fitted(n_in, most)
        # A compensated sum takes three times the registers.
        is_long_sum = is_long(taps * ceil_div(n_in, inputs), loop_dtype(dtype, tf32))
        outputs = _fitted(n_out, 32 if is_long_sum else 64)
        config = MosaicConvConfig(128 if outputs < 32 else 64, inputs, outputs)
        buffers = [layout.buffer() for layout in _layouts(config, dtype)[:2]]
        if (
            _BLOCKS_TO_A_CORE * sum(x.size * x.dtype.itemsize for x in buffers)
            <= shared_memory_bytes()
        ):
            break
    return config


def convolve(
    table: Table,
    x: Array,
    weight: Array,
    *,
    groups: int,
    tf32: bool,
    config: MosaicConvConfig,
    interpret: bool,
) -> Array:
    """The sum over the taps `k` of `x[sources[k]] @ weight[k]`."""
    (n_taps, n_rows), n_in, n_out = table.sources.shape, weight.shape[1], weight.shape[2] // groups
    of_x, of_weight, depth = _layouts(config, x.dtype)
    unit, chunks = numbers_in_access(x.dtype), ceil_div(n_in, config.inputs)
    height, piece = of_x.across, min(unit, config.outputs // 8)
    strips = config.outputs // (8 * piece)

    def kernel(table: Table, x: Any, weight: Any, out: Any, *shared: Any) -> None:
        (tile, group, columns), (warp, g, q) = pallas.block(), warp_and_tile()
        (found, xs, weights), own = shared, (warp * 8 + g) * height

        def at(buffer: Any, nth: Any, other: int) -> Array:
            return pallas.load(
                buffer, tile * config.rows + nth, where=nth < config.rows, other=other
            )

        def live_in(places: Any) -> Array:
            masks = (at(table.masks, nth, 0) for nth in places)
            return pallas.team_reduce(jnp.bitwise_or, functools.reduce(jnp.bitwise_or, masks))

        for_block = live_in(g * 4 + q + first for first in range(0, config.rows, WARP))
        for_warp = live_in(own + i for i in range(height))
        # Each thread looks up the sources of one row for the whole block.
        its_row, its_mask = (
            at(table.order, pallas.thread(), -1),
            at(table.masks, pallas.thread(), 0),
        )

        def multiply(step: Array, terms: list[Tile]) -> list[Tile]:
            a, first = of_x.read(xs, (), own, height, step * 4 + q, depth), (step * 4 + q) * depth
            b = (of_weight.read(weights, (), first, depth, s * 8 + g, piece) for s in range(strips))
            pairs = zip(terms, map(pallas.transpose, b), strict=True)
            return [pallas.mma(total, a, strip, tf32=tf32) for total, strip in pairs]

        def add_products(sources: Array, sums: list[Tile]) -> list[Tile]:
            terms = pallas.loop(config.inputs // (4 * depth), multiply, zeros)
            # The zeros of a missing neighbour would give NaN with an infinite weight.
            live = [source >= 0 for source in pallas.unstack(sources)]
            return added(sums, [list(map(jnp.where, live, strip, zeros[0])) for strip in terms])

        def add_chunk(tap: Array, chunk: Array, sums: list[Tile]) -> list[Tile]:
            source = pallas.load(
                table.sources, (tap, its_row), where=_has_tap(its_mask, tap), other=-1
            )
            pallas.store(found, pallas.thread(), source)
            pallas.barrier()
            first_in, first_out = chunk * config.inputs, columns * (config.outputs // unit)
            across = chunk * (config.inputs // unit)
            of_x.gather(xs, (), x, lambda row, i: (pallas.load(found, row), group, across + i))
            of_weight.gather(
                weights, (), weight, lambda row, i: (tap, first_in + row, group, first_out + i)
            )
            add = functools.partial(add_products, pallas.load(found, warp * 8 + g, height))
            pallas.barrier()
            return pallas.when(_has_tap(for_warp, tap), add, sums)

        def add(step: Array, sums: list[Tile]) -> list[Tile]:
            tap, chunk = (op(step, jnp.int32(max(chunks, 1))) for op in (lax.div, lax.rem))
            return pallas.when(
                _has_tap(for_block, tap), functools.partial(add_chunk, tap, chunk), sums
            )

        zeros, steps = [zero_tile(height, 2 * piece, x.dtype)] * strips, n_taps * chunks
        sums = ThreadLoop(steps, steps, loop_dtype(x.dtype, tf32), depth=1).sum(add, zeros)
        for i, row in enumerate(zip(*or_nan(is_valid(table.status), sums), strict=True)):
            target = at(table.order, own + i, -1)
            for s, strip in enumerate(row):
                pallas.store(out, (target, group, (columns * strips + s) * 4 + q), strip)

    return pallas.launch(
        kernel,
        [table, x.reshape(len(x), groups, n_in), weight.reshape(n_taps, n_in, groups, n_out)],
        ShapeDtypeStruct((n_rows, groups, n_out), x.dtype),
        grid=(ceil_div(n_rows, config.rows), groups, ceil_div(n_out, config.outputs)),
        shared=[ShapeDtypeStruct((config.rows,), jnp.int32), of_x.buffer(), of_weight.buffer()],
        name="jsparse_convolve",
        interpret=interpret,
    ).reshape(n_rows, groups * n_out)


def gradient_config(taps: int, n_in: int, n_out: int, dtype: Any, tf32: bool) -> MosaicConvConfig:
    """A warp sums a whole tile in registers. Exact float32 needs room to compensate the sums."""
    is_exact = jnp.dtype(loop_dtype(dtype, tf32)).itemsize > 2
    return MosaicConvConfig(64, _fitted(n_in, 32), _fitted(n_out, 32 if is_exact else 64))


def correlate(
    table: Table,
    x: Array,
    g: Array,
    *,
    groups: int,
    tf32: bool,
    config: MosaicConvConfig,
    interpret: bool,
) -> Array:
    """For each tap `k`, `x[sources[k]].T @ g`: the gradient of the weight.

    Warps have different rows, so they read straight into registers, and each writes a partial sum.
    """
    (n_taps, n_rows), n_in, n_out = table.sources.shape, x.shape[1] // groups, g.shape[1] // groups
    height, piece = config.inputs // 8, min(numbers_in_access(x.dtype), config.outputs // 8)
    strips = config.outputs // (8 * piece)
    tiles = n_taps, groups, ceil_div(n_in, config.inputs), ceil_div(n_out, config.outputs)
    wanted = _WARPS_IN_ALL // max(math.prod(tiles), 1)
    blocks = max(min(ceil_div(n_rows, 8 * config.rows), wanted) // _WARPS, 1)
    parts = blocks * _WARPS

    def kernel(table: Table, x: Any, cotangent: Any, out: Any) -> None:
        (block, tap, group, inputs, columns), (warp, g, q) = pallas.block(), warp_and_tile()
        part = block * _WARPS + warp

        def add_rows(place: Array, is_live: Array, sums: list[Tile]) -> list[Tile]:
            row = pallas.load(table.order, place, where=is_live, other=-1)
            source = pallas.load(table.sources, (tap, row), other=-1)
            pair = pallas.stack([source, jnp.where(source >= 0, row, -1)])

            def multiply(half: Array, sums: list[Tile]) -> list[Tile]:
                lanes = (half * 16 + q * 4 + n for n in range(4))
                sources, rows = zip(
                    *(pallas.unstack(pallas.shuffle(pair, n)) for n in lanes), strict=True
                )

                def read(buffer: Any, rows: Any, i: Array, count: int) -> Tile:
                    return pallas.transpose(
                        [pallas.load(buffer, (r, group, i), count) for r in rows]
                    )

                a = read(x, sources, inputs * 8 + g, height)
                b = (
                    read(cotangent, rows, (columns * strips + s) * 8 + g, piece)
                    for s in range(strips)
                )
                return [
                    pallas.mma(t, a, strip, tf32=tf32) for t, strip in zip(sums, b, strict=True)
                ]

            return pallas.loop(2, multiply, sums)

        # Parts take runs of 32 rows in turn, since the rows for which a tap is live lie together.
        def add(step: Array, sums: list[Tile]) -> list[Tile]:
            place = (step * parts + part) * WARP + g * 4 + q
            mask = pallas.load(table.masks, place)
            is_any_live = _has_tap(pallas.team_reduce(jnp.bitwise_or, mask), tap)
            return pallas.when(
                is_any_live, functools.partial(add_rows, place, _has_tap(mask, tap)), sums
            )

        steps, dtype = ceil_div(n_rows, parts * WARP), loop_dtype(x.dtype, tf32)
        loop = ThreadLoop(steps, steps, dtype, depth=WARP if jnp.dtype(dtype).itemsize > 2 else 2)
        sums = loop.sum(add, [zero_tile(height, 2 * piece, x.dtype)] * strips)
        for s, strip in enumerate(or_nan(is_valid(table.status), sums)):
            for i, row in enumerate(strip):
                channel, column = (inputs * 8 + g) * height + i, (columns * strips + s) * 4 + q
                pallas.store(out, (part, tap, channel, group, column), row)

    partial = pallas.launch(
        kernel,
        [table, x.reshape(len(x), groups, n_in), g.reshape(n_rows, groups, n_out)],
        ShapeDtypeStruct((parts, n_taps, n_in, groups, n_out), accumulator(x.dtype)),
        grid=(blocks, *tiles),
        name="jsparse_correlate",
        interpret=interpret,
    )
    return partial.sum(0).reshape(n_taps, n_in, groups * n_out).astype(x.dtype)

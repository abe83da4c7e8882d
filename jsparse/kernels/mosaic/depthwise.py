"""Depthwise convolution in Mosaic GPU. It has no matrix product, so a team takes a row."""

from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse import pallas
from jsparse._core.dtypes import accumulator
from jsparse._core.loops import ceil_div
from jsparse.kernels.mosaic.teams import Strips, Team, ThreadLoop, added, is_valid, or_nan

_ROWS_IN_A_PART, _MOST_BLOCKS = 64, 64


def _product(team: Team, x: Any, source: Array, other: Any, row: Any, tile: Array) -> Strips:
    """`x[source] * other[row]`, or exactly 0 where there is no source."""
    factors = team.load(x, (source,), tile), team.load(other, (row,), tile, where=source >= 0)
    return list(map(jnp.multiply, *factors))


def convolve(sources: Array, status: Any, x: Array, weight: Array, *, interpret: bool) -> Array:
    """The sum over the taps `k` of `x[sources[k]] * weight[k]`."""
    (n_taps, n_rows), team = sources.shape, Team.of(x.shape[1], x.dtype)

    def kernel(sources: Any, status: Any, x: Any, weight: Any, out: Any) -> None:
        tile, block = pallas.block()
        row = block * team.per_block + team.place()[0]

        def add(tap: Array, sums: Strips) -> Strips:
            source = pallas.load(sources, (tap, row), other=-1)
            return added(sums, _product(team, x, source, weight, tap, tile))

        sums = ThreadLoop(n_taps, n_taps, x.dtype, depth=1).sum(add, team.zeros())
        team.store(out, (row,), tile, or_nan(is_valid(status), sums))

    return pallas.launch(
        kernel,
        [sources, status, x, weight[:, 0]],
        ShapeDtypeStruct((n_rows, team.width), x.dtype),
        grid=(team.tiles, ceil_div(n_rows, team.per_block)),
        name="jsparse_depthwise",
        interpret=interpret,
    )


def correlate(sources: Array, status: Any, x: Array, g: Array, *, interpret: bool) -> Array:
    """For each tap `k`, the sum over rows of `x[sources[k]] * g`. Each team sums a part."""
    (n_taps, n_rows), team = sources.shape, Team.of(x.shape[1], x.dtype)
    blocks = min(max(ceil_div(n_rows, _ROWS_IN_A_PART * team.per_block), 1), _MOST_BLOCKS)
    parts = blocks * team.per_block

    def kernel(sources: Any, status: Any, x: Any, g: Any, out: Any) -> None:
        tile, block, tap = pallas.block()
        part, steps = block * team.per_block + team.place()[0], ceil_div(n_rows, parts)

        def add(step: Array, sums: Strips) -> Strips:
            source = pallas.load(sources, (tap, row := step * parts + part), other=-1)
            return added(sums, _product(team, x, source, g, row, tile))

        sums = ThreadLoop(steps, steps, x.dtype, depth=1).sum(add, team.zeros())
        team.store(out, (part, tap), tile, or_nan(is_valid(status), sums))

    partial = pallas.launch(
        kernel,
        [sources, status, x, g],
        ShapeDtypeStruct((parts, n_taps, team.width), accumulator(x.dtype)),
        grid=(team.tiles, blocks, n_taps),
        name="jsparse_depthwise_correlate",
        interpret=interpret,
    )
    return partial.sum(0)[:, None].astype(x.dtype)

"""Convolution in Triton, as an implicit GEMM without atomics.

Output rows are taken in the order of their sets of live taps. The rows of a tile then mostly
agree, and the tile skips every tap that is dead for all of them.
"""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.errors import UnsupportedError
from jsparse._core.loops import Loop, ceil_div, loop
from jsparse.kernels.config import TritonConfig, powers_of_two
from jsparse.kernels.triton import dialect as triton
from jsparse.kernels.triton.dialect import lanes, tile

_PROGRAMS = 2048  # The rows of a weight gradient are shared out until there are this many.


@dataclasses.dataclass(frozen=True)
class ConvConfig(TritonConfig):
    """The config of the Triton kernels for convolution. Each tile size is at least 16.

    Attributes:
      rows: The number of sites in a tile.
      inputs: The number of input channels in a tile.
      outputs: The number of output channels in a tile.
    """

    rows: int = powers_of_two(16, 256)
    inputs: int = powers_of_two(16, 128)
    outputs: int = powers_of_two(16, 256)

    @classmethod
    def default(cls, n_in: int, n_out: int, groups: int) -> "ConvConfig":
        channels = _Channels.of(n_in, n_out, groups)
        inputs, outputs = (
            max(triton.power_of_two(n), 16) for n in (channels.inputs, channels.outputs)
        )
        return cls(rows=32, inputs=min(inputs, 32), outputs=min(outputs, 64))


@dataclasses.dataclass(frozen=True)
class _Channels:
    """How channels are grouped. Depthwise ones are taken as one group, with no matrix product."""

    groups: int
    inputs: int
    outputs: int
    is_depthwise: bool

    @classmethod
    def of(cls, n_in: int, n_out: int, groups: int) -> "_Channels":
        if 1 < groups == n_in == n_out:
            return cls(1, 1, n_out, True)
        return cls(groups, n_in // groups, n_out // groups, False)

    def output_tiles(self, config: ConvConfig) -> int:
        return ceil_div(self.outputs, config.outputs)

    def of_program(self, config: ConvConfig) -> tuple[Array, Array, Array]:
        """This program's first input channel, its output channels, and which of those exist."""
        program, tiles = triton.pallas().program_id(1), self.output_tiles(config)
        # `//`, `%` or a `where` would hide from Triton that the columns are adjacent.
        group, nth = lax.div(program, jnp.int32(tiles)), lax.rem(program, jnp.int32(tiles))
        within = nth * config.outputs + lanes(config.outputs)
        column, exists = group * self.outputs + within, within < self.outputs
        return group * self.inputs, column[None, :], exists[None, :]


def _pairs(sources_ref: Any, tap: Array, row: Array, n_inputs: int) -> tuple[Array, Array]:
    """The input entry that `tap` reads for each output row, as a column, and which are live."""
    source = triton.load(sources_ref, (tap, row), row < sources_ref.shape[1], -1)[:, None]
    return source, (source >= 0) & (source < n_inputs)


def _unless_dead(live: Array, add: Any, total: Array) -> Array:
    return lax.cond(jnp.max(live.astype(jnp.int32)) > 0, add, lambda total: total, total)


def _convolve_kernel(*refs: Any, config: ConvConfig, channels: _Channels) -> None:
    start_ref, order_ref, sources_ref, x_ref, weight_ref, out_ref = refs
    (n_taps, n_rows), dtype = sources_ref.shape, start_ref.dtype
    place = tile(0, config.rows)
    row = triton.load(order_ref, (place,), place < n_rows, n_rows)
    first_input, column, exists = channels.of_program(config)
    zeros = jnp.zeros((config.rows, config.outputs), dtype)

    def add_tap(tap: Array, total: Array) -> Array:
        source, live = _pairs(sources_ref, tap, row, x_ref.shape[0])

        def add_inputs(step: Array, terms: Array) -> Array:
            inner = step * config.inputs + lanes(config.inputs)
            across, down = inner[None, :], inner[:, None]
            x = triton.load(
                x_ref, (source, first_input + across), live & (across < channels.inputs)
            )
            weight = triton.load(weight_ref, (tap, down, column), (down < channels.inputs) & exists)
            return terms + triton.dot(x, weight)

        def add(total: Array) -> Array:
            if channels.is_depthwise:
                weight = triton.load(weight_ref, (tap, jnp.int32(0), column), exists).astype(dtype)
                terms = triton.load(x_ref, (source, column), live & exists).astype(dtype) * weight
            else:
                terms = loop(ceil_div(channels.inputs, config.inputs), add_inputs, zeros)
            return total + jnp.where(live, terms, zeros)

        return _unless_dead(live, add, total)

    total = start_ref[0] + Loop(n_taps, n_taps, out_ref.dtype).sum(add_tap, zeros)
    triton.store(out_ref, (row[:, None], column), total, (row[:, None] < n_rows) & exists)


def _correlate_kernel(*refs: Any, config: ConvConfig, channels: _Channels) -> None:
    order_ref, sources_ref, x_ref, g_ref, out_ref = refs
    (n_taps, n_rows), parts = sources_ref.shape, out_ref.shape[0]
    program = triton.pallas().program_id(0)
    part, tap = lax.div(program, jnp.int32(n_taps)), lax.rem(program, jnp.int32(n_taps))
    first_input, column, exists = channels.of_program(config)
    inner = tile(2, 1 if channels.is_depthwise else config.inputs)

    # Parts take tiles in turn, since the rows for which a tap is live lie together.
    def add_tile(step: Array, total: Array) -> Array:
        place = (step * parts + part) * config.rows + lanes(config.rows)
        row = triton.load(order_ref, (place,), place < n_rows, n_rows)
        source, live = _pairs(sources_ref, tap, row, x_ref.shape[0])

        def add(total: Array) -> Array:
            g = triton.load(g_ref, (row[:, None], column), live & exists)
            if channels.is_depthwise:
                x = triton.load(x_ref, (source, column), live & exists).astype(total.dtype)
                return total + jnp.sum(x * g.astype(total.dtype), axis=0, keepdims=True)
            across = inner[None, :]
            x = triton.load(
                x_ref, (source, first_input + across), live & (across < channels.inputs)
            )
            return total + triton.dot(x.T, g)

        return _unless_dead(live, add, total)

    zeros = jnp.zeros((inner.shape[0], config.outputs), out_ref.dtype)
    steps = ceil_div(n_rows, parts * config.rows)
    depth = triton.dot_depth(config.rows, x_ref.dtype)
    total = Loop(steps, steps, x_ref.dtype, depth).sum(add_tile, zeros)
    down = inner[:, None]
    triton.store(out_ref, (part, tap, down, column), total, (down < channels.inputs) & exists)


def _require_dtype(dtype: Any, interpret: bool) -> None:
    require_real_float(dtype)
    if dtype == jnp.float64 and not interpret:
        raise UnsupportedError("it has no float64 matrix product")


def convolve(
    sources: Array,
    order: Array,
    x: Array,
    weight: Array,
    start: Array,
    *,
    groups: int,
    interpret: bool,
    config: ConvConfig,
) -> Array:
    """`start` plus, over the taps `k`, `x[sources[k]] @ weight[k]`."""
    _require_dtype(x.dtype, interpret)
    shape = sources.shape[1], weight.shape[2]
    if 0 in (sources.size, x.size, weight.size):
        return jnp.full(shape, start, x.dtype)
    channels = _Channels.of(x.shape[1], shape[1], groups)
    return triton.launch(
        functools.partial(_convolve_kernel, config=config, channels=channels),
        (
            start.reshape(1).astype(accumulator(x.dtype)),
            order,
            sources,
            x,
            weight,
        ),
        ShapeDtypeStruct(shape, x.dtype),
        name="convolve",
        grid=(ceil_div(shape[0], config.rows), channels.groups * channels.output_tiles(config)),
        config=config,
        interpret=interpret,
    )


def correlate(
    sources: Array,
    order: Array,
    x: Array,
    g: Array,
    *,
    groups: int,
    interpret: bool,
    config: ConvConfig,
) -> Array:
    """For each tap `k`, `x[sources[k]].T @ g`: the gradient of the weight."""
    _require_dtype(x.dtype, interpret)
    (n_taps, n_rows), shape = sources.shape, (x.shape[1] // groups, g.shape[1])
    if 0 in (sources.size, x.size, g.size):
        return jnp.zeros((n_taps, *shape), x.dtype)
    channels = _Channels.of(x.shape[1], g.shape[1], groups)
    tiles = (
        channels.groups * channels.output_tiles(config),
        ceil_div(channels.inputs, config.inputs),
    )
    parts = _PROGRAMS // (n_taps * tiles[0] * tiles[1])
    parts = max(min(ceil_div(n_rows, 8 * config.rows), parts), 1)
    partial = triton.launch(
        functools.partial(_correlate_kernel, config=config, channels=channels),
        (order, sources, x, g),
        ShapeDtypeStruct((parts, n_taps, *shape), accumulator(x.dtype)),
        name="correlate",
        grid=(parts * n_taps, *tiles),
        config=config,
        interpret=interpret,
    )
    return partial.sum(0).astype(x.dtype)

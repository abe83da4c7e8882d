"""Attention on the matrix units in Mosaic GPU, for patterns made of dense blocks.

A pair of warps owns a *line* of blocks: 32 queries, or 32 keys for the gradients of keys and
values. It walks the line's blocks, and gathers each one's rows of two arrays into shared memory. A
thread then has the scores of two of its own rows with eight of the block's.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse import pallas
from jsparse._core.dtypes import accumulator
from jsparse._core.loops import ceil_div
from jsparse.kernels.blocks import BLOCK, Blocks
from jsparse.kernels.dropout_draws import if_kept
from jsparse.kernels.grids import shared_memory_bytes
from jsparse.kernels.mosaic.attention import Inputs
from jsparse.kernels.mosaic.configs import MosaicAttentionConfig
from jsparse.kernels.mosaic.teams import ThreadLoop, divided, is_valid, or_nan, power_of_two, sum_of
from jsparse.kernels.mosaic.tiles import (
    SharedRows,
    Tile,
    loop_dtype,
    numbers_in_access,
    warp_and_tile,
    zero_tile,
)
from jsparse.pallas import THREADS, WARP, Buffer
from jsparse.pallas._launch import shared_bytes

_LINES = THREADS // (2 * WARP)


@dataclasses.dataclass(frozen=True)
class _Columns:
    """A head's width, cut into `passes` of `strips`, in each of which a thread reads `piece`."""

    dtype: Any
    piece: int
    strips: int
    passes: int

    @classmethod
    def of(cls, width: int, dtype: Any, outputs: int, passes: int | None = None) -> "_Columns":
        piece = min(numbers_in_access(dtype), max(power_of_two(width), 16) // 8, outputs // 8)
        passes = passes or ceil_div(width, outputs)
        return cls(dtype, piece, ceil_div(width, 8 * piece * passes), passes)

    @property
    def layout(self) -> SharedRows:
        width = 8 * self.piece * self.strips * self.passes
        return SharedRows(BLOCK, width, self.dtype, across=4, down=8)

    def zeros(self) -> list[Tile]:
        """Sums, as a list of strips for each of a thread's two rows."""
        return [zero_tile(self.strips, 2 * self.piece, self.dtype)] * 2


@dataclasses.dataclass(frozen=True)
class _Walked:
    """One array's rows for the current block of each line, in shared memory."""

    columns: _Columns
    source: Buffer
    shared: Buffer
    tf32: bool

    def gather(self, other_line: Array) -> None:
        head = pallas.block()[0]
        self.columns.layout.gather(
            self.shared,
            _pair(),
            self.source,
            lambda row, i: (head, other_line * BLOCK + row, i),
            2 * WARP,
        )

    def dots(self, own: Buffer) -> Tile:
        """The products of this thread's rows of `own` with its eight rows of the block."""
        (_, g, q), head, layout = warp_and_tile(), pallas.block()[0], self.columns.layout
        depth, rows = min(numbers_in_access(own.dtype), 2 * self.columns.piece), _own_rows()

        def add(step: Array, total: Tile) -> Tile:
            a = [pallas.load(own, (head, row, step * 4 + q), depth) for row in rows]
            b = layout.read(self.shared, _pair(), 4 * g, 4, step * 4 + q, depth)
            return pallas.mma(total, a, b, tf32=self.tf32)

        return pallas.loop(ceil_div(own.shape[2], 4 * depth), add, zero_tile(2, 8, own.dtype))

    def add_weighted(self, sums: list[Tile], weights: Tile) -> list[Tile]:
        """`sums` plus `weights` times this pass's columns of the block's rows."""
        (_, g, q), columns = warp_and_tile(), self.columns
        a, first = (
            [row.astype(columns.dtype) for row in weights],
            pallas.block()[2] * columns.strips,
        )

        def add(s: int, total: Any) -> Tile:
            b = columns.layout.read(
                self.shared, _pair(), 8 * q, 8, (first + s) * 8 + g, columns.piece
            )
            return pallas.mma(total, a, pallas.transpose(b), tf32=self.tf32)

        strips = [add(s, total) for s, total in enumerate(zip(*sums, strict=True))]
        return [list(row) for row in zip(*strips, strict=True)]

    def store(self, result: Buffer, sums: list[Tile], factors: Any) -> None:
        (head, _, nth), (_, _, q) = pallas.block(), warp_and_tile()
        for row, strips, factor in zip(_own_rows(), sums, factors, strict=True):
            for s, strip in enumerate(strips):
                column = (nth * self.columns.strips + s) * 4 + q
                pallas.store(result, (head, row, column), strip * factor)


def _pair() -> tuple[Array]:
    return (divided(pallas.thread(), 2 * WARP)[0],)


def _own_rows() -> list[Array]:
    warp, g, _ = warp_and_tile()
    first = pallas.block()[1] * (_LINES * BLOCK) + warp * 16 + 2 * g
    return [first, first + 1]


def _walk(
    offsets: Buffer, others: Buffer, walked: Any, step: Callable[[Array, Array, Any], Any]
) -> tuple[Callable[[Array, Any], Any], ThreadLoop]:
    """A loop that calls `step(place, other line, state)` for each block. Past the end both are -1.

    Both of a block's lines take the same number of steps, since they share its barriers.
    """
    (pair,), first, count = _pair(), pallas.block()[1] * _LINES, others.shape[0]
    ends = [jnp.clip(pallas.load(offsets, first + n), 0, count) for n in range(_LINES + 1)]
    begin, end = (jnp.where(pair == 0, ends[n], ends[n + 1]) for n in range(2))

    def gathered_step(i: Array, state: Any) -> Any:
        place = jnp.where(i < end - begin, begin + i, -1)
        other_line = pallas.load(others, place, other=-1)
        for rows in walked:
            rows.gather(other_line)
        pallas.barrier()
        state = step(place, other_line, state)
        pallas.barrier()
        return state

    steps = jnp.maximum(ends[1] - ends[0], ends[2] - ends[1])
    return gathered_step, _loop(steps, count, walked[0].source, walked[0].tf32)


def _loop(steps: Any, n_blocks: int, walked: Any, tf32: bool) -> ThreadLoop:
    dtype, most = loop_dtype(walked.dtype, tf32), min(n_blocks, ceil_div(walked.shape[1], BLOCK))
    return ThreadLoop(steps, most, dtype, depth=BLOCK if jnp.dtype(dtype).itemsize > 2 else 4)


def _set_bits(word: Array) -> Array:
    """How many of the lowest 31 bits are set. Not every Mosaic has `population_count`."""
    word -= (word >> 1) & 0x55555555
    word = (word & 0x33333333) + ((word >> 2) & 0x33333333)
    return (((word + (word >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24


class _Scores(NamedTuple):
    """For one own row: eight masked scores, and the entry of each, or -1 if it is not stored."""

    values: Array
    entries: Array
    kept: Array | None


def _scores(
    blocks: Blocks, inputs: Inputs, block: Array, other_line: Array, dots: Tile, owns_keys: bool
) -> list[_Scores]:
    (_, _, q), head, found = warp_and_tile(), pallas.block()[0], []
    eight = pallas.stack([8 * q + n for n in range(8)])
    for row, values in zip(_own_rows(), dots, strict=True):
        own = row & BLOCK - 1
        of_queries = ((block, q), 8) if owns_keys else ((block, own), None)
        bits, first = (pallas.load(buffer, *of_queries) for buffer in (blocks.bits, blocks.first))
        column = own if owns_keys else eight
        is_seen = (bits >> column) & 1 != 0
        entries = jnp.where(is_seen, first + _set_bits(bits & ((1 << column) - 1)), -1)
        if inputs.visible is not None:
            of_keys = ((head, row), None) if owns_keys else ((head, other_line * 4 + q), 8)
            is_seen &= pallas.load(inputs.visible, *of_keys) != 0
        if inputs.bias is not None:
            bias = pallas.stack([inputs.bias_at(head, n) for n in pallas.unstack(entries)])
            values, is_seen = values + bias, is_seen & (bias != -jnp.inf)
        kept = None
        if inputs.dropout is not None and owns_keys:
            kept = inputs.keeps(head, other_line * 4 + q, row, 8)
        elif inputs.dropout is not None:
            kept = inputs.keeps(head, row, other_line * BLOCK + eight)
        found.append(_Scores(jnp.where(is_seen, values, -jnp.inf), entries, kept))
    return found


def _weights_and_gradients(scores: Any, statistics: Any, d_weights: Tile) -> tuple[Tile, Tile]:
    """The kept weights, and the gradients of the scores."""
    weights, d_scores = [], []
    for own, (peak, total, expected), d_weight in zip(scores, statistics, d_weights, strict=True):
        weight = jnp.exp(own.values - peak) * (1 / total)
        weights.append(if_kept(own.kept, weight))
        d_scores.append(weight * (if_kept(own.kept, d_weight) - expected))
    return weights, d_scores


def _forward(
    blocks: Blocks, inputs: Inputs, valid: Array, results: Any, walked: Any, scale: float
) -> None:
    (keys, values), dtype = walked, accumulator(inputs.query.dtype)

    # A thread's total is over its own columns, and those of a row's four threads are added last.
    def step(block: Array, key_line: Array, state: Any) -> Any:
        dots = [scale * row for row in keys.dots(inputs.query)]
        scores, _, kept = zip(*_scores(blocks, inputs, block, key_line, dots, False), strict=True)
        tops = pallas.stack([functools.reduce(jnp.maximum, pallas.unstack(row)) for row in scores])
        peaks = jnp.maximum(state[0], pallas.team_reduce(jnp.maximum, tops, 4))
        terms = [
            jnp.exp(row - peak) for row, peak in zip(scores, pallas.unstack(peaks), strict=True)
        ]
        totals, before = zip(*loop.scaled(state[1], jnp.exp(state[0] - peaks)), strict=True)
        totals = tuple(total + sum_of(row) for total, row in zip(totals, terms, strict=True))
        sums = values.add_weighted(before, list(map(if_kept, kept, terms)))
        return peaks, list(zip(totals, sums, strict=True))

    body, loop = _walk(blocks.offsets, blocks.cols, walked, step)
    zeros = [(jnp.zeros((), dtype), strips) for strips in values.columns.zeros()]
    peaks, rows = loop.softmax(body, pallas.full(2, jnp.finfo(dtype).min, dtype), zeros)
    totals = pallas.team_reduce(jnp.add, pallas.stack([total for total, _ in rows]), 4)
    totals = or_nan(valid, jnp.where(totals == 0, 1, totals))
    values.store(results[0], [sums for _, sums in rows], pallas.unstack(1 / totals))
    (head, _, nth), (_, _, q) = pallas.block(), warp_and_tile()
    for row, statistics in zip(_own_rows(), pallas.transpose([peaks, totals]), strict=True):
        pallas.store(results[1], (head, row, 0), statistics, where=(nth == 0) & (q == 0))


def _query_grad(
    blocks: Blocks,
    inputs: Inputs,
    valid: Array,
    results: Any,
    walked: Any,
    scale: float,
    statistics: Buffer,
    g: Buffer,
) -> None:
    (keys, values), (head, _, nth) = walked, pallas.block()
    of_rows = [
        pallas.unstack(pallas.load(statistics, (head, row, 0), 3, other=1)) for row in _own_rows()
    ]

    def step(block: Array, key_line: Array, sums: Any) -> Any:
        dots = [scale * row for row in keys.dots(inputs.query)]
        scores = _scores(blocks, inputs, block, key_line, dots, False)
        d_scores = _weights_and_gradients(scores, of_rows, values.dots(g))[1]
        if results[1] is not None:
            for own, row in zip(scores, d_scores, strict=True):
                for entry, number in zip(*map(pallas.unstack, (own.entries, row)), strict=True):
                    pallas.store(results[1], (head, entry), number, where=nth == 0)
        return keys.add_weighted(sums, d_scores)

    body, loop = _walk(blocks.offsets, blocks.cols, walked, step)
    sums = loop.sum(body, keys.columns.zeros())
    keys.store(results[0], sums, or_nan(valid, [jnp.asarray(scale)] * 2))


def _key_value_grad(
    blocks: Blocks,
    inputs: Inputs,
    valid: Array,
    results: Any,
    walked: Any,
    scale: float,
    statistics: Buffer,
    g: Buffer,
) -> None:
    (queries, cotangents), head, (_, _, q) = walked, pallas.block()[0], warp_and_tile()

    def step(place: Array, query_line: Array, sums: Any) -> Any:
        block = pallas.load(blocks.mirror_blocks, place, other=-1)
        dots = [scale * row for row in queries.dots(inputs.key)]
        scores = _scores(blocks, inputs, block, query_line, dots, True)
        rows = (query_line * BLOCK + 8 * q + n for n in range(8))
        of_rows = pallas.transpose(
            [pallas.load(statistics, (head, r, 0), 3, other=1) for r in rows]
        )
        weights, d_scores = _weights_and_gradients(
            scores, [of_rows] * 2, cotangents.dots(inputs.value)
        )
        return queries.add_weighted(sums[0], d_scores), cotangents.add_weighted(sums[1], weights)

    body, loop = _walk(blocks.mirror_offsets, blocks.mirror_rows, walked, step)
    sums = loop.sum(body, (queries.columns.zeros(), cotangents.columns.zeros()))
    for rows, result, total, factor in zip(walked, results, sums, (scale, 1.0), strict=True):
        rows.store(result, total, or_nan(valid, [jnp.asarray(factor)] * 2))


@dataclasses.dataclass(frozen=True)
class BlockAttention:
    """The three kernels, for one call."""

    inputs: Inputs
    status: Any
    scale: float
    tf32: bool
    config: MosaicAttentionConfig
    interpret: bool

    def _columns(self, outputs: int) -> list[_Columns]:
        """For the widths of keys and of values, in the same number of passes."""
        widths, dtype = (
            (self.inputs.key.shape[2], self.inputs.value.shape[2]),
            self.inputs.key.dtype,
        )
        return [
            _Columns.of(width, dtype, outputs, ceil_div(max(widths), outputs)) for width in widths
        ]

    def fits_the_card(self) -> bool:
        """Whether shared memory has room for a block's rows. If not, the row kernels serve.

        Gradients and long sums take more passes, which may pad the rows further.
        """

        def bytes_with(fewer: int) -> int:
            columns = self._columns(max(self.config.outputs // fewer, 32))
            return shared_bytes([part.layout.buffer(_LINES) for part in columns])

        most = shared_memory_bytes()
        return bytes_with(1) <= 0.9 * most and max(map(bytes_with, (2, 4, 8))) <= most

    def _launch(self, body: Any, blocks: Blocks, results: Any, extra: Any, sums: int = 1) -> Any:
        """`sums` is how many results a warp sums. With two, it owns keys."""
        walked = self.inputs.query if sums == 2 else self.inputs.key
        # A compensated sum takes three times the registers.
        is_long = _loop(0, len(blocks.cols), walked, self.tf32).is_long
        columns = self._columns(max(self.config.outputs // (sums * (4 if is_long else 1)), 32))

        def kernel(
            blocks: Blocks, inputs: Inputs, status: Any, extra: Any, results: Any, shared: Any
        ) -> None:
            sources = (inputs.query, extra[1]) if sums == 2 else (inputs.key, inputs.value)
            walked = [
                _Walked(*parts, self.tf32) for parts in zip(columns, sources, shared, strict=True)
            ]
            body(blocks, inputs, is_valid(status), results, walked, self.scale, *extra)

        heads, length, _ = results[0].shape
        return pallas.launch(
            kernel,
            [blocks._replace(is_full=None), self.inputs, self.status, extra],
            [results],
            grid=(heads, ceil_div(length, _LINES * BLOCK), columns[0].passes),
            shared=[[part.layout.buffer(_LINES) for part in columns]],
            name=f"jsparse_block{body.__name__}",
            interpret=self.interpret,
        )[0]

    def forward(self, blocks: Blocks) -> Any:
        """The result and its statistics."""
        return self._launch(_forward, blocks, self.inputs.forward_results(), ())

    def query_grad(self, blocks: Blocks, statistics: Array, g: Array, entries: int | None) -> Any:
        """The query's gradient, and the scores' if their number of `entries` is given."""
        d_scores = jnp.zeros((len(g), entries), statistics.dtype) if entries else None
        results = [ShapeDtypeStruct(self.inputs.query.shape, g.dtype), d_scores]
        return self._launch(_query_grad, blocks, results, (statistics, g))

    def key_value_grad(self, blocks: Blocks, statistics: Array, g: Array) -> Any:
        results = [ShapeDtypeStruct(x.shape, g.dtype) for x in (self.inputs.key, self.inputs.value)]
        return self._launch(_key_value_grad, blocks, results, (statistics, g), sums=2)

"""Attention on irregular patterns in Triton.

A program owns some rows of one head, and walks their entries once with a running softmax.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.errors import UnsupportedError
from jsparse._core.loops import Loop, ceil_div
from jsparse.kernels.config import TritonConfig, powers_of_two
from jsparse.kernels.dropout_draws import if_kept, is_kept
from jsparse.kernels.triton import dialect as triton
from jsparse.kernels.triton.dialect import lanes, tile

WIDEST = 256


class Operands(NamedTuple):
    """As the attention primitive takes them. In a kernel, they are references."""

    visible: Any
    dropout: Any
    query: Any
    key: Any
    value: Any
    bias: Any

    def require_supported(self) -> None:
        require_real_float(self.query.dtype)
        if (width := max(self.query.shape[2], self.value.shape[2])) > WIDEST:
            raise UnsupportedError(f"its heads may be {WIDEST} wide at most, not {width}")

    def buffers(self) -> "Operands":
        return self._replace(
            visible=None if self.visible is None else self.visible.astype(jnp.int32)
        )

    def masked(
        self, scores: Array, head: Array, entry: Any, col: Array, live: Array
    ) -> tuple[Array, Array]:
        """Scores plus the bias, with `-inf` for hidden entries, and which are not hidden."""
        if self.visible is not None:
            live &= (
                triton.load(self.visible, (head, col), (col >= 0) & (col < self.key.shape[1])) > 0
            )
        if self.bias is not None:
            live &= (entry >= 0) & (entry < self.bias.shape[1])
            bias = triton.load(self.bias, (head % self.bias.shape[0], entry), live)
            scores, live = scores + bias.astype(scores.dtype), live & (bias != -jnp.inf)
        return jnp.where(live, scores, -jnp.inf), live

    def keeps(self, head: Array, row: Array, col: Array) -> Array | None:
        """Which of a tile's weights dropout keeps, or None in a call without it."""
        if self.dropout is None:
            return None
        live = (row >= 0) & (row < self.query.shape[1])
        start, salt = (triton.load(ref, (head, row), live)[:, None] for ref in self.dropout[:2])
        threshold = triton.load(self.dropout.threshold, (jnp.int32(0),), jnp.bool_(True))
        return is_kept(start, salt, col, threshold)


def _whole_rows(ref: Any, head: Array, row: Array, live: Any) -> tuple[tuple[Array, ...], Array]:
    column = lanes(max(triton.power_of_two(ref.shape[2]), 16))[(None,) * row.ndim]
    live = jnp.expand_dims(live & (row >= 0) & (row < ref.shape[1]), -1)
    return (head, jnp.expand_dims(row, -1), column), live & (column < ref.shape[2])


def load_rows(ref: Any, head: Array, row: Array, live: Any = True) -> Array:
    """`ref[head, row]`, padded with zeros to a power of two that is at least 16."""
    return triton.load(ref, *_whole_rows(ref, head, row, live))


def store_rows(ref: Any, head: Array, row: Array, tile: Array) -> None:
    index, live = _whole_rows(ref, head, row, True)
    triton.store(ref, index, tile, live)


def load_statistics(ref: Any, head: Array, row: Array) -> list[Array]:
    """Each row's peak, total, and expected gradient of its weights, as columns."""
    return [
        triton.load(ref, (head, row, jnp.int32(i)), row < ref.shape[1], 1)[:, None]
        for i in range(3)
    ]


def zero_rows(rows: int, ref: Any) -> Array:
    """Where a sum of what `load_rows` gives begins."""
    return jnp.zeros((rows, max(triton.power_of_two(ref.shape[2]), 16)), accumulator(ref.dtype))


def attend(loop: Loop, scored: Any, results: Any, head: Array, row: Array) -> None:
    """Store the result and statistics of some rows, from a running softmax.

    `scored(step)` gives a tile of scores, and a function that sums its values by given weights.
    """

    def step(i: Array, state: Any) -> Any:
        (before, (total, sums)), (scores, weigh) = state, scored(i)
        peak = jnp.maximum(before, jnp.max(scores, axis=1))
        terms, decay = jnp.exp(scores - peak[:, None]), jnp.exp(before - peak)
        return peak, (total * decay + jnp.sum(terms, axis=1), sums * decay[:, None] + weigh(terms))

    out_ref, statistics_ref = results
    lowest = jnp.full(row.shape, jnp.finfo(statistics_ref.dtype).min, statistics_ref.dtype)
    zeros = jnp.zeros_like(lowest), zero_rows(row.shape[0], out_ref)
    peak, (total, sums) = loop.softmax(step, lowest, zeros)
    total = jnp.where(total == 0, jnp.ones_like(total), total)
    store_rows(out_ref, head, row, sums / total[:, None])
    for i, column in enumerate((peak, total)):
        triton.store(statistics_ref, (head, row, jnp.int32(i)), column, row < out_ref.shape[1])


def forward_results(operands: Operands) -> list[ShapeDtypeStruct]:
    rows, dtype = operands.query.shape[:2], operands.query.dtype
    return [
        ShapeDtypeStruct((*rows, operands.value.shape[2]), dtype),
        ShapeDtypeStruct((*rows, 2), accumulator(dtype)),
    ]


@dataclasses.dataclass(frozen=True)
class AttentionConfig(TritonConfig):
    """The config of the Triton kernels for attention.

    The kernels that work on blocks use only `warps` and `stages`.

    Attributes:
      rows: The number of queries that each program computes.
      entries: How many keys and values are gathered for each query at each step.
    """

    rows: int = powers_of_two(1, 64)
    entries: int = powers_of_two(1, 128)

    @classmethod
    def default(cls, n_rows: int, capacity: int, width: int) -> "AttentionConfig":
        gathers = 2048 // min(max(triton.power_of_two(width), 16), WIDEST)
        entries = min(max(triton.power_of_two(capacity // max(n_rows, 1)), 8), gathers, 32)
        return cls(rows=gathers // entries, entries=entries, warps=4 if width <= 64 else 8)


class _Walk:
    """The entries of a program's rows, a tile at a time."""

    def __init__(self, pattern: Any, refs: Operands, config: AttentionConfig, scale: float) -> None:
        self.head, self.row = triton.pallas().program_id(1), tile(0, config.rows)
        self.dtype = accumulator(refs.query.dtype)
        self._cols_ref, self._refs, self._entries, self._scale = (
            pattern[1],
            refs,
            config.entries,
            scale,
        )
        self._begin, self._end = triton.row_bounds(pattern[0], self.row, self._cols_ref.shape[0])
        self._query = load_rows(refs.query, self.head, self.row).astype(self.dtype)
        steps = ceil_div(jnp.max(self._end - self._begin), config.entries)
        self.loop = Loop(steps, ceil_div(refs.key.shape[1], config.entries), refs.query.dtype)

    def tile(self, step: Array) -> tuple[Array, Array, Array, Array, Array | None]:
        """The entries (past the end if none), their scores, keys and values, and those kept."""
        refs, capacity = self._refs, self._cols_ref.shape[0]
        nth = step * self._entries + lanes(self._entries)[None, :]
        entry = jnp.where(
            nth < (self._end - self._begin)[:, None], self._begin[:, None] + nth, capacity
        )
        col = triton.load(self._cols_ref, (entry,), entry < capacity, -1)
        offset, live = refs.masked(
            jnp.zeros(col.shape, self.dtype), self.head, entry, col, col >= 0
        )
        keys, values = (
            load_rows(ref, self.head, col, live).astype(self.dtype)
            for ref in (refs.key, refs.value)
        )
        return (
            entry,
            self._scale * jnp.sum(self._query[:, None, :] * keys, axis=2) + offset,
            keys,
            values,
            refs.keeps(self.head, self.row, col),
        )


def _forward_kernel(
    pattern: Any, refs: Operands, *results: Any, config: AttentionConfig, scale: float
) -> None:
    walk = _Walk(pattern, refs, config, scale)

    def scored(i: Array) -> Any:
        _, scores, _, values, kept = walk.tile(i)
        return scores, lambda terms: jnp.sum(if_kept(kept, terms)[:, :, None] * values, axis=1)

    attend(walk.loop, scored, results, walk.head, walk.row)


def _backward_kernel(
    pattern: Any, refs: Operands, *others: Any, config: AttentionConfig, scale: float
) -> None:
    statistics_ref, g_ref, d_query_ref, *entry_refs = others
    walk = _Walk(pattern, refs, config, scale)
    peak, total, expected = load_statistics(statistics_ref, walk.head, walk.row)
    g = load_rows(g_ref, walk.head, walk.row).astype(walk.dtype)

    def step(i: Array, d_query: Array) -> Array:
        entry, scores, keys, values, kept = walk.tile(i)
        weights = jnp.exp(scores - peak) / total
        d_scores = weights * (if_kept(kept, jnp.sum(g[:, None, :] * values, axis=2)) - expected)
        for ref, numbers in zip(entry_refs, (if_kept(kept, weights), d_scores), strict=True):
            triton.store(ref, (walk.head, entry), numbers, entry < ref.shape[1])
        return d_query + jnp.sum(d_scores[:, :, None] * keys, axis=1)

    d_query = walk.loop.sum(step, zero_rows(config.rows, refs.key))
    store_rows(d_query_ref, walk.head, walk.row, d_query * scale)


def _launch(
    kernel: Any,
    name: str,
    pattern: Any,
    operands: Operands,
    extra: Any,
    results: Any,
    *,
    scale: float,
    interpret: bool,
    config: AttentionConfig,
) -> Any:
    operands.require_supported()
    heads, n_rows, _ = operands.query.shape
    return triton.launch(
        functools.partial(kernel, config=config, scale=scale),
        (pattern, operands.buffers(), *extra),
        results,
        name=name,
        grid=(ceil_div(n_rows, config.rows), heads),
        config=config,
        interpret=interpret,
    )


def attention(offsets: Array, cols: Array, operands: Operands, **how: Any) -> Any:
    """The result and its statistics."""
    return _launch(
        _forward_kernel,
        "attention",
        (offsets, cols),
        operands,
        (),
        forward_results(operands),
        **how,
    )


def attention_grad(
    offsets: Array, cols: Array, operands: Operands, statistics: Array, g: Array, **how: Any
) -> Any:
    """The query's gradient, the kept weights, and the scores' gradient. Padding is not written."""
    entries = ShapeDtypeStruct((g.shape[0], cols.shape[0]), statistics.dtype)
    results = [ShapeDtypeStruct(operands.query.shape, g.dtype), entries, entries]
    return _launch(
        _backward_kernel,
        "attention_grad",
        (offsets, cols),
        operands,
        (statistics, g),
        results,
        **how,
    )

"""Attention on irregular patterns in Mosaic GPU, balanced by entries.

A team computes an entry's score from whole rows of the query and key, and sums one tile of columns.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse import pallas
from jsparse._core.dtypes import accumulator
from jsparse.kernels.dropout_draws import if_kept, is_kept
from jsparse.kernels.mosaic.configs import MosaicConfig
from jsparse.kernels.mosaic.matmul import summed
from jsparse.kernels.mosaic.row_reduction import Reduction, SortedRows, Terms, reduce_rows
from jsparse.kernels.mosaic.softmax import common_peak, peak_and_weight
from jsparse.kernels.mosaic.teams import Strips, Team


class Inputs(NamedTuple):
    """As the attention primitive takes them, but with `visible` in int32."""

    visible: Any
    dropout: Any
    query: Any
    key: Any
    value: Any
    bias: Any

    def bias_at(self, head: Array, entry: Array, where: Any = True) -> Array:
        bias = pallas.load(self.bias, (head if self.bias.shape[0] > 1 else 0, entry), where=where)
        return bias.astype(accumulator(self.query.dtype))

    def keeps(self, head: Array, row: Array, col: Array, count: int | None = None) -> Array:
        """Whether dropout keeps a weight. With a `count`, `row` numbers runs of so many rows."""
        start, salt = (pallas.load(words, (head, row), count) for words in self.dropout[:2])
        return is_kept(start, salt, col, pallas.load(self.dropout.threshold, 0))

    def forward_results(self) -> list[ShapeDtypeStruct]:
        rows, dtype = self.query.shape[:2], self.query.dtype
        return [
            ShapeDtypeStruct((*rows, self.value.shape[2]), dtype),
            ShapeDtypeStruct((*rows, 2), accumulator(dtype)),
        ]


def teams_for(key: Any, value: Any, loads: int) -> tuple[Team, Team]:
    """Teams of one size, for the width of the keys and for that of the values."""
    size = max(Team.of(x.shape[2], x.dtype, loads).size for x in (key, value))
    for_keys, for_values = (Team.of(x.shape[2], x.dtype, loads, size) for x in (key, value))
    return for_keys, for_values


class _Pair(NamedTuple):
    """What a team knows of one entry. `keys(tile)` reads its key."""

    entry: Array
    row: Array
    col: Array
    keys: Any
    score: Array
    kept: Array | None


def _operands(inputs: Inputs, rows: SortedRows, cols: Array, *others: Array) -> tuple[Any, ...]:
    return inputs, cols, None if inputs.dropout is None else rows.row_of, *others


def _terms(inputs: Inputs, for_keys: Team, scale: float, state_of: Any) -> Terms:
    """Terms from `state_of(given, results, pair)`, where `given` is from `_operands`."""

    def stage(given: Any, entry: Array) -> list[Array]:
        """The column, which is -1 for a hidden entry, and the bias if there is one.

        A dropped entry has `-2 - column`, so that one thread draws for it and not its whole team.
        """
        (inputs, cols, row_of, *_), head = given, pallas.block()[0]
        col = pallas.load(cols, entry, other=-1)
        is_seen, biases = col < inputs.key.shape[1], []
        if inputs.visible is not None:
            is_seen &= pallas.load(inputs.visible, (head, col)) != 0
        if inputs.bias is not None:
            biases.append(inputs.bias_at(head, entry))
            is_seen &= biases[0] != -jnp.inf
        if inputs.dropout is not None:
            col = jnp.where(inputs.keeps(head, pallas.load(row_of, entry), col), col, -2 - col)
        return [jnp.where(is_seen, col, -1), *biases]

    def state(given: Any, results: Any, entry: Array, row: Array, col: Array, *bias: Array) -> Any:
        inputs, head, kept = given[0], pallas.block()[0], None
        if inputs.dropout is not None:
            kept, col = col >= 0, jnp.maximum(col, -2 - col)
        keys = for_keys.reader(inputs.key, head, col)
        score = sum(bias, scale * for_keys.dot(for_keys.reader(inputs.query, head, row), keys))
        score = jnp.where(col >= 0, score, -jnp.inf)
        return state_of(given, results, _Pair(entry, row, col, keys, score, kept))

    dtypes = [jnp.int32] + [accumulator(inputs.query.dtype)] * (inputs.bias is not None)
    return Terms(dtypes, stage, state)


def attention(
    rows: SortedRows, cols: Array, inputs: Inputs, *, scale: float, config: MosaicConfig, **how: Any
) -> Any:
    """The result and its statistics."""
    for_keys, team = teams_for(inputs.key, inputs.value, config.loads)
    dtype = accumulator(inputs.query.dtype)

    # A state has the peak, the total, and the strips of the weighted values.
    def state_of(given: Any, _: Any, pair: _Pair) -> Strips:
        (head, tile, _), (peak, weight) = pallas.block(), peak_and_weight(pair.score)
        values, kept = team.load(given[0].value, (head, pair.col), tile), if_kept(pair.kept, weight)
        return [pallas.stack([peak]), pallas.stack([weight]), *(kept * x for x in values)]

    def combine(a: Strips, b: Strips) -> Strips:
        peak, for_a, for_b = common_peak(*(pallas.unstack(state[0])[0] for state in (a, b)))
        sums = (x * for_a + y * for_b for x, y in zip(a[1:], b[1:], strict=True))
        return [pallas.stack([peak]), *sums]

    def finish(results: Any, row: Array, state: Strips) -> None:
        (head, tile, _), (peak, total) = pallas.block(), (pallas.unstack(x)[0] for x in state[:2])
        total = jnp.where(total == 0, 1, total)
        share = 1 / total
        team.store(results[0], (head, row), tile, [sums * share for sums in state[2:]])
        is_writer = (tile == 0) & (team.place()[1] == 0)
        pallas.store(results[1], (head, row, 0), pallas.stack([peak, total]), where=is_writer)

    lengths = [1, 1, *[team.piece] * team.strips]
    neutral = [jnp.finfo(dtype).min, *[0] * (1 + team.strips)]
    return reduce_rows(
        Reduction(team, (len(inputs.query), team.tiles), lengths, dtype, neutral, combine, finish),
        _terms(inputs, for_keys, scale, state_of),
        rows,
        _operands(inputs, rows, cols),
        inputs.forward_results(),
        name="attention",
        config=config,
        **how,
    )


def attention_grad(
    rows: SortedRows,
    cols: Array,
    inputs: Inputs,
    statistics: Array,
    g: Array,
    *,
    scale: float,
    config: MosaicConfig,
    **how: Any,
) -> Any:
    """The query's gradient, the kept weights, and the gradient of the scores.

    `statistics` has each row's peak, total, and expected gradient of its weights.
    """
    team, for_values = teams_for(inputs.key, inputs.value, config.loads)

    def state_of(given: Any, results: Any, pair: _Pair) -> Strips:
        (inputs, *_, statistics, g), (head, tile, _) = given, pallas.block()
        entry, row, col, keys, score, kept = pair
        peak, total, expected = pallas.unstack(pallas.load(statistics, (head, row, 0), 3, other=1))
        readers = for_values.reader(g, head, row), for_values.reader(inputs.value, head, col)
        weight = jnp.exp(score - peak) / total
        d_score = weight * (if_kept(kept, for_values.dot(*readers)) - expected)
        is_writer = (tile == 0) & (team.place()[1] == 0)
        for result, number in zip(results[1], (if_kept(kept, weight), d_score), strict=True):
            pallas.store(result, (head, entry), number, where=is_writer)
        return [(scale * d_score) * strip for strip in keys(tile)]

    for_entries = ShapeDtypeStruct((len(g), len(cols)), statistics.dtype)
    d_query, (weights, d_scores) = reduce_rows(
        summed(team, len(g)),
        _terms(inputs, team, scale, state_of),
        rows,
        _operands(inputs, rows, cols, statistics, g),
        [ShapeDtypeStruct(inputs.query.shape, g.dtype), [for_entries] * 2],
        name="attention_grad",
        config=config,
        **how,
    )
    return d_query, weights, d_scores

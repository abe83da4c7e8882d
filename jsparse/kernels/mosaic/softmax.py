"""The reductions over rows that softmax and its Jacobian need, in Mosaic GPU.

What remains for each entry is left to XLA, which fuses it with the ops that follow.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse import pallas
from jsparse._core.dtypes import accumulator
from jsparse.kernels.mosaic.configs import MosaicConfig
from jsparse.kernels.mosaic.matmul import summed
from jsparse.kernels.mosaic.row_reduction import Reduction, SortedRows, Terms, reduce_rows
from jsparse.kernels.mosaic.teams import Strips, Team


def peak_and_weight(score: Array) -> tuple[Array, Array]:
    """A finite peak, and `exp(score - peak)`: 1, or 0 for `-inf`, or NaN for `inf` and NaN."""
    peak = jnp.maximum(score, jnp.finfo(score.dtype).min)
    return peak, jnp.where(score == -jnp.inf, 0, 1 + (score - peak))


def common_peak(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """The higher of two peaks, and the factors that make the sums under each relative to it."""
    is_first, decay = first >= second, jnp.exp(-jnp.abs(first - second))
    factors = jnp.where(is_first, 1, decay), jnp.where(is_first, decay, 1)
    return jnp.where(is_first, first, second), *factors


def _of_values(team: Team, count: int, state_of: Callable[..., Strips]) -> Terms:
    """Terms that are a function of the entries' own rows in `count` operands."""

    def rows_of(given: Any, entry: Array) -> list[Strips]:
        return [team.load(buffer, (entry,), pallas.block()[0]) for buffer in given]

    def state(given: Any, results: Any, entry: Array, row: Array, *staged: Array) -> Strips:
        return state_of(*([[pallas.stack([x])] for x in staged] or rows_of(given, entry)))

    if team.width > 1:
        return Terms([], lambda given, entry: [], state)
    return Terms(
        [accumulator(team.dtype)] * count,
        lambda given, entry: [pallas.unstack(strips[0])[0] for strips in rows_of(given, entry)],
        state,
    )


def _per_row(rows: SortedRows, x: Array) -> ShapeDtypeStruct:
    return ShapeDtypeStruct((rows.offsets.shape[0] - 1, x.shape[1]), accumulator(x.dtype))


def peaks_and_totals(rows: SortedRows, x: Array, *, config: MosaicConfig, interpret: bool) -> Any:
    """For each row and column, the largest value and the sum of `exp(x - peak)`."""
    team, dtype = Team.of(x.shape[1], x.dtype, config.loads), accumulator(x.dtype)

    # A state has a peak and a total for each strip in turn.
    def combine(a: Strips, b: Strips) -> Strips:
        state = []
        for i in range(0, len(a), 2):
            peak, for_a, for_b = common_peak(a[i], b[i])
            state += [peak, a[i + 1] * for_a + b[i + 1] * for_b]
        return state

    def finish(results: Any, row: Array, state: Strips) -> None:
        for i, result in enumerate(results):
            team.store(result, (row,), pallas.block()[0], state[i::2])

    lengths, neutral = [team.piece] * 2 * team.strips, [jnp.finfo(dtype).min, 0] * team.strips
    return reduce_rows(
        Reduction(team, (team.tiles,), lengths, dtype, neutral, combine, finish),
        _of_values(team, 1, lambda strips: [part for x in strips for part in peak_and_weight(x)]),
        rows,
        [x],
        [_per_row(rows, x)] * 2,
        name="softmax",
        config=config,
        interpret=interpret,
    )


def row_dots(
    rows: SortedRows, y: Array, g: Array, *, config: MosaicConfig, interpret: bool
) -> Array:
    """For each row and column, the sum of `y * g`."""
    team = Team.of(y.shape[1], y.dtype, config.loads)
    terms = _of_values(team, 2, lambda y, g: list(map(jnp.multiply, y, g)))
    reduce = functools.partial(reduce_rows, name="softmax_grad", config=config, interpret=interpret)
    return reduce(summed(team), terms, rows, [y, g], [_per_row(rows, y)])[0]

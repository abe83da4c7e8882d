"""SpMM, SpMV, segment sums, SDDMM and gathers in Mosaic GPU, all balanced by entries."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse import pallas
from jsparse._core.dtypes import accumulator
from jsparse._core.loops import ceil_div
from jsparse.kernels.mosaic.configs import MosaicConfig
from jsparse.kernels.mosaic.row_reduction import Reduction, SortedRows, Terms, reduce_rows
from jsparse.kernels.mosaic.teams import Team, added, is_valid, or_nan


class Factors(NamedTuple):
    """Entry `k` is `values[source[k]] * dense[cols[k]]`. None stands for `k`, or a value of 1."""

    dense: Any
    cols: Any = None
    values: Any = None
    source: Any = None


def summed(team: Team, *leading: int) -> Reduction:
    """Sums that go to the first result, whose axes are `leading`, the rows, and the columns."""

    def finish(results: Any, row: Array, sums: Any) -> None:
        *outer, tile, _ = pallas.block()
        team.store(results[0], (*outer, row), tile, sums)

    lengths, dtype = [team.piece] * team.strips, accumulator(team.dtype)
    return Reduction(team, (*leading, team.tiles), lengths, dtype, [0] * team.strips, added, finish)


def _products(team: Team, has_values: bool) -> Terms:
    dtype = accumulator(team.dtype)

    def stage(given: Factors, entry: Array) -> list[Array]:
        col = entry if given.cols is None else pallas.load(given.cols, entry, other=-1)
        if not has_values:
            return [col]
        place = entry if given.source is None else pallas.load(given.source, entry, other=-1)
        return [col, pallas.load(given.values, place).astype(dtype)]

    def product(given: Factors, col: Array, value: Array | None = None) -> list[Array]:
        strips = team.load(given.dense, (col,), pallas.block()[0])
        return strips if value is None else [value * strip for strip in strips]

    if team.width == 1:  # Whole terms are staged, so that their loads are all in flight at once.
        return Terms(
            [dtype],
            lambda given, entry: pallas.unstack(product(given, *stage(given, entry))[0]),
            lambda given, results, entry, row, term: [pallas.stack([term])],
        )
    return Terms(
        [jnp.int32, dtype][: 1 + has_values],
        stage,
        lambda given, results, entry, row, *staged: product(given, *staged),
    )


def row_sums(rows: SortedRows, factors: Factors, *, config: MosaicConfig, interpret: bool) -> Array:
    """The sum of each row's entries: SpMM, or with no values a segment sum."""
    width, dtype, has_values = (
        factors.dense.shape[1],
        factors.dense.dtype,
        factors.values is not None,
    )
    team = Team.of(width, dtype, config.loads)
    (out,) = reduce_rows(
        summed(team),
        _products(team, has_values),
        rows,
        factors,
        [ShapeDtypeStruct((rows.offsets.shape[0] - 1, width), dtype)],
        name="spmm" if has_values else "segment_sum",
        config=config,
        interpret=interpret,
    )
    return out


def for_each_entry(
    team: Team, config: MosaicConfig, read: Callable[[Array], Any], write: Callable[..., None]
) -> None:
    """Call `write(entry, read(entry))`. Adjacent teams take adjacent entries."""
    unroll = min(config.unroll, config.items)
    first = pallas.block()[-1] * (team.per_block * config.items) + team.place()[0]

    def step(i: Array, _: None) -> None:
        entries = [first + (i * unroll + n) * team.per_block for n in range(unroll)]
        for entry, found in zip(entries, list(map(read, entries)), strict=True):
            write(entry, found)

    pallas.loop(config.items // unroll, step)


def sddmm(
    rows: SortedRows,
    cols: Array,
    left: Array,
    right: Array,
    *,
    config: MosaicConfig,
    interpret: bool,
) -> Array:
    """The dot product of `left[row]` and `right[col]` for each entry, and 0 for padding."""
    team = Team.of(left.shape[1], left.dtype, config.loads)

    def kernel(row_of: Any, status: Any, cols: Any, left: Any, right: Any, out: Any) -> None:
        valid, is_leader = is_valid(status), team.place()[1] == 0

        def read(entry: Array) -> Any:
            row, col = (pallas.load(buffer, entry, other=-1) for buffer in (row_of, cols))
            col = jnp.where(row < left.shape[0], col, -1)
            return team.reader(left, row), team.reader(right, col)

        def write(entry: Array, readers: Any) -> None:
            pallas.store(out, entry, or_nan(valid, team.dot(*readers)), where=is_leader)

        for_each_entry(team, config, read, write)

    return pallas.launch(
        kernel,
        [rows.row_of, rows.status, cols, left, right],
        ShapeDtypeStruct(cols.shape, left.dtype),
        grid=ceil_div(cols.shape[0], team.per_block * config.items),
        name="jsparse_sddmm",
        interpret=interpret,
    )


def gather(source: Array, x: Array, *, config: MosaicConfig, interpret: bool) -> Array:
    """The rows `x[source]`, with zeros wherever an index is out of range."""
    team = Team.of(x.shape[1], x.dtype, config.loads)

    def kernel(source: Any, x: Any, out: Any) -> None:
        tile = pallas.block()[0]
        for_each_entry(
            team,
            config,
            lambda entry: team.load_unchanged(x, (pallas.load(source, entry, other=-1),), tile),
            lambda entry, strips: team.store(out, (entry,), tile, strips),
        )

    return pallas.launch(
        kernel,
        [source, x],
        ShapeDtypeStruct((source.shape[0], x.shape[1]), x.dtype),
        grid=(team.tiles, ceil_div(source.shape[0], team.per_block * config.items)),
        name="jsparse_gather",
        interpret=interpret,
    )

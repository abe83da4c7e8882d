"""Pooling in Mosaic GPU. A team takes a row of the result, and walks its column of a table.

A gradient walks the reversed table, so nothing is added atomically.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse import pallas
from jsparse._core.dtypes import accumulator
from jsparse._core.loops import ceil_div
from jsparse.kernels.mosaic.configs import MosaicConfig
from jsparse.kernels.mosaic.teams import Strips, Team, ThreadLoop, added, is_valid, or_nan

# Few of a window's taps are live, so a step that has several keeps more loads in flight.
DEFAULT_CONFIG = MosaicConfig(items=1, unroll=4)


@dataclasses.dataclass(frozen=True)
class _Window:
    """What one thread sees of the row that its team is making."""

    team: Team
    table: Any
    row: Array
    tile: Array
    unroll: int

    @property
    def steps(self) -> int:
        return ceil_div(self.table.shape[0], self.unroll)

    def taps_of(self, step: Array) -> list[tuple[Array, Array]]:
        """Each of a step's taps, and its source, which is -1 past the last tap."""
        taps = [step * self.unroll + i for i in range(self.unroll)]
        return [(tap, pallas.load(self.table, (tap, self.row), other=-1)) for tap in taps]

    def load(self, buffer: Any, row: Array) -> Strips:
        return self.team.load(buffer, (row,), self.tile)

    def sum(self, term: Callable[[Array, Array], Any], zeros: Any) -> Any:
        """The sum over the taps of `term(tap, source)`."""

        def add(step: Array, sums: Any) -> Any:
            return functools.reduce(added, [term(*tap) for tap in self.taps_of(step)], sums)

        return ThreadLoop(self.steps, self.steps, self.team.dtype, self.unroll).sum(add, zeros)


def _by_rows(
    name: str,
    make_row: Callable[..., Sequence[Strips]],
    table: Array,
    status: Any,
    operands: Sequence[Any],
    config: MosaicConfig,
    interpret: bool,
    with_winners: bool = False,
) -> list[Array]:
    """Launches `make_row(window, *operands)`, which gives its part of a row of each result."""
    x, n_rows = operands[0], table.shape[1]
    team = Team.of(x.shape[1], x.dtype, config.loads)

    def kernel(table: Any, status: Any, operands: Any, *results: Any) -> None:
        (tile, block), valid = pallas.block(), is_valid(status)

        def write(item: Any, _: Any = None) -> None:
            row = (block * config.items + item) * team.per_block + team.place()[0]
            made = make_row(_Window(team, table, row, tile, config.unroll), *operands)
            for result, strips in zip(results, made, strict=False):
                team.store(result, (row,), tile, or_nan(valid, strips))

        if config.items == 1:
            write(0)
        else:
            pallas.loop(config.items, write, None)

    dtypes = [x.dtype, jnp.int16][: 1 + with_winners]
    return list(
        pallas.launch(
            kernel,
            [table, status, list(operands)],
            [ShapeDtypeStruct((n_rows, team.width), dtype) for dtype in dtypes],
            grid=(team.tiles, ceil_div(n_rows, team.per_block * config.items)),
            name=f"jsparse_{name}",
            interpret=interpret,
        )
    )


def max_pool(
    sources: Array,
    status: Any,
    x: Array,
    *,
    with_winners: bool,
    config: MosaicConfig,
    interpret: bool,
) -> list[Array]:
    """Each window's maximum, and if asked, the tap that it lies under."""

    def make_row(window: _Window, x: Any) -> Sequence[Strips]:
        def challenge(step: Array, state: Any) -> Any:
            (best, found), taps = state, window.taps_of(step)
            rows = [window.load(x, source) for _, source in taps]
            for (tap, source), values in zip(taps, rows, strict=True):
                stays = [
                    (source < 0) | (((new <= old) | (old != old)) & (winner >= 0))
                    for old, new, winner in zip(best, values, found, strict=True)
                ]
                best = list(map(jnp.where, stays, best, values))
                found = list(map(jnp.where, stays, found, [tap] * len(found)))
            return best, found

        nobody = [pallas.full(window.team.piece, -1, jnp.int32)] * window.team.strips
        return pallas.loop(window.steps, challenge, (window.team.zeros(), nobody))

    return _by_rows("max_pool", make_row, sources, status, [x], config, interpret, with_winners)


def sum_winners(
    table: Array,
    status: Any,
    winners: Array,
    x: Array,
    *,
    to_inputs: bool,
    config: MosaicConfig,
    interpret: bool,
) -> Array:
    """The sum of the terms whose tap won. With `to_inputs`, the table is the reversed one."""

    def make_row(window: _Window, x: Any, winners: Any) -> Sequence[Strips]:
        def winners_of(row: Array) -> Strips:
            strips = window.team.load_unchanged(winners, (row,), window.tile)
            return [strip.astype(jnp.int32) for strip in strips]

        own = [] if to_inputs else winners_of(window.row)

        def term(tap: Array, source: Array) -> Strips:
            pairs = zip(own or winners_of(source), window.load(x, source), strict=True)
            return [jnp.where(winner == tap, value, 0) for winner, value in pairs]

        return [window.sum(term, window.team.zeros())]

    return _by_rows("sum_winners", make_row, table, status, [x, winners], config, interpret)[0]


def avg_pool(
    table: Array,
    status: Any,
    x: Array,
    *,
    divisor: int | None,
    config: MosaicConfig,
    interpret: bool,
) -> Array:
    """Each row's sum over `divisor`, or else over the number of its terms."""
    dtype = accumulator(x.dtype)

    def make_row(window: _Window, x: Any) -> Sequence[Strips]:
        def term(_: Array, source: Array) -> Any:
            is_live = jnp.where(source >= 0, dtype.type(1), dtype.type(0))
            return window.load(x, source), pallas.stack([is_live])

        sums, count = window.sum(term, (window.team.zeros(), pallas.full(1, 0, dtype)))
        by = dtype.type(divisor) if divisor else jnp.maximum(pallas.unstack(count)[0], 1)
        return [[strip / by for strip in sums]]

    return _by_rows("avg_pool", make_row, table, status, [x], config, interpret)[0]


def scaled_sums(
    table: Array, status: Any, x: Array, factors: Array, *, config: MosaicConfig, interpret: bool
) -> Array:
    """The sum over each row's sources of `x[source] * factors[source]`."""

    def make_row(window: _Window, x: Any, factors: Any) -> Sequence[Strips]:
        def term(_: Array, source: Array) -> Strips:
            factor = pallas.load(factors, source)
            return [strip * factor for strip in window.load(x, source)]

        return [window.sum(term, window.team.zeros())]

    return _by_rows("avg_pool_grad", make_row, table, status, [x, factors], config, interpret)[0]

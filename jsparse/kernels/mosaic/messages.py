"""A graph's built-in messages in Mosaic GPU, balanced by edges and reduced without atomics."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse import pallas
from jsparse._core.dtypes import accumulator
from jsparse._core.loops import ceil_div
from jsparse.kernels.mosaic.configs import MosaicConfig
from jsparse.kernels.mosaic.matmul import for_each_entry, summed
from jsparse.kernels.mosaic.row_reduction import Reduction, SortedRows, Terms, reduce_rows
from jsparse.kernels.mosaic.teams import Strips, Team, is_valid, or_nan


class Messages(NamedTuple):
    """Place `k` has the message `nodes[others[k]] * edge[order[k]]`. None stands for 1, or for `k`.

    With `winners`, which has a row for each of `nodes`, only the columns that an edge won count.
    """

    others: Any
    order: Any
    nodes: Any
    edge: Any
    winners: Any = None

    @property
    def like(self) -> Any:
        return self.edge if self.nodes is None else self.nodes


def _message_terms(team: Team, messages: Messages, adds: bool, state_of: Any) -> Terms:
    """Terms that are `state_of(the message's strips, its edge)`."""
    dtype = accumulator(team.dtype)
    is_scalar = messages.edge is not None and messages.edge.shape[1] != team.width

    def stage(given: Messages, place: Array) -> list[Array]:
        edge = place if given.order is None else pallas.load(given.order, place, other=-1)
        staged = [pallas.load(given.others, place, other=-1), edge]
        return staged + ([pallas.load(given.edge, (edge, 0)).astype(dtype)] if is_scalar else [])

    def state(
        given: Messages, _: Any, __: Array, row: Array, other: Array, edge: Array, *number: Array
    ) -> Any:
        tile = pallas.block()[0]
        factors = [] if given.nodes is None else [team.load(given.nodes, (other,), tile)]
        if given.edge is not None:
            factors += [[*number] * team.strips or team.load(given.edge, (edge,), tile)]
        strips = [
            functools.reduce(jnp.add if adds else jnp.multiply, x)
            for x in zip(*factors, strict=True)
        ]
        if given.winners is not None:
            winners = team.load_unchanged(given.winners, (other,), tile)
            strips = _where_won(winners, edge, strips)
        return state_of(strips, edge)

    return Terms([jnp.int32, jnp.int32, dtype][: 2 + is_scalar], stage, state)


def _where_won(winners: Strips, edge: Array, strips: Strips) -> Strips:
    return [jnp.where(won == edge, x, 0) for won, x in zip(winners, strips, strict=True)]


def _per_row(rows: SortedRows, team: Team, dtype: Any) -> ShapeDtypeStruct:
    return ShapeDtypeStruct((rows.offsets.shape[0] - 1, team.width), dtype)


def sums(rows: SortedRows, messages: Messages, *, config: MosaicConfig, interpret: bool) -> Array:
    """The sum of each row's messages."""
    like = messages.like if messages.winners is None else messages.winners
    team = Team.of(like.shape[1], messages.like.dtype, config.loads)
    return reduce_rows(
        summed(team),
        _message_terms(team, messages, False, lambda strips, _: strips),
        rows,
        messages,
        [_per_row(rows, team, team.dtype)],
        name="message_sums" if messages.winners is None else "winning_sums",
        config=config,
        interpret=interpret,
    )[0]


def best(
    rows: SortedRows,
    messages: Messages,
    *,
    adds: bool,
    largest: bool,
    with_winners: bool,
    config: MosaicConfig,
    interpret: bool,
) -> Any:
    """Each row's largest or smallest message and its edge, which are 0 and -1 for an empty row."""
    team = Team.of(messages.like.shape[1], messages.like.dtype, config.loads)

    # A state has the values of all strips, and then their edges. `a` has the earlier places.
    def combine(a: Strips, b: Strips) -> Strips:
        def stays(old: Array, new: Array, old_edge: Array, new_edge: Array) -> Array:
            is_as_good = (new <= old if largest else new >= old) | (old != old)
            return (new_edge < 0) | (is_as_good & (old_edge >= 0))

        n = team.strips
        keep = list(map(stays, a[:n], b[:n], a[n:], b[n:]))
        return list(map(jnp.where, keep * 2, a, b))

    def finish(results: Any, row: Array, state: Strips) -> None:
        for result, strips in zip(
            results, (state[: team.strips], state[team.strips :]), strict=False
        ):
            team.store(result, (row,), pallas.block()[0], strips)

    def with_edges(strips: Strips, edge: Array) -> Strips:
        return strips + [pallas.full(team.piece, 0, jnp.int32) + edge] * team.strips

    dtypes = [accumulator(team.dtype)] * team.strips + [jnp.int32] * team.strips
    lengths, neutral = [team.piece] * len(dtypes), [0] * team.strips + [-1] * team.strips
    return reduce_rows(
        Reduction(team, (team.tiles,), lengths, dtypes, neutral, combine, finish),
        _message_terms(team, messages, adds, with_edges),
        rows,
        messages,
        [_per_row(rows, team, team.dtype), _per_row(rows, team, jnp.int32)][: 1 + with_winners],
        name="best_messages",
        config=config,
        interpret=interpret,
    )


def winning_dots(
    ends: tuple[Array, Array],
    status: Any,
    winners: Array,
    factors: tuple[Any, Any],
    *,
    config: MosaicConfig,
    interpret: bool,
) -> Array:
    """For each edge, the product of its two nodes' factors, summed over the columns that it won."""
    dtype = next(x.dtype for x in factors if x is not None)
    team = Team.of(winners.shape[1], dtype, config.loads)

    def kernel(ends: Any, status: Any, winners: Any, factors: Any, out: Any) -> None:
        valid, is_leader = is_valid(status), team.place()[1] == 0

        def write(edge: Array, nodes: Any) -> None:
            def terms(tile: Any) -> Strips:
                pairs = zip(factors, nodes, strict=True)
                loaded = (team.load(x, (node,), tile) for x, node in pairs if x is not None)
                products = [functools.reduce(jnp.multiply, x) for x in zip(*loaded, strict=True)]
                return _where_won(team.load_unchanged(winners, nodes[:1], tile), edge, products)

            pallas.store(out, (edge, 0), or_nan(valid, team.total(terms)), where=is_leader)

        for_each_entry(team, config, lambda e: [pallas.load(x, e, other=-1) for x in ends], write)

    return pallas.launch(
        kernel,
        [ends, status, winners, factors],
        ShapeDtypeStruct((ends[0].shape[0], 1), dtype),
        grid=ceil_div(ends[0].shape[0], team.per_block * config.items),
        name="jsparse_winning_dots",
        interpret=interpret,
    )

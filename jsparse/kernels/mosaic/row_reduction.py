"""Reduces the entries of each row, with the same number of entries in every team of threads.

A team walks its entries in order, and finishes the rows that it has whole. A scan over the block's
teams then finishes the rows that they share. That leaves the block's first and last row, which it
may share with other blocks. Their partial results are the entries of the next launch, a hundredth
as many or fewer, and so on until one block is enough.

Each row therefore has one writer, terms are combined in a fixed order, and no more than a team's
share of them are combined in sequence, however long a row is.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse import pallas
from jsparse._core.loops import ceil_div
from jsparse.kernels.mosaic.configs import MosaicConfig
from jsparse.kernels.mosaic.teams import Team, divided, is_valid, or_nan, power_of_two
from jsparse.pallas import THREADS, Buffer

_MOST_IN_A_BLOCK = 4096
_LEAST_IN_A_BLOCK = 256  # For partial results, so that they take few launches.


class SortedRows(NamedTuple):
    """`row_of` rises, and holds the number of rows for padding."""

    offsets: Any
    row_of: Any
    status: Any


class Reduction(NamedTuple):
    """A thread's *state* is a list of vectors, of these `lengths`, and of one `dtype` or a list.

    `finish(results, row, state)` stores a row. The grid has the axes `outer` before its last.
    """

    team: Team
    outer: tuple[int, ...]
    lengths: Sequence[int]
    dtype: Any
    neutral: Sequence[Any]
    combine: Callable[[Any, Any], Any]
    finish: Callable[[Any, Array, Any], None]

    def _vectors(self) -> list[tuple[int, Any]]:
        dtypes = self.dtype if isinstance(self.dtype, list) else [self.dtype] * len(self.lengths)
        return list(zip(self.lengths, dtypes, strict=True))

    def start(self) -> list[Array]:
        pairs = zip(self._vectors(), self.neutral, strict=True)
        return [pallas.full(length, number, dtype) for (length, dtype), number in pairs]

    def buffers(self, *shape: int) -> list[ShapeDtypeStruct]:
        return [ShapeDtypeStruct((*shape, length), dtype) for length, dtype in self._vectors()]


class Terms(NamedTuple):
    """How entries become states.

    `stage(operands, entry)` gives numbers of these `dtypes`. Adjacent threads call it for adjacent
    entries, so that its loads are coalesced. A team then calls
    `state(operands, results, entry, row, *those numbers)`.
    """

    dtypes: Sequence[Any]
    stage: Callable[..., Sequence[Array]]
    state: Callable[..., list[Array]]


def _load_state(buffers: Sequence[Buffer], *index: Any, where: Any = True) -> list[Array]:
    return [pallas.load(x, (*index, 0), x.shape[-1], where=where) for x in buffers]


def _store_state(buffers: Sequence[Buffer], state: Any, *index: Any, where: Any = True) -> None:
    for buffer, vector in zip(buffers, state, strict=True):
        pallas.store(buffer, (*index, 0), vector, where=where)


@dataclasses.dataclass(frozen=True)
class _Block:
    """The work of one block. `states` has two slots for the scan, and one for each team's head."""

    how: Reduction
    items: int
    results: Any
    staged: Sequence[Buffer]  # The rows, and then what `Terms.stage` gave.
    states: Sequence[Buffer]

    @property
    def size(self) -> int:
        return self.how.team.per_block * self.items

    def stage(self, numbers_of: Callable[[Array], Sequence[Array]], unroll: int) -> None:
        first, each = pallas.block()[-1] * self.size, ceil_div(self.size, THREADS)
        unroll = min(unroll, each)

        def step(i: Array, _: None) -> None:
            places = [(i * unroll + n) * THREADS + pallas.thread() for n in range(unroll)]
            for nth, numbers in [(nth, numbers_of(first + nth)) for nth in places]:
                for buffer, number in zip(self.staged, numbers, strict=True):
                    pallas.store(buffer, divided(nth, self.items), number)

        pallas.loop(each // unroll, step)
        pallas.barrier()

    def first_row(self) -> Array:
        return pallas.load(self.staged[0], (0, 0))

    def last_row(self, team: Array) -> Array:
        return pallas.load(self.staged[0], (team, self.items - 1), other=-1)

    def walk(self, state_of: Callable[..., Any], open_row: Array, unroll: int) -> tuple[Array, Any]:
        """The team's last row and its state. What it adds to `open_row` is kept as its head."""
        team, _ = self.how.team.place()
        first = pallas.block()[-1] * self.size + team * self.items

        def close(row: Array, state: Any) -> Any:
            _store_state(self.states, state, 2, pallas.thread(), where=row == open_row)
            pallas.when(row != open_row, lambda _: self.how.finish(self.results, row, state))
            return self.how.start()

        def step(i: Array, carry: Any) -> Any:
            vectors = (pallas.load(buffer, (team, i), unroll) for buffer in self.staged)
            entries = list(zip(*map(pallas.unstack, vectors), strict=True))
            terms = [state_of(first + i * unroll + n, *entry) for n, entry in enumerate(entries)]
            row, state = carry
            for (next_row, *_), term in zip(entries, terms, strict=True):
                state = pallas.when(next_row != row, functools.partial(close, row), state)
                row, state = next_row, self.how.combine(state, term)
            return row, state

        return pallas.loop(self.items // unroll, step, (open_row, self.how.start()))

    def _joined(self, slot: Any, distance: Any, condition: Array, state: Any) -> Any:
        """`state`, after that of the team `distance` before this one where `condition` holds."""
        other = pallas.thread() - distance * self.how.team.size
        before = _load_state(self.states, slot, other, where=condition)
        joined = self.how.combine(before, state)
        return [jnp.where(condition, *pair) for pair in zip(joined, state, strict=True)]

    def scan(self, row: Array, state: Any, has_head: Array) -> tuple[Any, Any]:
        """The block's state up to this team's end, for the row that it closed and for its last."""
        team, rounds = self.how.team.place()[0], self.how.team.per_block.bit_length() - 1

        def publish(slot: Any, state: Any) -> None:
            _store_state(self.states, state, slot, pallas.thread())
            pallas.barrier()

        def step(i: Array, state: Any) -> Any:
            publish(i & 1, state)
            shares_row = (team >= 1 << i) & (self.last_row(team - (1 << i)) == row)
            return self._joined(i & 1, 1 << i, shares_row, state)

        publish(rounds & 1, state := pallas.loop(rounds, step, state))
        head = _load_state(self.states, 2, pallas.thread(), where=has_head)
        return self._joined(rounds & 1, 1, has_head & (team > 0), head), state

    def reduce(self, state_of: Callable[..., Any], unroll: int, partials: Any) -> None:
        (team, member), first_row = self.how.team.place(), self.first_row()
        open_row = jnp.where(team == 0, first_row, self.last_row(team - 1))
        row, state = self.walk(state_of, open_row, min(unroll, self.items))
        has_head, is_last = row != open_row, team == self.how.team.per_block - 1
        head, tail = self.scan(row, state, has_head)

        def finish(condition: Array, row: Array, state: Any) -> None:
            pallas.when(condition, lambda _: self.how.finish(self.results, row, state))

        if partials is None:
            finish(has_head, open_row, head)
            finish(is_last, row, tail)
            return
        (*outer, block), (rows, *states) = pallas.block(), partials
        finish(has_head & (open_row != first_row), open_row, head)
        for slot, its_row, its_state, is_writer in (
            (0, first_row, head, has_head & (open_row == first_row)),
            (0, first_row, self.how.start(), is_last & (row == first_row)),
            (1, row, tail, is_last),
        ):
            pallas.store(rows, (*outer, 2 * block + slot), its_row, where=is_writer & (member == 0))
            _store_state(states, its_state, *outer, 2 * block + slot, member, where=is_writer)


def _finish_empty_rows(how: Reduction, rows: SortedRows, results: Any, blocks: int) -> None:
    """Each block takes its share of them. In an invalid pattern all rows are empty, and NaN."""
    (team, _), valid, n_rows = how.team.place(), is_valid(rows.status), rows.offsets.shape[0] - 1
    steps, state = ceil_div(n_rows, blocks * how.team.per_block), or_nan(valid, how.start())

    def step(i: Array, _: None) -> None:
        row = (pallas.block()[-1] * steps + i) * how.team.per_block + team
        begin, end = (pallas.load(rows.offsets, row + n) for n in range(2))
        is_empty = ~valid | (jnp.minimum(end, rows.row_of.shape[0]) <= begin)
        pallas.when(is_empty, lambda _: how.finish(results, row, state))

    pallas.loop(steps, step)


def reduce_rows(
    how: Reduction,
    terms: Terms,
    rows: SortedRows,
    operands: Any,
    results: Any,
    *,
    name: str,
    config: MosaicConfig,
    interpret: bool,
) -> Any:
    """Call `how.finish` once for each row, and return the list of `results`."""
    n_rows, teams = rows.offsets.shape[0] - 1, how.team.per_block
    items = min(config.items, _MOST_IN_A_BLOCK // teams)
    unroll = 1 if interpret else config.unroll  # It changes no result, and is slow to compile.

    def launch(body: Any, given: Any, results: Any, blocks: int, items: int, dtypes: Any) -> Any:
        def kernel(given: Any, results: Any, partials: Any, *shared: Any) -> None:
            block = _Block(how, items, results, *shared)
            block.reduce(body(block, *given), unroll, partials)

        shape = *how.outer, 2 * blocks
        partials = [ShapeDtypeStruct(shape, jnp.int32), *how.buffers(*shape, how.team.size)]
        # The padding puts the entries of adjacent teams in different banks.
        staged = [ShapeDtypeStruct((teams, items + 4), dtype) for dtype in (jnp.int32, *dtypes)]
        return pallas.launch(
            kernel,
            [given],
            [results, partials if blocks > 1 else None],
            grid=(*how.outer, blocks),
            shared=[staged, how.buffers(3, THREADS)],
            name=f"jsparse_{name}" + "_partials" * (body is of_partials),
            interpret=interpret,
        )

    def of_entries(block: _Block, rows: SortedRows, operands: Any) -> Any:
        def numbers_of(entry: Array) -> Sequence[Array]:
            row = pallas.load(rows.row_of, entry, where=valid, other=n_rows)
            return row, *terms.stage(operands, entry)

        valid = is_valid(rows.status)
        _finish_empty_rows(how, rows, block.results, blocks)
        block.stage(numbers_of, unroll)
        return functools.partial(terms.state, operands, block.results)

    def of_partials(block: _Block, rows: Buffer, *states: Buffer) -> Any:
        (*outer, _), (_, member) = pallas.block(), how.team.place()
        block.stage(lambda entry: [pallas.load(rows, (*outer, entry), other=n_rows)], unroll)
        return lambda entry, _: _load_state(states, *outer, entry, member)

    blocks = max(ceil_div(max(rows.row_of.shape[0], n_rows // 2), teams * items), 1)
    results, partials = launch(of_entries, (rows, operands), results, blocks, items, terms.dtypes)
    usual = max(items, _LEAST_IN_A_BLOCK // teams)
    while partials is not None:
        count = partials[0].shape[-1]
        # A block takes up to twice the usual share, if that saves a launch.
        share = power_of_two(ceil_div(count, teams))
        share = share if share <= min(2 * usual, 256) else usual
        results, partials = launch(
            of_partials, partials, results, ceil_div(count, teams * share), share, ()
        )
    return results

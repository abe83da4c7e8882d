"""How adjacent threads share a dense row, and how one thread adds up a long sum."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jsparse import pallas
from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.loops import Loop, Step, ceil_div
from jsparse._core.status import NO_ERROR
from jsparse.pallas import THREADS, WARP, Buffer

Strips = list[Array]
ACCESS = 16  # The most bytes that a thread moves in one instruction.


def power_of_two(n: int) -> int:
    """The least power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()


def divided(number: Array, size: int) -> tuple[Array, Array]:
    """`divmod` by a power of two, in two instructions."""
    return number >> size.bit_length() - 1, number & size - 1


def sum_of(vector: Array) -> Array:
    return functools.reduce(jnp.add, pallas.unstack(vector))


def added(a: Any, b: Any) -> Any:
    return jax.tree.map(jnp.add, a, b)


def is_valid(status: Buffer | None) -> Array:
    # Mosaic has no boolean constants.
    return pallas.thread() >= 0 if status is None else pallas.load(status, 1) == NO_ERROR


def or_nan(condition: Array, tree: Any) -> Any:
    """Integers are left as they are."""
    return jax.tree.map(
        lambda x: x if x.dtype.kind == "i" else jnp.where(condition, x, jnp.nan), tree
    )


class ThreadLoop(Loop):
    """A loop in which each thread has its own steps. Sums for a softmax are listed by row."""

    def _repeat(self, start: Any, stop: Any, body: Step, state: Any) -> Any:
        return pallas.loop(stop - start, lambda i, state: body(start + i, state), state)

    def scaled(self, sums: Any, factor: Array) -> Any:
        rows = zip(sums, pallas.unstack(factor), strict=True)
        return [jax.tree.map(functools.partial(jnp.multiply, by), row) for row, by in rows]


@dataclasses.dataclass(frozen=True)
class Team:
    """`size` adjacent threads, which cover a row of `width` numbers in one or more *tiles*.

    In a tile each thread has `strips` vectors of `piece` numbers. A strip of the whole team is
    contiguous, so that it is read in whole sectors.
    """

    width: int
    dtype: Any
    size: int
    piece: int
    strips: int

    @classmethod
    def of(cls, width: int, dtype: Any, loads: int = 1, size: int | None = None) -> Self:
        require_real_float(dtype)
        widest = ACCESS // jnp.dtype(dtype).itemsize
        piece = math.gcd(width, widest) if width else 1
        pieces = max(width // piece, 1)
        size = size or min(power_of_two(ceil_div(pieces, loads)), WARP)
        strips = min(ceil_div(pieces, size), loads * min(widest // piece, 4))
        return cls(width, dtype, size, piece, strips)

    @property
    def per_block(self) -> int:
        return THREADS // self.size

    @property
    def tiles(self) -> int:
        return max(ceil_div(self.width, self.size * self.piece * self.strips), 1)

    def place(self) -> tuple[Array, Array]:
        """The calling thread's team in its block, and its own place in the team."""
        return divided(pallas.thread(), self.size)

    def _columns(self, tile: Any) -> list[Array]:
        first = tile * (self.strips * self.size) + self.place()[1]
        return [first + strip * self.size for strip in range(self.strips)]

    def zeros(self) -> Strips:
        return [pallas.full(self.piece, 0, accumulator(self.dtype))] * self.strips

    def load_unchanged(
        self, buffer: Buffer, row: tuple[Any, ...], tile: Any, where: Any = True
    ) -> Strips:
        """This thread's part of a tile of `buffer[row]`."""
        columns = self._columns(tile)
        return [pallas.load(buffer, (*row, i), self.piece, where=where) for i in columns]

    def load(self, buffer: Buffer, row: tuple[Any, ...], tile: Any, where: Any = True) -> Strips:
        """The same, in the dtype of sums."""
        strips = self.load_unchanged(buffer, row, tile, where)
        return [strip.astype(accumulator(self.dtype)) for strip in strips]

    def store(self, buffer: Buffer, row: tuple[Any, ...], tile: Any, strips: Strips) -> None:
        for column, strip in zip(self._columns(tile), strips, strict=True):
            pallas.store(buffer, (*row, column), strip)

    def reader(self, buffer: Buffer, *row: Any) -> Callable[[Any], Strips]:
        """A function from a tile to its strips. A row of one tile is loaded only once, and now."""
        if self.tiles > 1:
            return functools.partial(self.load, buffer, row)
        strips = self.load(buffer, row, 0)
        return lambda _: strips

    def dot(self, left: Callable[[Any], Strips], right: Callable[[Any], Strips]) -> Array:
        """The dot product of two readers' rows, in every thread of the team."""
        return self.total(lambda tile: map(jnp.multiply, left(tile), right(tile)))

    def total(self, terms: Callable[[Any], Iterable[Array]]) -> Array:
        """The sum of the strips that `terms` gives for each tile, in every thread of the team."""

        def of_tile(tile: Any) -> Array:
            return functools.reduce(jnp.add, terms(tile))

        if self.tiles == 1:
            total = of_tile(0)
        else:
            tiles = ThreadLoop(self.tiles, self.tiles, self.dtype)
            total = tiles.sum(lambda tile, total: total + of_tile(tile), self.zeros()[0])
        return pallas.team_reduce(jnp.add, sum_of(total), self.size)

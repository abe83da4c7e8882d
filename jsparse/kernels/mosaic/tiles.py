"""Gathered rows in shared memory, and the tiles of them that `pallas.mma` multiplies."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse import pallas
from jsparse._core.dtypes import accumulator
from jsparse._core.loops import ceil_div
from jsparse.kernels.mosaic.teams import ACCESS, divided
from jsparse.pallas import WARP, Buffer

Tile = list[Array]


def warp_and_tile() -> tuple[Array, Array, Array]:
    """The calling thread's warp, and which of a matrix's 8 by 4 tiles it holds."""
    warp, lane = divided(pallas.thread(), WARP)
    return warp, *divided(lane, 4)


def numbers_in_access(dtype: Any) -> int:
    return ACCESS // jnp.dtype(dtype).itemsize


def zero_tile(rows: int, columns: int, dtype: Any) -> Tile:
    return [pallas.full(columns, 0, accumulator(dtype))] * rows


def loop_dtype(dtype: Any, tf32: bool) -> Any:
    """The precision that a sum must keep. TF32 has as many bits as float16."""
    return jnp.float16 if tf32 and dtype == jnp.float32 else dtype


@dataclasses.dataclass(frozen=True)
class SharedRows:
    """The layout of `height` rows of `width` numbers in a flat buffer, free of bank conflicts.

    Eight threads read at once. A tile's rows are read from two rows `across` apart, which padding
    puts 64 bytes out of step. Its transpose is read from four rows `down` apart, which a gap
    after each `down` rows puts 32 bytes out of step. Either is 0 if the rows are not read so.
    """

    height: int
    width: int
    dtype: Any
    across: int = 0
    down: int = 0

    @property
    def _unit(self) -> int:
        return numbers_in_access(self.dtype)

    def _start(self, row: Any, count: int) -> Any:
        """Where a row starts, in units of `count` numbers."""
        units = row * (self.width // self._unit + (4 // self.across if self.across else 0))
        if self.down:
            units += 2 * divided(row, self.down)[0]
        return units * (self._unit // count)

    def buffer(self, *leading: int) -> ShapeDtypeStruct:
        return ShapeDtypeStruct((*leading, self._start(self.height, 1)), self.dtype)

    def gather(
        self,
        target: Buffer,
        leading: tuple[Any, ...],
        source: Buffer,
        index_of: Callable[[Array, Array], tuple[Any, ...]],
        threads: int = pallas.THREADS,
    ) -> None:
        """Each run of `threads` starts to copy all rows. `index_of(row, i)` finds 16 bytes."""
        per_row = self.width // self._unit
        lanes = min(per_row & -per_row, threads)
        first_row, first = divided(pallas.thread() & threads - 1, lanes)

        # Copies do not wait, so they all are in flight at once even in a loop.
        def copy(nth: Array, _: None) -> None:
            row = first_row + nth * (threads // lanes)
            for i in (first + skipped for skipped in range(0, per_row, lanes)):
                place = *leading, jnp.where(row < self.height, self._start(row, self._unit) + i, -1)
                pallas.copy_to_shared(source, index_of(row, i), target, place, self._unit)

        pallas.loop(ceil_div(self.height * lanes, threads), copy)

    def read(self, buffer: Buffer, leading: Any, first: Any, rows: int, i: Any, count: int) -> Tile:
        """The `i`th `count` numbers of `rows` rows from `first` on."""
        places = (self._start(first + n, count) + i for n in range(rows))
        return [pallas.load(buffer, (*leading, place), count) for place in places]

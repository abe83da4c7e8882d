"""Patterns stored as compressed rows."""

import math

import jax.numpy as jnp
from jax import Array

from jsparse._patterns.base import Pattern, resize
from jsparse._patterns.coo import unravel
from jsparse._patterns.derive import compiled, derived
from jsparse._patterns.tally import limited
from jsparse.primitives import index


class CsrPattern(Pattern):
    """The buffers are offsets and columns. The offsets run on through all batches."""

    @property
    def offsets(self) -> Array:
        return self.buffers[0]

    @property
    def cols(self) -> Array:
        return self.buffers[1]

    def coordinates(self) -> tuple[Array, ...]:
        return (*_row_coordinates(self), self.cols)

    def resized(self, capacity: int) -> "CsrPattern":
        cols = resize(self.cols, capacity, self.extents[-1])
        buffers = (jnp.minimum(self.offsets, capacity), cols)
        return CsrPattern(buffers, limited(self.tally, capacity), self.extents)

    def crows(self) -> Array:
        """The offsets as Paddle gives them, restarting from 0 for each batch."""
        return self.offsets if len(self.extents) == 2 else _restarting_offsets(self)


@derived
@compiled
def _row_coordinates(pattern: CsrPattern) -> tuple[Array, ...]:
    rows = index.entry_rows(pattern.offsets, capacity=pattern.capacity)
    return (rows,) if len(pattern.extents) == 2 else unravel(rows, pattern.extents[:-1])


@derived
@compiled
def _restarting_offsets(pattern: CsrPattern) -> Array:
    batches, n_rows, _ = pattern.extents
    table = pattern.offsets[n_rows * jnp.arange(batches)[:, None] + jnp.arange(n_rows + 1)]
    return (table - table[:, :1]).ravel()


def running_offsets(crows: Array, extents: tuple[int, ...]) -> Array:
    """The inverse of `CsrPattern.crows`."""
    table = crows.reshape(math.prod(extents[:-2]), extents[-2] + 1)
    before = jnp.cumsum(table[:, -1], dtype=jnp.int32) - table[:, -1]
    return jnp.concatenate([jnp.zeros(1, jnp.int32), (table[:, 1:] + before[:, None]).ravel()])

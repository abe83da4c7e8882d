"""Patterns stored as compressed rows."""

import math

import jax.numpy as jnp
from jax import Array

from jsparse._core.status import limited
from jsparse._patterns.base import Pattern, resize
from jsparse._patterns.coo import unravel
from jsparse._patterns.index_op import index_op
from jsparse.primitives import indexing_patterns


class CsrPattern(Pattern):
    """The buffers are offsets and columns. The offsets run on through all batches."""

    layout = "csr"

    @property
    def offsets(self) -> Array:
        return self.buffers[0]

    @property
    def cols(self) -> Array:
        return self.buffers[1]

    def coordinates(self) -> tuple[Array, ...]:
        return (*_row_coordinates(self), self.cols)

    def resized(self, capacity: int) -> "CsrPattern":
        cols = resize(self.cols, capacity, self.shape[-1])
        buffers = (jnp.minimum(self.offsets, capacity), cols)
        return CsrPattern(buffers, limited(self.status, capacity), self.shape)

    def crows(self) -> Array:
        """The offsets as Paddle gives them, restarting from 0 for each batch."""
        return self.offsets if len(self.shape) == 2 else _restarting_offsets(self)


@index_op()
def _row_coordinates(pattern: CsrPattern) -> tuple[Array, ...]:
    rows = indexing_patterns.entry_rows(pattern.offsets, capacity=pattern.capacity)
    return (rows,) if len(pattern.shape) == 2 else unravel(rows, pattern.shape[:-1])


@index_op()
def _restarting_offsets(pattern: CsrPattern) -> Array:
    batches, n_rows, _ = pattern.shape
    table = pattern.offsets[n_rows * jnp.arange(batches)[:, None] + jnp.arange(n_rows + 1)]
    return (table - table[:, :1]).ravel()


def running_offsets(crows: Array, extents: tuple[int, ...]) -> Array:
    """The inverse of `CsrPattern.crows`."""
    table = crows.reshape(math.prod(extents[:-2]), extents[-2] + 1)
    before = jnp.cumsum(table[:, -1], dtype=jnp.int32) - table[:, -1]
    return jnp.concatenate([jnp.zeros(1, jnp.int32), (table[:, 1:] + before[:, None]).ravel()])

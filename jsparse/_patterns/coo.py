"""Patterns stored as coordinates."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from jsparse._core.status import limited
from jsparse._patterns.base import Pattern, resize


class CooPattern(Pattern):
    """The buffers are the coordinates, one vector per sparse axis."""

    layout = "coo"

    def coordinates(self) -> tuple[Array, ...]:
        return self.buffers

    def resized(self, capacity: int) -> "CooPattern":
        pairs = zip(self.buffers, self.shape, strict=True)
        buffers = tuple(resize(axis, capacity, extent) for axis, extent in pairs)
        return CooPattern(buffers, limited(self.status, capacity), self.shape)


def is_stored(pattern: Pattern) -> Array:
    """Which entries are not padding."""
    return jnp.arange(pattern.capacity, dtype=jnp.int32) < pattern.status[0]


def ravel(coordinates: Sequence[Array], extents: Sequence[int], stored: Array) -> Array:
    """Row-major positions in a grid of fewer than 2**31 cells; its size where not `stored`."""
    if len(coordinates) == 1:
        return coordinates[0]
    position = jnp.zeros(stored.shape, jnp.int32)
    for axis, extent in zip(coordinates, extents, strict=True):
        position = position * extent + axis
    return jnp.where(stored, position, math.prod(extents))


def unravel(position: Array, extents: Sequence[int]) -> tuple[Array, ...]:
    """The inverse of `ravel`. Positions outside the grid become padding."""
    stored = (position >= 0) & (position < math.prod(extents))
    coordinates = []
    for extent in reversed(extents):
        position, axis = jnp.divmod(position, max(extent, 1))
        coordinates.append(jnp.where(stored, axis, extent))
    return tuple(reversed(coordinates))

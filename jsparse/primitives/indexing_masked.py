"""Reads and sums at indices, of which those that are out of range stand for nothing."""

import jax.numpy as jnp
from jax import Array

Coordinates = tuple[Array, ...]


def gather_or_zero(x: Array, *index: Array) -> Array:
    """`x[index]`, with zeros wherever an index is out of range."""
    if 0 in x.shape[: len(index)]:
        return jnp.zeros(index[0].shape + x.shape[len(index) :], x.dtype)
    zero = x.dtype.type(0).item()
    return x.at[index].get(mode="fill", fill_value=zero, wrap_negative_indices=False)


def add_at(total: Array, target: Array, x: Array) -> Array:
    """`total[target] += x`, leaving out targets that are out of range."""
    if total.shape[0] == 0:
        return total
    combine = total.at[target].max if total.dtype == bool else total.at[target].add
    return combine(x.astype(total.dtype), mode="drop", wrap_negative_indices=False)

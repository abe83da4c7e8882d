"""Runs attention for query heads that share their keys and values."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.sharding import PartitionSpec


def _placed_like(x: Array, query: Array) -> Array:
    """On an explicit mesh, `vmap` wants all that it maps to be sharded alike."""
    wanted = jax.typeof(query).sharding
    if not wanted.mesh.explicit_axes or jax.typeof(x).sharding.spec[0] == wanted.spec[0]:
        return x
    return jax.sharding.reshard(x, wanted.update(spec=PartitionSpec(wanted.spec[0])))


def in_groups(
    attend: Callable[[Any, Any], Array], by_query: tuple[Any, ...], by_key: tuple[Any, ...]
) -> Array:
    """`attend(by_query, by_key)`, where the arrays of `by_key` may have fewer heads.

    The first of each is the query and the key. Heads are the leading axis, and an array of
    `by_query` with a single one is shared. Under `vmap`, kernels read what is not mapped in place.
    """
    query, heads, key_heads = by_query[0], by_query[0].shape[0], by_key[0].shape[0]
    if heads == key_heads:
        return attend(by_query, by_key)

    def split(x: Array) -> Array:
        if x.shape[0] == 1:
            return x
        grouped = _placed_like(x, query).reshape(key_heads, heads // key_heads, *x.shape[1:])
        return grouped[:, :, None]

    axes = jax.tree.map(lambda x: None if x.shape[0] == 1 else 0, by_query)
    out = jax.vmap(jax.vmap(attend, (axes, None)), (axes, 0))(
        jax.tree.map(split, by_query),
        jax.tree.map(lambda x: _placed_like(x, query)[:, None], by_key),
    )
    return out[:, :, 0].reshape(heads, *out.shape[3:])

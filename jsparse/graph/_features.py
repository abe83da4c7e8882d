"""Checks that features have a row for each node or edge of a graph."""

import dataclasses
import numbers
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._arrays import SparseArray
from jsparse._core.host import is_known, padded, suits_numpy, to_device
from jsparse._core.inputs import as_dense
from jsparse._core.status import BAD_EDGE_FEATURES, error_of, make_status
from jsparse.graph._carrying import is_key
from jsparse.primitives.message_passing_edges import Edges


def _is_array(node: Any) -> bool:
    """A list of numbers is an array, where any other list is a pytree."""
    if isinstance(node, list) and node:
        return isinstance(node[0], numbers.Number) or (
            isinstance(node[0], list) and _is_array(node[0])
        )
    return isinstance(node, SparseArray) or hasattr(type(node), "__jax_array__")


def _arrays(op: str, name: str, features: Any) -> tuple[Iterator[tuple[str, Array]], Any]:
    found, tree = jax.tree.flatten_with_path(features, is_leaf=_is_array)

    def checked(path: Any, leaf: Any) -> tuple[str, Array]:
        label = name + jax.tree_util.keystr(path)
        if isinstance(leaf, SparseArray):
            raise TypeError(f"{op}: {label} must be dense, got a {type(leaf).__name__}")
        return label, as_dense(op, label, leaf)

    return (checked(*pair) for pair in found), tree


def node_features(op: str, name: str, features: Any, size: int, role: str) -> Any:
    """A pytree of JAX arrays, each with a row for each of `size` nodes."""
    arrays, tree = _arrays(op, name, features)
    leaves = []
    for label, x in arrays:
        if x.shape[:1] != (size,):
            raise ValueError(
                f"{op}: {label} has shape {x.shape}, but it needs a row for each of the "
                f"{size} {role}"
            )
        leaves.append(x)
    return tree.unflatten(leaves)


def _with_rows(x: Array, capacity: int) -> Array:
    if is_key(x):
        data = _with_rows(jax.random.key_data(x), capacity)
        return jax.random.wrap_key_data(data, impl=jax.random.key_impl(x))
    if suits_numpy(x):
        return to_device(padded(np.asarray(x), capacity), x)
    return jnp.pad(x, [(0, capacity - len(x))] + [(0, 0)] * (x.ndim - 1))


def edge_features(op: str, name: str, features: Any, edges: Edges) -> tuple[Any, Edges]:
    """A pytree of JAX arrays with `capacity` rows, from rows for all slots or the real edges.

    If only the traced count can tell whether the rows fit, the edges that are returned record it.
    """
    (arrays, tree), status, capacity = _arrays(op, name, features), edges.status, edges.capacity
    assert status is not None
    leaves = []
    for label, x in arrays:
        if x.shape[:1] == (capacity,):
            leaves.append(x)
            continue
        count = int(np.asarray(status)[0]) if is_known(status) else None
        if x.ndim == 0 or len(x) > capacity or count not in (None, len(x)):
            wanted = f"each of the {capacity} edges"
            if count != capacity:
                wanted = f"each of the {'' if count is None else f'{count} '}edges"
                wanted += f", or for the whole capacity of {capacity}"
            raise ValueError(f"{op}: {label} has shape {x.shape}, but it needs a row for {wanted}")
        if count is None:
            status = make_status(
                status[0], error_of(status), BAD_EDGE_FEATURES * (status[0] != len(x))
            )
        leaves.append(_with_rows(x, capacity))
    return tree.unflatten(leaves), dataclasses.replace(edges, status=status)

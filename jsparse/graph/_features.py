"""Checks that features have a row for each node or edge of a graph."""

import dataclasses
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._arrays import SparseArray
from jsparse._core.host import is_known, padded, suits_numpy, to_device
from jsparse._core.inputs import as_dense, unwrapped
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


def map_features(op: str, name: str, function: Callable[[str, Any], Any], features: Any) -> Any:
    """`function(label, leaf)` for each array of a pytree, as it was given. None may be sparse."""

    def on_leaf(path: Any, leaf: Any) -> Any:
        label, leaf = name + jax.tree_util.keystr(path), unwrapped(leaf)
        if isinstance(leaf, SparseArray):
            raise TypeError(f"{op}: {label} must be dense, got a {type(leaf).__name__}")
        return function(label, leaf)

    return jax.tree.map_with_path(on_leaf, features, is_leaf=_is_array)


def require_rows(op: str, label: str, x: Any, size: int, what: str) -> None:
    if x.shape[:1] != (size,):
        raise ValueError(
            f"{op}: {label} has shape {x.shape}, but it needs a row for each of the {size} {what}"
        )


def check_edge_rows(
    op: str, label: str, x: Any, status: Any, count: Any, capacity: int, what: str = "edges"
) -> Any:
    """Check that `x` has `count` or `capacity` rows. If `count` is traced, `status` records it."""
    if x.shape[:1] == (capacity,):
        return status
    known = int(count) if is_known(count) else None
    if x.ndim == 0 or len(x) > capacity or known not in (None, len(x)):
        wanted = f"each of the {what}" if known is None else f"each of the {known} {what}"
        wanted += f", or for the whole capacity of {capacity}" * (known != capacity)
        raise ValueError(f"{op}: {label} has shape {x.shape}, but it needs a row for {wanted}")
    if known is not None:
        return status
    return make_status(
        status[0], error_of(status), jnp.where(count != len(x), BAD_EDGE_FEATURES, 0)
    )


def node_features(op: str, name: str, features: Any, size: int, role: str) -> Any:
    """A pytree of JAX arrays, each with a row for each of `size` nodes."""

    def checked(label: str, leaf: Any) -> Array:
        require_rows(op, label, x := as_dense(op, label, leaf), size, role)
        return x

    return map_features(op, name, checked, features)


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
    status: Any = edges.status

    def checked(label: str, leaf: Any) -> Array:
        nonlocal status
        if (x := as_dense(op, label, leaf)).shape[:1] == (edges.capacity,):
            return x
        count = (np.asarray(status) if is_known(status) else status)[0]
        status = check_edge_rows(op, label, x, status, count, edges.capacity)
        return _with_rows(x, edges.capacity)

    return map_features(op, name, checked, features), dataclasses.replace(edges, status=status)

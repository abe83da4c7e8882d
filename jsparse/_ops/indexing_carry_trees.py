"""Finds the arrays in an optimiser's state that belong to one parameter.

An optax state is made of named tuples, whose fields may mirror the parameters, as Adam's moments
do. Shapes cannot tell equal parameters apart, so each is found by its place in those mirrors.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.tree_util import KeyPath, keystr

from jsparse._arrays import SparseArray


def _is_sparse(node: Any) -> bool:
    return isinstance(node, SparseArray)


def shape_of(leaf: Any) -> tuple[int, ...]:
    """The shape of a dense array, or of a sparse array's values."""
    return np.shape(leaf.data if _is_sparse(leaf) else leaf)


def _children(node: Any) -> dict[Any, Any] | None:
    """A pytree node's children by their keys, or None for a leaf."""
    pairs, _ = jax.tree.flatten_with_path(node, lambda x: x is not node or _is_sparse(x))
    return None if pairs and not pairs[0][0] else {key: child for (key,), child in pairs}


def is_one_array(node: Any) -> bool:
    return _children(node) is None


def _mirrors(node: Any, params: Any, is_root: bool = True) -> bool:
    """Whether `node` has the structure of `params`.

    Parts may be left empty, as by `optax.masked`, and a parameter may have a few arrays, as in
    `optax.sm3`. Those cannot be a plain tuple, which is what holds the states of a chain.
    """
    given, wanted = _children(node), _children(params)
    if not given:
        return given is not None or wanted is None
    if wanted is None:
        return not is_root and type(node) is not tuple and all(map(is_one_array, given.values()))
    is_alike = given.keys() == wanted.keys() and isinstance(node, list) == isinstance(params, list)
    return is_alike and all(_mirrors(given[key], wanted[key], False) for key in given)


@dataclasses.dataclass(frozen=True)
class _Place:
    """Stands for a parameter while `where` looks for it."""

    path: KeyPath
    shape: tuple[int, ...]


def _place_of(op: str, params: Any, where: Callable[[Any], Any] | None) -> _Place:
    places = jax.tree.map_with_path(
        lambda path, leaf: _Place(path, shape_of(leaf)), params, is_leaf=_is_sparse
    )
    if where is not None and not callable(where):
        raise TypeError(f'{op}: where must be a function, such as lambda p: p["w"], got {where!r}')
    chosen = jax.tree.leaves(places if where is None else where(places))
    if not all(isinstance(place, _Place) for place in chosen):
        raise ValueError(f"{op}: where must pick the weight's values from its own argument")
    if len(chosen) != 1:
        raise ValueError(
            f'{op}: where must pick one parameter, as lambda p: p["w"] does, got {len(chosen)}'
        )
    return chosen[0]


def map_state_of(
    op: str,
    function: Callable[[Any], Any],
    state: Any,
    params: Any,
    where: Callable[[Any], Any] | None,
    length: int,
) -> Any:
    """`state`, with `function` applied to the arrays of `where(params)`, a vector of `length`."""
    place = _place_of(op, params, where)
    if place.shape != (length,):
        raise ValueError(
            f"{op}: params{keystr(place.path)} has shape {place.shape}, but the weight's values "
            f"have shape ({length},)"
        )
    total = sum(math.prod(shape_of(x)) for x in jax.tree.leaves(params, _is_sparse))
    found, strays = [], []

    def in_mirror(path: KeyPath, leaf: Any, root: KeyPath, is_whole: bool) -> Any:
        if path[: len(place.path)] != place.path or shape_of(leaf)[-1:] != (length,):
            return leaf
        if not is_whole:  # Its siblings, such as other layers, would be taken for it too.
            raise ValueError(
                f"{op}: params is like state{keystr(root)}, which is only a part of the "
                "optimiser's tree. Pass all the params that the optimiser was initialised with."
            )
        found.append(path)
        return function(leaf)

    def visit(path: KeyPath, node: Any, parents: tuple[Any, ...]) -> Any:
        if _mirrors(node, params):
            are_named = [isinstance(x, tuple) and hasattr(x, "_fields") for x in parents]
            is_whole = not any(are_named) or are_named[-1]
            return jax.tree.map_with_path(
                lambda at, leaf: in_mirror(at, leaf, path, is_whole), node, is_leaf=_is_sparse
            )
        if is_one_array(node):
            if shape_of(node)[-1:] in ((length,), (total,)):
                strays.append(path)
            return node
        return jax.tree.map_with_path(
            lambda at, child: visit(path + at, child, (*parents, node)),
            node,
            is_leaf=lambda child: child is not node,
        )

    state = visit((), state, ())
    if strays and not found:  # Or the state would stay on the old entries with no warning.
        raise ValueError(
            f"{op}: state{keystr(strays[0])} may belong to the weight, but is in no tree with the "
            "structure of params. Pass the params that the optimiser was initialised with, and do "
            "not flatten them."
        )
    return state

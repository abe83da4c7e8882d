"""Adds edges to a graph and removes them, and carries their features along."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core.host import is_known, suits_numpy, to_device
from jsparse._core.inputs import as_dense, converted, unwrapped
from jsparse._core.settings import standard_modes
from jsparse._core.status import BAD_RATE
from jsparse.graph import _features
from jsparse.graph._carrying import carried, is_key
from jsparse.graph._graph import Graph, count_and_error
from jsparse.graph._making import edges_of, ends_of, kept_edges, num_nodes_of
from jsparse.primitives import indexing_patterns
from jsparse.primitives.indexing_masked import add_at, gather_or_zero
from jsparse.primitives.message_passing_edges import Edges


def _along(op: str, graph: Graph, source: Any, edge: Any) -> tuple[Graph, Any]:
    status = graph._edges(op).status
    return graph, jax.tree.map(lambda x: carried(op, x, source, status), edge)


def _selected(
    op: str, g: Graph, edges: Edges, keep: Any, edge: Any, capacity: Any, fault: Any = 0
) -> tuple[Graph, Any]:
    edge, edges = _features.edge_features(op, "edge", edge, edges)
    xp, senders, receivers, is_real = ends_of(edges, keep, fault)
    keep, error = is_real & xp.asarray(keep), count_and_error(edges.status)[1]
    error = xp.where(error != 0, error, fault)
    return _along(
        op, *kept_edges(op, (senders, receivers), keep, g.num_nodes, capacity, error), edge
    )


def select_edges(
    g: Graph, keep: Any, edge: Any = None, *, capacity: int | None = None
) -> tuple[Graph, Any]:
    """Return the graph of the edges for which `keep` is true, and their features.

    The edges keep their order, and the nodes their numbers.

    Args:
      g: The graph, which may be bipartite.
      keep: A boolean for each edge.
      edge: Features of the edges: an array, a pytree of arrays, or None.
      capacity: The result's capacity. By default it is the number of edges that are kept, or
        `g.capacity` if that number is traced.

    Example:
      >>> g = jsparse.graph.Graph([0, 0, 1], [1, 2, 2], num_nodes=3)
      >>> weights = jnp.array([0.25, 2.0, 3.0])
      >>> strong, weights = jsparse.graph.select_edges(g, weights > 1, weights)
      >>> strong.senders.tolist(), strong.receivers.tolist(), weights.tolist()
      ([0, 1], [2, 2], [2.0, 3.0])
    """
    op = "select_edges"
    edges, keep = edges_of(op, g), as_dense(op, "keep", keep)
    if keep.ndim != 1 or (keep.dtype != bool and keep.size):
        raise TypeError(
            f"{op}: keep must have a boolean for each edge, got {keep.dtype}{list(keep.shape)}"
        )
    keep, edges = _features.edge_features(op, "keep", keep if keep.size else keep != 0, edges)
    return _selected(op, g, edges, keep, edge, capacity)


def drop_edges(
    g: Graph,
    rate: Any,
    key: Array,
    edge: Any = None,
    *,
    undirected: bool = False,
    capacity: int | None = None,
) -> tuple[Graph, Any]:
    """Drop each edge with probability `rate`, as in DropEdge. Return the graph and its features.

    The features are not rescaled. With `undirected`, one draw serves all edges between two nodes,
    in both directions. `rate` may be traced. The other arguments are as for `select_edges`.

    Example:
      >>> g = jsparse.graph.Graph(np.arange(1000), np.zeros(1000, int), num_nodes=1000)
      >>> dropped, _ = jax.jit(jsparse.graph.drop_edges)(g, 0.75, jax.random.key(0))
      >>> dropped.capacity, 200 < int(dropped.count) < 300
      (1000, True)
    """
    op = "drop_edges"
    edges, rate = edges_of(op, g), unwrapped(rate)
    if isinstance(rate, Array) and is_key(rate):
        raise TypeError(f"{op}: rate is a random key. The order is drop_edges(g, rate, key).")
    if np.ndim(rate) or (is_known(rate) and not 0 <= np.asarray(rate) <= 1):
        raise ValueError(f"{op}: rate must be a number from 0 to 1, got {rate}")
    if undirected:
        num_nodes_of(op, g)
    with standard_modes():
        fault = 0 if is_known(rate) else jnp.where((rate >= 0) & (rate <= 1), 0, BAD_RATE)
        if undirected:
            ends = jnp.minimum(g.senders, g.receivers), jnp.maximum(g.senders, g.receivers)
            draws = jax.vmap(_draw_for_pair, (None, 0, 0))(key, *ends)
        else:
            draws = jax.random.uniform(key, (g.capacity,), jnp.float32)
        keep = draws >= rate
    return _selected(op, g, edges, keep, edge, capacity, fault)


def _draw_for_pair(key: Array, low: Array, high: Array) -> Array:
    return jax.random.uniform(jax.random.fold_in(jax.random.fold_in(key, low), high), (), "float32")


def remove_self_loops(
    g: Graph, edge: Any = None, *, capacity: int | None = None
) -> tuple[Graph, Any]:
    """Return the graph without the edges from a node to itself, and the features of the rest.

    The arguments are as for `select_edges`.

    Example:
      >>> g = jsparse.graph.Graph([0, 1, 1], [1, 1, 0], num_nodes=2)
      >>> g, weights = jsparse.graph.remove_self_loops(g, jnp.array([2.0, 3.0, 4.0]))
      >>> g.senders.tolist(), weights.tolist()
      ([0, 1], [2.0, 4.0])
    """
    op = "remove_self_loops"
    num_nodes_of(op, g)
    _, senders, receivers, _ = ends_of(edges := g._edges(op))
    return _selected(op, g, edges, senders != receivers, edge, capacity)


def _appended(x: Array, rows: Any) -> Array:
    if suits_numpy((x, rows)) and not is_key(x):
        return to_device(np.concatenate([x, rows]), x)
    return jnp.concatenate([x, rows])


def _with_loop_rows(op: str, x: Array, fill: Any, num_nodes: int) -> Array:
    shape = (num_nodes, *x.shape[1:])
    if is_key(x):
        fill = jnp.asarray(fill)
    elif is_known(fill):
        fill = converted(op, "fill", np.asarray(fill), x.dtype)
    else:
        fill = as_dense(op, "fill", fill)
        if jnp.issubdtype(fill.dtype, jnp.inexact) and not jnp.issubdtype(x.dtype, jnp.inexact):
            raise TypeError(f"{op}: fill is {fill.dtype}, which features of {x.dtype} cannot hold")
        fill = fill.astype(x.dtype)
    try:
        rows = (np if isinstance(fill, np.ndarray) else jnp).broadcast_to(fill, shape)
    except (TypeError, ValueError):
        raise ValueError(
            f"{op}: fill has shape {fill.shape}, which does not broadcast to {shape}, a row of "
            f"edge features for each of the {num_nodes} nodes"
        ) from None
    return _appended(x, rows)


def add_self_loops(
    g: Graph,
    edge: Any = None,
    fill: Any = 1,
    *,
    duplicate: bool = False,
    capacity: int | None = None,
) -> tuple[Graph, Any]:
    """Give each node an edge to itself, after the other edges. Return the graph and its features.

    Args:
      g: The graph. The loops that it has already keep their places and their features.
      edge: Features of the edges: an array, a pytree of arrays, or None.
      fill: The features of the new loops: a number, one row, or a row for each node. It may also
        be a pytree of these, with the structure of `edge`.
      duplicate: Whether a node that has a loop gets another, as in the matrix `A + I`.
      capacity: The result's capacity. By default it is the number of its edges, or
        `g.capacity + g.num_nodes` if that number is traced.

    Example:
      >>> g = jsparse.graph.Graph([0, 1], [2, 1], num_nodes=3)
      >>> g, weights = jsparse.graph.add_self_loops(g, jnp.array([5.0, 7.0]))
      >>> g.senders.tolist(), g.receivers.tolist(), weights.tolist()
      ([0, 1, 0, 2], [2, 1, 0, 2], [5.0, 7.0, 1.0, 1.0])
    """
    op = "add_self_loops"
    num_nodes = num_nodes_of(op, g)
    edge, edges = _features.edge_features(op, "edge", edge, g._edges(op))
    tree: Any
    leaves, tree = jax.tree.flatten(edge)
    fills, structure = jax.tree.flatten(fill, is_leaf=_features._is_array)
    if not leaves or jax.tree_util.treedef_is_leaf(structure):
        fills = [fill] * len(leaves)
    elif structure != tree:
        raise ValueError(f"{op}: fill must be one array or have the structure {tree} of edge")
    if any(one is None or isinstance(one, str) for one in fills):
        raise TypeError(
            f"{op}: fill must hold numbers, got {fill!r}. For the mean of the edges that each node "
            'receives, pass fill=g.propagate(edge=edge, reduce="mean").'
        )
    pairs = zip(leaves, map(unwrapped, fills), strict=True)
    edge = tree.unflatten([_with_loop_rows(op, x, one, num_nodes) for x, one in pairs])

    xp, senders, receivers, is_real = ends_of(edges)
    looped = xp.where((senders == receivers) & (not duplicate), senders, num_nodes)
    nodes = xp.arange(num_nodes, dtype=np.int32)
    if xp is np:
        is_new: Any = ~np.isin(nodes, looped)
    else:
        is_new = ~add_at(jnp.zeros(num_nodes, bool), looped, is_real)
    ends = [xp.concatenate([end, nodes]) for end in (senders, receivers)]
    keep, error = xp.concatenate([is_real, is_new]), count_and_error(edges.status)[1]
    return _along(op, *kept_edges(op, ends, keep, num_nodes, capacity, error), edge)


def _has_reverse(senders: Any, receivers: Any, num_nodes: int) -> Any:
    if isinstance(senders, np.ndarray):
        wide = senders.astype(np.int64), receivers.astype(np.int64)
        return np.isin(wide[1] << 32 | wide[0], wide[0] << 32 | wide[1])
    both = jnp.concatenate([senders, receivers]), jnp.concatenate([receivers, senders])
    pairs, _, _ = indexing_patterns.merge_duplicates(both, extents=(num_nodes, num_nodes))
    forward, backward = jnp.split(pairs, 2)
    is_edge = add_at(jnp.zeros(len(pairs), bool), forward, jnp.ones(len(forward), bool))
    return gather_or_zero(is_edge, backward)


def to_undirected(g: Graph, edge: Any = None, *, capacity: int | None = None) -> tuple[Graph, Any]:
    """Add the reverse of each edge that has none. Return the graph and its features.

    The new edges come after the others, and have the features of the edges that they reverse.
    Nothing is merged, so two opposite edges keep their own features. The default capacity is the
    number of edges, or `2 * g.capacity` if that number is traced.

    Example:
      >>> g = jsparse.graph.Graph([0, 1, 1], [1, 0, 2], num_nodes=3)
      >>> g, weights = jsparse.graph.to_undirected(g, jnp.array([2.0, 3.0, 4.0]))
      >>> g.senders.tolist(), g.receivers.tolist(), weights.tolist()
      ([0, 1, 1, 2], [1, 0, 2, 1], [2.0, 3.0, 4.0, 4.0])
    """
    op = "to_undirected"
    num_nodes = num_nodes_of(op, g)
    edge, edges = _features.edge_features(op, "edge", edge, g._edges(op))
    xp, senders, receivers, is_real = ends_of(edges)
    keep = xp.concatenate([is_real, is_real & ~_has_reverse(senders, receivers, num_nodes)])
    ends = xp.concatenate([senders, receivers]), xp.concatenate([receivers, senders])
    graph, source = kept_edges(
        op, ends, keep, num_nodes, capacity, count_and_error(edges.status)[1]
    )
    return _along(op, graph, xp.where(source >= g.capacity, source - g.capacity, source), edge)

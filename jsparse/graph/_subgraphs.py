"""A part of a graph with its nodes numbered afresh, and the way back to the whole."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core import status as statuses
from jsparse._core.host import is_known, padded, to_device
from jsparse._core.inputs import as_capacity, as_dense, as_host_array, as_host_values, unwrapped
from jsparse._ops.construct_checks import as_count, as_flags, as_indices, to_int32
from jsparse._patterns.base import resize
from jsparse._patterns.build import narrowed
from jsparse._patterns.index_op import capacity_for
from jsparse.graph import _features, _sorting
from jsparse.graph._carrying import carried, host_rows
from jsparse.graph._graph import Graph, count_and_error
from jsparse.graph._making import ends_of, kept_edges, num_nodes_of, require_distinct
from jsparse.primitives import indexing_patterns
from jsparse.primitives.indexing_masked import gather_or_zero


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Subgraph:
    """A part of a graph, as `subgraph` returns it. It is a pytree.

    Attributes:
      graph: The part, with its nodes numbered from 0.
      nodes: The number that each of its nodes has in the whole graph, or -1 for padding.
      edges: The same for its edges.
    """

    graph: Graph
    nodes: Array
    edges: Array
    _whole_count: Any = dataclasses.field(repr=False)
    _whole_sizes: tuple[int, int] = dataclasses.field(repr=False, metadata={"static": True})

    @property
    def node_mask(self) -> Array:
        """A boolean for each node, which is false for padding."""
        return self.graph._checked("node_mask", self.nodes) >= 0

    def take_nodes(self, features: Any) -> Any:
        """Return the part's rows of the whole graph's node features, or of a pytree of them.

        Padding reads 0. Of a NumPy array, which may be a memory map, only those rows are read.

        Example:
          >>> g = jsparse.graph.Graph([0, 1, 2], [1, 2, 0], num_nodes=3)
          >>> part = jsparse.graph.subgraph(g, [2, 0], num_nodes=3)
          >>> part.take_nodes(np.array([10, 11, 12])).tolist()
          [12, 10, 0]
        """
        op, size = "take_nodes", self._whole_sizes[0]
        status = self.graph._edges(op).status

        def take(name: str, leaf: Any) -> Any:
            x = _as_array(op, name, leaf)
            _features.require_rows(op, name, x, size, "nodes of the whole graph")
            return _rows(op, name, x, self.nodes, status)

        return _features.map_features(op, "features", take, features)

    def take_edges(self, features: Any) -> Any:
        """Return the part's rows of the whole graph's edge features, as `take_nodes` does.

        Example:
          >>> g = jsparse.graph.Graph([0, 1, 2], [1, 2, 0], num_nodes=3)
          >>> jsparse.graph.subgraph(g, [2, 0]).take_edges(np.array([10, 11, 12])).tolist()
          [12]
        """
        op, count, capacity = "take_edges", self._whole_count, self._whole_sizes[1]
        own: Any = self.graph._edges(op).status

        def take(name: str, leaf: Any) -> Any:
            x, what = _as_array(op, name, leaf), "edges of the whole graph"
            status = _features.check_edge_rows(op, name, x, own, count, capacity, what)
            return _rows(op, name, x, self.edges, status)

        return _features.map_features(op, "features", take, features)


def _as_array(op: str, name: str, x: Any) -> Any:
    """What is on the host stays there, so that a memory map is not read whole."""
    is_on_host = not isinstance(x, Array) and is_known(x)
    return as_host_array(op, name, x) if is_on_host else as_dense(op, name, x)


def _rows(op: str, name: str, x: Any, source: Any, status: Any) -> Any:
    if isinstance(x, np.ndarray) and is_known((source, status)):
        return as_host_values(op, name, host_rows(x, np.asarray(source)))
    return carried(op, as_dense(op, name, x), source, status)


def _known_nodes(op: str, nodes: Any, whole: int, num_nodes: Any) -> tuple[Any, Any]:
    """The padded nodes, and the new number of each old one, which is -1 for those left out."""
    _sorting.require_nodes(op, "nodes", nodes, whole)
    require_distinct(op, "nodes", nodes)
    numbers = np.full(whole + 1, -1, np.int32)
    numbers[nodes] = np.arange(len(nodes))
    return padded(
        nodes.astype(np.int32), capacity_for(op, len(nodes), num_nodes, "nodes", "num_nodes"), -1
    ), numbers


def _traced_nodes(nodes: Any, count: Any, whole: int, num_nodes: int) -> tuple[Any, Any, Any]:
    """The same, and what is wrong with the first `count` of `nodes`."""
    nodes, count, given = narrowed(jnp.asarray(nodes)), narrowed(jnp.asarray(count)), len(nodes)
    is_given = jnp.arange(given, dtype=jnp.int32) < count
    is_inside = (nodes >= 0) & (nodes < whole)
    nodes = resize(jnp.where(is_given & is_inside, nodes, -1), num_nodes, -1)
    places = jnp.arange(num_nodes, dtype=jnp.int32)
    numbers = jnp.full(whole + 1, -1, jnp.int32)
    numbers = numbers.at[nodes].max(places, mode="drop", wrap_negative_indices=False)
    faults = {
        statuses.BAD_NODE_COUNT: (count < 0) | (count > given),
        statuses.BAD_NODE: jnp.any(is_given & ~is_inside),
        statuses.TOO_MANY_NODES: count > num_nodes,
        statuses.REPEATED_NODE: jnp.any((nodes >= 0) & (gather_or_zero(numbers, nodes) != places)),
    }
    return nodes, numbers, jnp.select([*faults.values()], [*map(np.int32, faults)], np.int32(0))


def _listed(op: str, nodes: Any, count: Any, whole: int) -> tuple[Any, Any]:
    """A list of nodes and the number that are real, from a list or a mask."""
    nodes = unwrapped(nodes)
    nodes = as_host_array(op, "nodes", nodes) if is_known(nodes) else jnp.asarray(nodes)
    if nodes.dtype != bool:
        nodes = as_indices(op, "nodes", nodes, 1)
        return nodes, as_count(op, count, len(nodes), "count")
    if count is not None:
        raise TypeError(f"{op}: count goes with a list of nodes, but nodes is a mask")
    nodes = as_flags(op, "the mask of nodes", nodes, (whole,))
    if is_known(nodes):
        return np.flatnonzero(nodes), np.count_nonzero(nodes)
    return indexing_patterns.compact(nodes, size=whole)


def subgraph(
    g: Graph,
    nodes: Any,
    *,
    count: Any = None,
    num_nodes: int | None = None,
    capacity: int | None = None,
) -> Subgraph:
    """Return some of a graph's nodes, numbered afresh, with all the edges between them.

    Args:
      g: The whole graph. The edges that are kept stay in its order.
      nodes: Distinct nodes, of which `nodes[i]` becomes node `i`, or a boolean for each node.
      count: If given, only the first `count` of `nodes` are real. It may be traced.
      num_nodes: The result's number of nodes, with padding. By default it is the number that are
        chosen, or `len(nodes)` if that number is traced.
      capacity: The result's capacity. By default it is the number of its edges, or `g.capacity`
        if that number is traced.

    Example:
      >>> g = jsparse.graph.Graph([0, 1, 2, 3], [1, 2, 3, 1], num_nodes=4)
      >>> part = jsparse.graph.subgraph(g, [3, 1, 0])
      >>> part.graph.senders.tolist(), part.graph.receivers.tolist(), part.edges.tolist()
      ([2, 0], [1, 1], [0, 3])
    """
    op = "subgraph"
    whole, num_nodes = num_nodes_of(op, g), as_capacity(op, num_nodes, "num_nodes")
    (nodes, count), edges = _listed(op, nodes, count, whole), g._edges(op)
    (whole_count, error), (xp, *ends, _) = (
        count_and_error(edges.status),
        ends_of(edges, nodes, count),
    )
    if is_known((nodes, count)):
        nodes, numbers = _known_nodes(op, nodes[:count], whole, num_nodes)
        nodes = to_device(nodes)
    else:
        if is_known(count):
            capacity_for(op, count, num_nodes, "nodes", "num_nodes")
        size = len(nodes) if num_nodes is None else int(num_nodes)
        nodes, numbers, fault = _traced_nodes(to_int32(nodes), count, whole, size)
        error = jnp.where(error != 0, error, fault)
    senders, receivers = (xp.asarray(numbers)[end] for end in ends)
    keep = (senders >= 0) & (receivers >= 0)
    graph, source = kept_edges(op, (senders, receivers), keep, len(nodes), capacity, error)
    source = to_device(source) if is_known(source) else source
    return Subgraph(graph, nodes, source, whole_count, (whole, g.capacity))

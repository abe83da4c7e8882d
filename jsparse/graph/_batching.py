"""Joins many small graphs and their features into one graph of a fixed size, on the host."""

import dataclasses
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jsparse._core.host import is_known
from jsparse._core.inputs import as_capacity, as_host_array, as_host_values, as_int
from jsparse._core.status import NO_ERROR
from jsparse._ops.construct_checks import as_indices
from jsparse._ops.message_passing_named import require_reduction
from jsparse._patterns.index_op import capacity_for
from jsparse.graph import _features, _sorting
from jsparse.graph._graph import Graph, Reduction
from jsparse.graph._making import num_nodes_of, on_host

_OP = "batch"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Batch:
    """Many graphs as one, as `batch` returns them. It is a pytree.

    Attributes:
      graph: All the nodes and edges, graph after graph, and then the padding.
      node_features, edge_features, graph_features: The features that were given, each with a row
        for every node, edge or graph that there is room for. Padding reads 0.
      graph_mask: A boolean for each graph, which is false for padding.
      membership: The bipartite graph in which edge `i` goes from node `i` to its graph. Its
        `softmax` normalises over the nodes of each graph, and its `in_degrees` counts them.
    """

    graph: Graph
    node_features: Any
    edge_features: Any
    graph_features: Any
    graph_mask: Array
    membership: Graph

    @property
    def node_mask(self) -> Array:
        """A boolean for each node, which is false for padding."""
        return self.membership.valid_mask()

    @property
    def graph_index(self) -> Array:
        """The graph of each node. Padding holds `num_graphs`."""
        return self.membership.receivers

    def readout(self, x: Any, reduce: Reduction = "sum") -> Any:
        """Reduce node features, or a pytree of them, to a row for each graph.

        `reduce` is "sum", "mean", "max" or "min". The rows of padding nodes are not read, and a
        graph without nodes gets 0.

        Example:
          >>> both = jsparse.graph.batch([([[0], [1]], 2), ([[0], [0]], 1)], num_nodes=4)
          >>> both.readout(jnp.array([1.0, 3.0, 5.0, 99.0]), "mean").tolist()
          [2.0, 5.0]
        """
        require_reduction("readout", reduce)
        x = _features.node_features("readout", "x", x, self.membership.capacity, "nodes")
        return self.membership.propagate(src=x, reduce=reduce)

    def broadcast(self, y: Any) -> Any:
        """Give each node its graph's row of `y`, which may be a pytree. Padding nodes get 0.

        Example:
          >>> both = jsparse.graph.batch([([[0], [1]], 2), ([[0], [0]], 1)], num_nodes=4)
          >>> both.broadcast(jnp.array([2.0, 5.0])).tolist()
          [2.0, 2.0, 5.0, 0.0]
        """
        y = _features.node_features("broadcast", "y", y, self.graph_mask.shape[-1], "graphs")
        return self.membership.reverse().propagate(src=y)


def _parts(at: int, item: Any) -> tuple[np.ndarray, int, int]:
    """One graph's edges as two rows, its number of nodes, and its capacity."""
    if type(item) is tuple and len(item) == 2:  # The usual case, with as little work as can be.
        ends, size = item
        is_usual = type(ends) is np.ndarray and ends.ndim == 2 and ends.dtype.kind == "i"
        if is_usual and len(ends) == 2 and type(size) is int and size >= 0:
            return ends, size, ends.shape[1]
    name = f"graphs[{at}]"
    if isinstance(item, Graph):
        if (status := item._host_status) is None:
            raise TypeError(f"{_OP}: {name} is traced. Batch graphs before the jitted step.")
        if isinstance(size := item.num_nodes, tuple) or status[1:] != [NO_ERROR]:
            num_nodes_of(_OP, item, name)
        ends = np.array((np.asarray(item.senders), np.asarray(item.receivers)))
        return ends[:, : status[0]], size, ends.shape[1]
    if isinstance(item, numbers.Integral):
        item = np.zeros((2, 0), np.int32), item
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise TypeError(
            f"{_OP}: {name} must be a Graph, a pair (edges, num_nodes) or a number of nodes, got "
            f"{type(item).__name__}"
        )
    if not is_known(item):
        raise TypeError(f"{_OP}: {name} is traced. Batch graphs before the jitted step.")
    ends = as_host_array(_OP, f"the edges of {name}", item[0])
    ends = ends.reshape(2, 0) if ends.shape == (0,) else ends
    if ends.ndim != 2 or len(ends) != 2:
        raise ValueError(
            f"{_OP}: the edges of {name} must be senders and receivers, of shape (2, edges), got "
            f"{ends.shape}"
        )
    ends = as_indices(_OP, f"the edges of {name}", ends, 2).astype(np.int64, copy=False)
    if (size := as_int(_OP, f"the number of nodes of {name}", item[1])) < 0:
        raise ValueError(f"{_OP}: {name} has {size} nodes")
    return ends, size, ends.shape[1]


def _renumbered(lists: Sequence[np.ndarray], sizes: np.ndarray, counts: Any) -> np.ndarray:
    ends = np.concatenate([np.zeros((2, 0), np.int32), *lists], axis=1)
    if ends.size and (ends.min() < 0 or (ends >= sizes.repeat(counts)).any()):
        for at, (pair, size) in enumerate(zip(lists, sizes, strict=True)):
            for name, nodes in zip(("senders", "receivers"), pair, strict=True):
                _sorting.require_nodes(f"{_OP}: in graphs[{at}]", name, nodes, size)
    ends = ends.astype(np.int32, copy=False)
    ends += (sizes.cumsum(dtype=np.int32) - sizes).repeat(counts)
    return ends


def _is_array(node: Any) -> bool:
    return _features._is_array(node) or (isinstance(node, list) and not node)


def _by_leaf(name: str, features: Any, count: int, join: Any) -> Any:
    """`join(label, arrays)` for each leaf of the graphs' pytrees."""
    if features is None:
        return None
    if isinstance(features, dict) or not isinstance(features, Iterable):
        raise TypeError(
            f"{_OP}: {name} must be a list with each graph's features, got "
            f"{type(features).__name__}"
        )
    features = list(np.asarray(features) if isinstance(features, Array) else features)
    if len(features) != count or not count:
        raise ValueError(f"{_OP}: {name} has {len(features)} items, but there are {count} graphs")
    tree: Any
    paths, tree = jax.tree.flatten_with_path(features[0], is_leaf=_is_array)
    try:
        rows = [tree.flatten_up_to(one) for one in features]
    except ValueError as error:
        raise ValueError(f"{_OP}: the items of {name} differ in structure: {error}") from None
    leaves = []
    for (path, _), column in zip(paths, zip(*rows, strict=True), strict=True):
        label = f"{name}[{{}}]{jax.tree_util.keystr(path).replace('{', '{{').replace('}', '}}')}"
        arrays = [
            x if type(x) is np.ndarray else _on_host(label.format(at), x)
            for at, x in enumerate(column)
        ]
        leaves.append(join(label, arrays))
    return tree.unflatten(leaves)


def _on_host(name: str, x: Any) -> np.ndarray:
    if isinstance(x, jax.core.Tracer):
        raise TypeError(f"{_OP}: {name} is traced. Batch graphs before the jitted step.")
    return as_host_array(_OP, name, x)


def _joined(label: str, arrays: list[np.ndarray], size: int) -> np.ndarray:
    """The arrays end to end, and then zeros. An empty one has no say in the shape or dtype."""
    filled = [x for x in arrays if len(x)] or arrays[:1]
    row = filled[0].shape[1:]
    padding = np.zeros((size - sum(map(len, filled)), *row), filled[0].dtype)
    try:
        joined = np.concatenate([*filled, padding])
    except ValueError:
        at = next(at for at, x in enumerate(arrays) if len(x) and x.shape[1:] != row)
        raise ValueError(
            f"{_OP}: {label.format(at)} has rows of shape {arrays[at].shape[1:]}, but the graphs "
            f"before it have {row}"
        ) from None
    return as_host_values(_OP, label.format(":"), joined)


def _rows(name: str, features: Any, counts: Any, capacities: Any, size: int) -> Any:
    def join(label: str, arrays: list[np.ndarray]) -> np.ndarray:
        if [len(x) if x.ndim else -1 for x in arrays] != counts:
            for at, (x, count) in enumerate(zip(arrays, counts, strict=True)):
                if x.shape[:1] not in ((count,), (capacities[at],)):
                    raise ValueError(
                        f"{_OP}: {label.format(at)} has shape {x.shape}, but it needs a row for "
                        f"each of the {count} {name}s of graphs[{at}]"
                    )
            arrays = [x[:count] for x, count in zip(arrays, counts, strict=True)]
        return _joined(label, arrays, size)

    return _by_leaf(f"{name}_features", features, len(counts), join)


def batch(
    graphs: Iterable[Any],
    node_features: Any = None,
    edge_features: Any = None,
    graph_features: Any = None,
    *,
    num_nodes: int | None = None,
    capacity: int | None = None,
    num_graphs: int | None = None,
) -> Batch:
    """Join graphs and their features into one `Batch`, with no edges between the graphs.

    It runs on the host, compiles nothing, and leaves the result in NumPy arrays.

    Args:
      graphs: Each is a `Graph`, a pair `(edges, num_nodes)`, or the number of nodes of a graph
        without edges. `edges` holds the senders and the receivers, as PyG's `edge_index` does.
      node_features, edge_features, graph_features: None, or a list with an item for each graph.
        An item is an array or a pytree of arrays, which have a row for each node or edge.
      num_nodes, capacity, num_graphs: The numbers of nodes, edges and graphs to make room for, by
        default as many as there are. Batches with the same three share compiled functions.

    Example:
      >>> graphs = [(np.array([[0, 1], [1, 0]]), 2), (np.array([[2], [0]]), 3)]
      >>> both = jsparse.graph.batch(graphs, graph_features=[7, 8], num_nodes=6, num_graphs=3)
      >>> both.graph.senders.tolist(), both.graph_index.tolist(), both.graph_features.tolist()
      ([0, 1, 4], [0, 0, 1, 1, 1, 3], [7, 8, 0])
    """
    if not isinstance(graphs, Iterable):
        raise TypeError(f"{_OP}: graphs must be a list of graphs, got {type(graphs).__name__}")
    parts: list[Any] = [_parts(at, item) for at, item in enumerate(graphs)]
    lists, sizes, capacities = ([part[i] for part in parts] for i in range(3))
    counts, count = [ends.shape[1] for ends in lists], len(parts)
    num_graphs = as_capacity(_OP, num_graphs, "num_graphs")
    num_graphs = capacity_for(_OP, count, num_graphs, "graphs", "num_graphs")
    num_nodes = as_capacity(_OP, num_nodes, "num_nodes")
    num_nodes = capacity_for(_OP, sum(sizes), num_nodes, "nodes", "num_nodes")
    capacity = capacity_for(_OP, sum(counts), as_capacity(_OP, capacity), "edges")
    senders, receivers = _renumbered(lists, np.array(sizes, np.int32), np.array(counts, np.intp))
    owners = np.arange(count, dtype=np.int32).repeat(sizes)

    def stacked(label: str, arrays: list[np.ndarray]) -> np.ndarray:
        return _joined(label, [x[None] for x in arrays], num_graphs)

    return Batch(
        on_host(senders, receivers, num_nodes, capacity),
        _rows("node", node_features, sizes, sizes, num_nodes),
        _rows("edge", edge_features, counts, capacities, capacity),
        _by_leaf("graph_features", graph_features, count, stacked),
        np.arange(num_graphs) < count,  # type: ignore[arg-type]
        on_host(np.arange(len(owners), dtype=np.int32), owners, (num_nodes, num_graphs), num_nodes),
    )

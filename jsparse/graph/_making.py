"""What the functions that make a graph share: checks of their arguments, and ways to build one."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jsparse._core.host import is_known, padded
from jsparse._core.inputs import as_capacity
from jsparse._core.settings import standard_modes
from jsparse._core.status import limited, make_status
from jsparse._patterns.index_op import capacity_for, traced_capacity
from jsparse.graph import _sorting
from jsparse.graph._graph import Graph, NumNodes, build, count_and_error, sizes_of
from jsparse.primitives import indexing, indexing_patterns
from jsparse.primitives.message_passing_edges import Edges


def edges_of(op: str, g: Any, name: str = "g") -> Edges:
    if not isinstance(g, Graph):
        raise TypeError(f"{op}: {name} must be a jsparse.graph.Graph, got {type(g).__name__}")
    return g._edges(op)


def num_nodes_of(op: str, g: Any, name: str = "g") -> int:
    """The number of nodes of a graph whose senders and receivers are the same nodes."""
    edges_of(op, g, name)
    if isinstance(g.num_nodes, tuple):
        raise ValueError(f"{op}: {name} must not be bipartite, but has num_nodes={g.num_nodes}")
    return g.num_nodes


def require_distinct(op: str, name: str, nodes: np.ndarray) -> None:
    rising = np.sort(nodes)
    if (is_repeat := rising[1:] == rising[:-1]).any():
        node = rising[is_repeat.argmax()]
        first, second = np.flatnonzero(nodes == node)[:2]
        raise ValueError(
            f"{op}: {name} must be distinct, but {name}[{first}] and {name}[{second}] are {node}"
        )


def on_host(senders: Any, receivers: Any, num_nodes: NumNodes, capacity: int) -> Graph:
    """A graph of int32 edges that are in range, whose buffers stay in NumPy.

    `jit` moves them several times faster than `device_put` does, and a loader's worker process
    never touches the device.
    """
    sizes = sizes_of(num_nodes)
    return Graph._unflatten(num_nodes, _sorting.sort_on_host(senders, receivers, sizes, capacity))


def with_first_edges(
    op: str, senders: Any, receivers: Any, num_nodes: Any, total: Any, error: Any
) -> Graph:
    """A graph of `total` edges, a traced number. It overflows if the buffers hold fewer."""
    with standard_modes():
        count, error = count_and_error(limited(make_status(total, error), len(senders)))
    return build(op, senders, receivers, num_nodes, len(senders), count, error)


def ends_of(edges: Edges, *others: Any) -> tuple[Any, Any, Any, Any]:
    """The library that does the index work, the senders, the receivers, and which are real."""
    ends = edges.senders.index, edges.receivers.index
    xp = np if is_known((edges.status, ends, others)) else jnp
    senders, receivers = map(xp.asarray, ends)
    return xp, senders, receivers, senders < edges.senders.size


def kept_edges(
    op: str, ends: Any, keep: Any, num_nodes: Any, capacity: Any, error: Any
) -> tuple[Graph, Any]:
    """The graph of the edges for which `keep` is set, and the place that each of them had."""
    capacity = as_capacity(op, capacity)
    if is_known((ends, keep, error)):
        source = np.flatnonzero(keep).astype(np.int32)
        capacity = capacity_for(op, len(source), capacity, "edges")
        senders, receivers = (end[source] for end in ends)
        graph = build(op, senders, receivers, num_nodes, capacity, None, error)
        return graph, padded(source, capacity, -1)
    capacity = traced_capacity(op, capacity, len(keep))
    source, count = indexing_patterns.compact(jnp.asarray(keep), size=capacity)
    senders, receivers = (indexing.gather(source, jnp.asarray(end)) for end in ends)
    return with_first_edges(op, senders, receivers, num_nodes, count, error), source

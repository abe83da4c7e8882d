"""What the functions that make a graph share: checks of their arguments, and graphs on the host."""

from typing import Any

import numpy as np

from jsparse._core.capacity_probe import CapacityProbe
from jsparse._core.errors import CapacityError
from jsparse._core.inputs import as_int
from jsparse._core.limits import require_index
from jsparse.graph import _sorting
from jsparse.graph._graph import Graph, NumNodes, sizes_of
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


def as_size(op: str, name: str, size: Any) -> Any:
    """A number of nodes or graphs to make room for. Like a capacity, it may be left to measure."""
    if size is None or isinstance(size, CapacityProbe):
        return size
    if (size := as_int(op, name, size)) < 0:
        raise ValueError(f"{op}: {name} must not be negative, got {size}")
    require_index(op, name, size)
    return size


def room_for(op: str, count: int, what: str, size: Any) -> int:
    """`capacity_for`, where the argument is `num_nodes` or `num_graphs`."""
    require_index(op, f"the number of {what}", count)
    if isinstance(size, CapacityProbe):
        return size.record(count)
    if size is not None and count > size:
        advice = f"Pass num_{what}={count} or more."
        raise CapacityError(f"{op}: {count} {what} do not fit num_{what}={size}. {advice}", count)
    return count if size is None else size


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

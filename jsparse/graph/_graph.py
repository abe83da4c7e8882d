"""The graph: a list of edges that has been sorted once by each of their ends."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import GetAttrKey

from jsparse import _pickling
from jsparse._arrays import CooArray, SparseArray, assemble, require_unstacked
from jsparse._arrays.dispatch import public_op
from jsparse._core import status as statuses
from jsparse._core.dtypes import floating, in_dtype
from jsparse._core.host import is_known, to_device
from jsparse._core.inputs import as_capacity, as_dense, as_int
from jsparse._core.limits import require_index
from jsparse._core.settings import standard_modes
from jsparse._ops.construct_checks import as_count, as_indices, to_int32
from jsparse._ops.construct_edges import from_edges
from jsparse._ops.message_passing_named import require_reduction
from jsparse._patterns.guards import guarded
from jsparse._patterns.index_op import capacity_for, traced_capacity
from jsparse.graph import _features, _messages, _sorting
from jsparse.primitives import elementwise, reduction
from jsparse.primitives.message_passing_edges import Edges, Side
from jsparse.primitives.message_passing_sums import by_edges, in_places

NumNodes = int | tuple[int, int]
Reduction = Literal["sum", "mean", "max", "min"]


def _as_num_nodes(op: str, num_nodes: Any) -> NumNodes:
    is_pair = isinstance(num_nodes, Iterable) and getattr(num_nodes, "ndim", 1) > 0
    sizes = [as_int(op, "num_nodes", size) for size in (num_nodes if is_pair else [num_nodes])]
    if len(sizes) != 1 + is_pair or min(sizes) < 0:
        raise ValueError(
            f"{op}: num_nodes must be a number of nodes, or the numbers of senders and of "
            f"receivers, got {num_nodes}"
        )
    require_index(op, "num_nodes", max(sizes))
    return (sizes[0], sizes[1]) if is_pair else sizes[0]


def sizes_of(num_nodes: NumNodes) -> tuple[int, int]:
    return num_nodes if isinstance(num_nodes, tuple) else (num_nodes, num_nodes)


def build(
    op: str, senders: Any, receivers: Any, num_nodes: Any, capacity: Any, count: Any, error: Any = 0
) -> "Graph":
    """The constructor, as part of `op`. An `error`, from another status, is passed on."""
    num_nodes, capacity, beside = _as_num_nodes(op, num_nodes), as_capacity(op, capacity), senders
    ends = as_indices(op, "senders", senders, 1), as_indices(op, "receivers", receivers, 1)
    (given, others), sizes = map(len, ends), sizes_of(num_nodes)
    if given != others:
        raise ValueError(f"{op}: there are {given} senders, but {others} receivers")
    count = as_count(op, count, given, "count")
    if is_known((ends, count, error)):
        statuses.raise_on_error(op, [count, int(error) or statuses.NO_ERROR])
        for name, nodes, size in zip(("senders", "receivers"), ends, sizes, strict=True):
            _sorting.require_nodes(op, name, nodes[:count], size)
        capacity = capacity_for(op, count, given if capacity is None else capacity, "edges")
        buffers = _sorting.sort_on_host(ends[0][:count], ends[1][:count], sizes, capacity)
        buffers = to_device(buffers, beside)
    else:
        if is_known(count) and capacity is not None:
            capacity = capacity_for(op, count, capacity, "edges")
        capacity = traced_capacity(op, capacity, given)
        buffers = _sorting.sort_traced(
            *map(to_int32, ends), count, error, sizes=sizes, capacity=capacity
        )
    return Graph._unflatten(num_nodes, buffers)


class Graph(statuses.Checkable):
    """A directed graph, in which edge `e` goes from node `senders[e]` to node `receivers[e]`.

    A graph keeps parallel edges, self loops and the order of its edges, so row `e` of any edge
    features belongs to edge `e`. It is a pytree. It sorts its edges once, when it is built, and
    building it from NumPy arrays compiles nothing.

    Args:
      senders, receivers: Integer vectors of one length, which may be traced. For PyG's
        `edge_index`, write `Graph(*edge_index, num_nodes)`.
      num_nodes: The number of nodes. For a bipartite graph, it is a pair of the numbers of senders
        and of receivers.
      capacity: The number of edges that there is room for, which is by default as many as are
        given. Graphs with the same `num_nodes` and capacity share compiled functions.
      count: If given, only the first `count` edges are real. It may be traced.

    Example:
      >>> g = jsparse.graph.Graph([0, 0, 1], [1, 2, 2], num_nodes=3)
      >>> g.propagate(src=jnp.array([1.0, 10.0, 100.0])).tolist()
      [0.0, 1.0, 11.0]
    """

    _num_nodes: NumNodes
    _buffers: tuple[Any, ...]

    def __init__(
        self,
        senders: Any,
        receivers: Any,
        num_nodes: NumNodes,
        capacity: int | None = None,
        count: Any = None,
    ) -> None:
        built = build("Graph", senders, receivers, num_nodes, capacity, count)
        self._num_nodes, self._buffers = built._num_nodes, built._buffers

    @classmethod
    def _unflatten(cls, num_nodes: NumNodes, buffers: Any) -> "Graph":
        graph = object.__new__(cls)
        graph._num_nodes, graph._buffers = num_nodes, tuple(buffers)
        return graph

    @property
    def num_nodes(self) -> NumNodes:
        """The number of nodes, or for a bipartite graph the numbers of senders and receivers."""
        return self._num_nodes

    @property
    def capacity(self) -> int:
        """The number of edges that there is room for, which is static."""
        return self._buffers[1].shape[-1]

    @property
    def count(self) -> Array:
        """The number of real edges, as an int32 scalar."""
        return self._buffers[0][..., 0]

    @property
    def senders(self) -> Array:
        """The sender of each edge, in the order given. Padding holds the number of senders."""
        return self._buffers[1]

    @property
    def receivers(self) -> Array:
        """The receiver of each edge, in the order given. Padding holds the number of receivers."""
        return self._buffers[5]

    @functools.cached_property
    def _host_status(self) -> list[Any] | None:
        return np.asarray(self._buffers[0]).tolist() if is_known(self._buffers[0]) else None

    def _raise_if_invalid(self, op: str) -> None:
        statuses.require_int32(op, "a graph", self._buffers[0])
        if self._host_status is None:
            statuses.raise_when_run(op, self._buffers[0])
        else:
            statuses.raise_on_error(op, self._host_status)

    def _edges(self, op: str) -> Edges:
        """The operand of the primitives. A graph that is known to be invalid raises here."""
        status, *sides = self._buffers
        statuses.require_int32(op, "the graph", status)
        if status.ndim != 1:
            raise ValueError(
                f"{op}: this is a stack of graphs, of shape {status.shape[:-1]}. Use jax.vmap."
            )
        if self._host_status is not None and self._host_status[1] != statuses.NO_ERROR:
            statuses.raise_on_error(op, self._host_status)
        n_senders, n_receivers = sizes_of(self._num_nodes)
        senders = Side(sides[0], n_senders, *sides[1:4])
        return Edges(status, Side(sides[4], n_receivers, *sides[5:]), senders)

    def _operands(self, op: str, src: Any, dst: Any, edge: Any) -> tuple[Edges, Any, Any, Any]:
        edges, is_bipartite = self._edges(op), isinstance(self._num_nodes, tuple)
        roles = ("senders", "receivers") if is_bipartite else ("nodes", "nodes")
        src = _features.node_features(op, "src", src, edges.senders.size, roles[0])
        dst = _features.node_features(op, "dst", dst, edges.receivers.size, roles[1])
        edge, edges = _features.edge_features(op, "edge", edge, edges)
        return edges, src, dst, edge

    @public_op
    def propagate(
        self,
        message: Callable[[Any, Any, Any], Any] | str | None = None,
        src: Any = None,
        dst: Any = None,
        edge: Any = None,
        reduce: Reduction = "sum",
    ) -> Any:
        """Send a message along each edge, and return one row for each receiver.

        No array of all the messages is made, in this pass or in its derivatives.

        Args:
          message: A JAX function `message(s, d, e)` of one edge. It gets the sender's row of `src`,
            the receiver's row of `dst` and the edge's row of `edge`, and returns an array or a
            pytree. What it closes over gets gradients. The built-in messages are faster: "mul" is
            `s * e`, "add" is `s + e`, and "copy", the default, is whichever of the two is given.
          src, dst: Features of the senders and of the receivers. Each is an array with a row for
            each node, a pytree of such arrays, or None.
          edge: The same for edges, with a row for each real edge or for the whole capacity.
          reduce: "sum", "mean", "max" or "min". A node that receives nothing gets 0. Of equal
            messages, the first edge's gets the gradient of a maximum or minimum.

        Example:
          >>> g = jsparse.graph.Graph([0, 0, 1], [1, 2, 2], num_nodes=3)
          >>> x, weights = jnp.array([1.0, 10.0, 100.0]), jnp.array([2.0, 30.0, 0.5])
          >>> g.propagate("mul", src=x, edge=weights, reduce="max").tolist()
          [0.0, 2.0, 30.0]
          >>> g.propagate(lambda s, d, e: jnp.abs(s - d), src=x, dst=x, reduce="mean").tolist()
          [0.0, 9.0, 94.5]
        """
        op, message = "propagate", "copy" if message is None else message
        require_reduction(op, reduce)
        if not callable(message) and not isinstance(message, str):
            raise TypeError(
                f"{op}: the first argument is the message, a function or a name, got "
                f"{type(message).__name__}. Pass features by keyword, as in propagate(src=x)."
            )
        edges, src, dst, edge = self._operands(op, src, dst, edge)
        if isinstance(message, str):
            results = _messages.named(op, message, edges, src, dst, edge, reduce)
        else:
            results = _messages.traced(op, message, edges, src, dst, edge).reduced(op, reduce)
        return _messages.guarded(op, edges, results)

    @public_op
    def map_edges(
        self, fn: Callable[[Any, Any, Any], Any], src: Any = None, dst: Any = None, edge: Any = None
    ) -> Any:
        """Return `fn(s, d, e)` for each edge, in the order in which the edges were given.

        The arguments are as for `propagate`. The result has `capacity` rows, and padding reads 0.

        Example:
          >>> g = jsparse.graph.Graph([0, 0, 1], [1, 2, 2], num_nodes=3, capacity=4)
          >>> positions = jnp.array([[0.0, 0.0], [3.0, 0.0], [3.0, 4.0]])
          >>> g.map_edges(lambda s, d, e: jnp.linalg.norm(s - d), positions, positions).tolist()
          [3.0, 5.0, 4.0, 0.0]
        """
        op = "map_edges"
        if not callable(fn):
            raise TypeError(f"{op}: fn must be a function fn(s, d, e), got {type(fn).__name__}")
        edges, *features = self._operands(op, src, dst, edge)
        return _messages.guarded(op, edges, _messages.traced(op, fn, edges, *features).mapped())

    @public_op
    def softmax(self, scores: Any) -> Array:
        """Normalise the scores of the edges that each node receives, so that they sum to 1.

        `scores` has a row for each edge, and each of its other positions, such as a head, is
        normalised on its own. The result has `capacity` rows, and padding reads 0.

        Example:
          >>> g = jsparse.graph.Graph([0, 0, 1], [2, 1, 2], num_nodes=3)
          >>> g.softmax(jnp.array([7.0, -3.0, 7.0])).tolist()
          [0.5, 1.0, 0.5]
        """
        op = "softmax"
        scores = as_dense(op, "scores", scores)
        scores, edges = _features.edge_features(op, "scores", scores, self._edges(op))
        scores = in_places(edges, in_dtype(scores, floating(scores.dtype)))
        return by_edges(edges, reduction.softmax(edges.status, edges.receivers.offsets, scores))

    def _checked(self, op: str, indices: Array) -> Array:
        """Integers cannot be NaN, so those of an invalid traced graph raise when computed."""
        status = self._edges(op).status
        return indices if self._host_status else guarded(op, status, indices)

    def valid_mask(self) -> Array:
        """Return a boolean for each of the `capacity` edges, which is false for padding.

        Example:
          >>> jsparse.graph.Graph([0, 0], [1, 2], num_nodes=3, capacity=3).valid_mask().tolist()
          [True, True, False]
        """
        return self._checked("valid_mask", self.senders) < sizes_of(self._num_nodes)[0]

    def in_degrees(self) -> Array:
        """Return the number of edges that each node receives, as int32.

        Example:
          >>> jsparse.graph.Graph([0, 0], [1, 2], num_nodes=3).in_degrees().tolist()
          [0, 1, 1]
        """
        return self._checked("in_degrees", jnp.diff(self._buffers[6]))

    def out_degrees(self) -> Array:
        """Return the number of edges that each node sends, as int32.

        Example:
          >>> jsparse.graph.Graph([0, 0], [1, 2], num_nodes=3).out_degrees().tolist()
          [2, 0, 0]
        """
        return self._checked("out_degrees", jnp.diff(self._buffers[2]))

    def reverse(self) -> "Graph":
        """Return the graph with every edge turned round, in the same order. It sorts nothing.

        Example:
          >>> jsparse.graph.Graph([0, 0], [1, 2], num_nodes=3).reverse().senders.tolist()
          [1, 2]
        """
        status, *sides = self._buffers
        num_nodes = self._num_nodes[::-1] if isinstance(self._num_nodes, tuple) else self._num_nodes
        return Graph._unflatten(num_nodes, (status, *sides[4:], *sides[:4]))

    def with_capacity(self, capacity: int) -> "Graph":
        """Return the same edges with room for `capacity`.

        Example:
          >>> jsparse.graph.Graph([0, 0], [1, 2], num_nodes=3).with_capacity(8)
          Graph(num_nodes=3, count=2, capacity=8)
        """
        op, status = "with_capacity", self._edges("with_capacity").status
        count, error = count_and_error(status)
        return build(op, self.senders, self.receivers, self._num_nodes, capacity, count, error)

    def pad(self, edge: Any) -> Any:
        """Return edge features, or a pytree of them, with rows of zeros up to the capacity.

        It compiles nothing for NumPy arrays, so a loader can give every batch the same shapes.

        Example:
          >>> g = jsparse.graph.Graph([0, 1], [1, 0], num_nodes=2, capacity=4)
          >>> g.pad(np.array([0.5, 2.0])).tolist()
          [0.5, 2.0, 0.0, 0.0]
        """
        edge, edges = _features.edge_features("pad", "edge", edge, own := self._edges("pad"))
        if edges.status is own.status:
            return edge
        return jax.tree.map(
            functools.partial(_marked, edges), _messages.guarded("pad", edges, edge)
        )

    def to_sparse(self, weights: Any = None) -> CooArray:
        """Return the COO matrix with each edge's weight at `[sender, receiver]`.

        The weights of parallel edges are added, as in `from_edges`. By default every weight is 1.

        Example:
          >>> g = jsparse.graph.Graph([1, 0, 1], [0, 1, 0], num_nodes=2)
          >>> g.to_sparse(jnp.array([1.0, 2.0, 4.0])).to_dense().tolist()
          [[0.0, 2.0], [5.0, 0.0]]
        """
        op, shape = "to_sparse", sizes_of(self._num_nodes)
        weights = None if weights is None else as_dense(op, "weights", weights)
        weights, edges = _features.edge_features(op, "weights", weights, self._edges(op))
        count, error = count_and_error(edges.status)
        matrix = from_edges((self.senders, self.receivers), weights, shape=shape, nnz=count)
        if is_known(error):
            return matrix
        pattern = matrix.pattern.with_error(error)
        return assemble(pattern, elementwise.values(pattern.status, matrix.data))

    @classmethod
    def from_sparse(cls, a: SparseArray) -> "Graph":
        """Return the graph with an edge from `i` to `j` for each entry `(i, j)` of the matrix `a`.

        Edge `e` is entry `e`, and the capacity is the same, so `a.data` holds the edges' features.
        A matrix that is not square gives a bipartite graph.

        Example:
          >>> a = jsparse.to_sparse_csr([[0.0, 2.0], [5.0, 0.0]])
          >>> g = jsparse.graph.Graph.from_sparse(a)
          >>> g.propagate("mul", src=jnp.array([1.0, 10.0]), edge=a.data).tolist()  # a.T @ src.
          [50.0, 2.0]
        """
        op = "from_sparse"
        if not isinstance(a, SparseArray) or len(a.pattern.shape) != 2:
            given = f"shape {a.shape}" if isinstance(a, SparseArray) else type(a).__name__
            raise TypeError(f"{op}: a must be a sparse array with two sparse axes, got {given}")
        require_unstacked(op, "a", a)
        (rows, cols), (count, error) = a.pattern.shape, count_and_error(a.pattern.status)
        senders, receivers = a.pattern.coordinates()
        num_nodes = rows if rows == cols else (rows, cols)
        return build(op, senders, receivers, num_nodes, None, count, error)

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.restore, (_pickling.VERSION, "Graph", self._num_nodes, self._buffers)

    def __repr__(self) -> str:
        if not isinstance(status := self._buffers[0], Array | np.ndarray) or status.shape != (2,):
            return f"Graph(num_nodes={self._num_nodes}, senders={self.senders!r})"
        count, error = self._host_status or ("traced", statuses.NO_ERROR)
        state = ", invalid" * (error != statuses.NO_ERROR)
        return f"Graph(num_nodes={self._num_nodes}, count={count}, capacity={self.capacity}{state})"


def count_and_error(status: Any) -> tuple[Any, Any]:
    """The parts of a status, which are known if it is, even under `jit`."""
    status = np.asarray(status) if is_known(status) else status
    with standard_modes():
        return status[0], statuses.error_of(status)


def _marked(edges: Edges, x: Array) -> Array:
    is_float = jnp.issubdtype(x.dtype, jnp.inexact)
    return statuses.nan_if_invalid(edges.status, x) if is_float else x


jax.tree_util.register_pytree_with_keys(
    Graph,
    lambda g: ([*zip(map(GetAttrKey, _sorting.NAMES), g._buffers, strict=True)], g._num_nodes),
    Graph._unflatten,
    lambda g: (g._buffers, g._num_nodes),
)

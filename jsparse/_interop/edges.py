"""Adjacency matrices from edge lists."""

from typing import Any

import numpy as np

from jsparse._arrays import CooArray
from jsparse._core.host import is_known
from jsparse._ops import construct_checks as checks
from jsparse._ops.construct import sparse_coo_tensor


def from_edges(
    edges: Any, weights: Any = None, num_nodes: int | None = None, *, capacity: int | None = None
) -> CooArray:
    """Build the square COO matrix that has each edge's weight at `[source, target]`.

    The weights of repeated edges are summed. For the result `a`, the product `a.T @ x` sends
    features along the edges. If the weights have shape `(E, C)`, reverse the edges with
    `a.transpose((1, 0, 2))`, because `a.T` would move the feature axis too.

    Args:
      edges: An array of shape `(2, E)`, like PyG's `edge_index` or jraph's `(senders, receivers)`.
        Transpose a list of pairs first, with `np.array(pairs).T`.
      weights: An array of shape `(E, ...)`. By default every weight is 1.
      num_nodes: The number of nodes, by default one more than the largest node in `edges`.
      capacity: This is as for `sparse_coo_tensor`.

    Example:
      >>> a = jsparse.from_edges([[0, 0, 1], [1, 2, 2]])  # 0 -> 1, 0 -> 2 and 1 -> 2.
      >>> (a.T @ jnp.array([1.0, 10.0, 100.0])).tolist()  # What each node receives.
      [0.0, 1.0, 11.0]
    """
    op = "from_edges"
    edges = checks.as_indices(op, "edges", edges, 2)
    if len(edges) != 2:
        raise ValueError(
            f"{op}: edges must have shape (2, E), got {edges.shape}. Transpose a list of pairs."
        )
    if num_nodes is None:
        if not is_known(edges):
            raise TypeError(f"{op}: traced edges cannot set the size. Pass num_nodes=.")
        num_nodes = checks.infer_extent(op, edges)
    if weights is not None and np.ndim(weights) == 0:
        raise TypeError(f"{op}: weights must have one item per edge. For a size, pass num_nodes=.")
    weights = np.ones(edges.shape[1], np.float32) if weights is None else weights
    return sparse_coo_tensor(
        edges, weights, (num_nodes, num_nodes, *np.shape(weights)[1:]), capacity=capacity
    )

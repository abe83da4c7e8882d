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
    """The square matrix with each edge's weight at `[source, target]`. Repeated edges are summed.

    `a.T @ x` then sends features along the edges. With weights of shape `(E, C)`, reverse the edges
    with `a.transpose((1, 0, 2))`, since `a.T` would move the feature axis too.

    Args:
      edges: shape `(2, E)`, like PyG's `edge_index` or jraph's `(senders, receivers)`. Transpose a
        list of pairs first: `np.array(pairs).T`.
      weights: shape `(E, ...)`, by default ones.
      num_nodes: by default one more than the largest node.
      capacity: as for `sparse_coo_tensor`.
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

"""Message passing on graphs, and ways to batch, edit, sample and build them."""

from jsparse.graph._batching import Batch, batch
from jsparse.graph._editing import (
    add_self_loops,
    drop_edges,
    remove_self_loops,
    select_edges,
    to_undirected,
)
from jsparse.graph._graph import Graph
from jsparse.graph._radius import Neighbours, radius_graph
from jsparse.graph._sampling import NeighbourSampler, Sample
from jsparse.graph._subgraphs import Subgraph, subgraph

__all__ = [
    "Batch",
    "Graph",
    "NeighbourSampler",
    "Neighbours",
    "Sample",
    "Subgraph",
    "add_self_loops",
    "batch",
    "drop_edges",
    "radius_graph",
    "remove_self_loops",
    "select_edges",
    "subgraph",
    "to_undirected",
]

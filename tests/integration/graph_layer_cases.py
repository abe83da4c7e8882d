"""Graph layers with many options, and awkward graphs to run them on."""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax import nnx

from jsparse import nn
from jsparse.graph import Graph

EDGES = 30


@dataclasses.dataclass(frozen=True)
class Case:
    """`options` are those of our layer and of PyG's alike."""

    kind: str
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    widths: Any = 4
    out: int = 3
    nodes: Any = 9
    edge: tuple[int, ...] | None = None  # The shape of one edge's features.
    has_dst: bool = True

    def __str__(self):
        parts = [self.kind, *(f"{name}={value}" for name, value in self.options.items())]
        parts += [f"{self.widths}to{self.out}", f"nodes={self.nodes}", f"edge={self.edge}"]
        return "-".join(parts + ["no_dst"] * (not self.has_dst)).replace(" ", "")

    def layer(self, **more):
        """All parameters are random, so that none hides behind an initial 0."""
        rngs, rng = nnx.Rngs(jax.random.key(0)), np.random.default_rng(1)
        more = {"param_dtype": float, "rngs": rngs, **more}
        sizes = self.widths, self.out
        if self.kind == "GINEConv":
            sizes = (nnx.Sequential(nnx.Linear(*sizes, **more), jax.numpy.tanh),)
        layer = getattr(nn, self.kind)(*sizes, **self.options, **more)
        for _, param in nnx.to_flat_state(nnx.state(layer, nnx.Param)):
            param[...] = jax.numpy.asarray(rng.normal(size=param.shape) * 0.7, param.dtype)
        return layer

    def ends(self):
        """Parallel edges, one loop at node 1, two at node 2, and a last node with no edges.

        Node 0 receives nothing but its own loop.
        """
        rng, counts = np.random.default_rng(2), np.broadcast_to(self.nodes, 2)
        senders, receivers = rng.integers([[0], [1]], counts[:, None] - 1, (2, EDGES - 6))
        ends = np.array([[*senders, 0, 1, 2, 2, 3, 3], [*receivers, 0, 1, 2, 2, 1, 1]])
        return ends[:, rng.permutation(EDGES)]

    def graph(self, capacity=None):
        return Graph(*self.ends(), self.nodes, capacity=capacity)

    def features(self):
        rng = np.random.default_rng(3)
        shapes = zip(np.broadcast_to(self.nodes, 2), np.broadcast_to(self.widths, 2), strict=True)
        src, dst = (rng.normal(size=shape) for shape in shapes)
        x = src if isinstance(self.nodes, int) else (src, dst if self.has_dst else None)
        return x, None if self.edge is None else rng.uniform(0.2, 2, (EDGES, *self.edge))


def parameters(layer):
    flat = nnx.to_flat_state(nnx.state(layer, nnx.Param))
    return {".".join(map(str, path)): np.asarray(param[...]) for path, param in flat}


WIDE, TALL = {"widths": (4, 5), "nodes": (6, 9)}, {"widths": (4, 5), "nodes": (9, 6)}
EACH_KIND = [
    Case("GCNConv", edge=()),
    Case("SAGEConv"),
    Case("GINEConv", {"edge_dim": 2, "train_eps": True}, edge=(2,)),
    Case("GATConv", {"heads": 2, "edge_dim": 2}, edge=(2,)),
    Case("GATv2Conv", {"heads": 2, "edge_dim": 2}, edge=(2,)),
    Case("TransformerConv", {"heads": 2, "edge_dim": 2, "beta": True}, edge=(2,)),
]
OTHERS = [
    Case("GCNConv", out=6),
    Case("GCNConv", {"improved": True, "bias": False}, edge=()),
    Case("GCNConv", {"add_self_loops": False}, edge=()),
    Case("GCNConv", {"normalize": False}, edge=()),
    Case("SAGEConv", {"aggr": "max", "normalize": True}),
    Case("SAGEConv", {"aggr": "sum", "root_weight": False, "bias": False}, out=6),
    Case("SAGEConv", {"aggr": "min"}, **TALL),
    Case("SAGEConv", {"project": True}, has_dst=False, **WIDE),
    Case("GINEConv", {"eps": 0.3}, edge=(4,)),
    Case("GINEConv", {"aggr": "mean"}, nodes=(9, 6), edge=(4,)),
    Case("GINEConv", {"aggr": "max", "edge_dim": 2}, nodes=(6, 9), edge=(2,), has_dst=False),
    Case("GATConv"),
    Case("GATConv", {"heads": 3, "concat": False, "residual": True}, **WIDE),
    Case("GATConv", {"heads": 2, "negative_slope": 0.5}, has_dst=False, **TALL),
    Case("GATConv", {"add_self_loops": False, "bias": False}, nodes=(9, 6)),
    Case("GATConv", {"edge_dim": 1, "fill_value": 0.5}, edge=()),
    Case("GATConv", {"edge_dim": 2, "fill_value": "max"}, edge=(2,)),
    Case("GATv2Conv"),
    Case("GATv2Conv", {"heads": 3, "concat": False, "residual": True}, **TALL),
    Case("GATv2Conv", {"heads": 2, "share_weights": True, "bias": False}, nodes=(6, 9)),
    Case("GATv2Conv", {"share_weights": True, "add_self_loops": False}),
    Case("GATv2Conv", {"edge_dim": 2, "fill_value": "add"}, edge=(2,)),
    Case("TransformerConv"),
    Case("TransformerConv", {"heads": 3, "concat": False, "beta": True}, **WIDE),
    Case("TransformerConv", {"heads": 2, "root_weight": False, "bias": False}, **TALL),
]

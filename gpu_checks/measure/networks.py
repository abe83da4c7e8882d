"""A GCN and a GAT of two layers, and a generated graph to train them on."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

import jsparse
from benchmarks import matrices
from jsparse.nn import functional

FEATURES, HIDDEN, HEADS, CLASSES, LEARNING_RATE = 128, 128, 8, 40, 0.01
Layer = dict[str, Any]


class Graph(NamedTuple):
    adjacency: Any  # Symmetric and normalised, with self loops.
    features: Any
    labels: Any


def generated_graph(scale: float) -> Graph:
    """A scale of 2 gives 170,000 nodes and about 2.5 million entries, as a citation graph has."""
    nodes, rng = max(int(85_000 * scale), 32), np.random.default_rng(0)
    links = matrices.power_law(nodes, 7 * nodes)
    links = ((links + links.T + scipy.sparse.eye_array(nodes)) > 0).astype(np.float32)
    weights = scipy.sparse.diags_array(links.sum(axis=1) ** -0.5)
    adjacency = scipy.sparse.csr_array(weights @ links @ weights, dtype=np.float32)
    features = rng.standard_normal((nodes, FEATURES), np.float32)
    return Graph(adjacency.sorted_indices(), features, rng.integers(0, CLASSES, nodes, np.int32))


def on_device(network: str, graph: Graph) -> Graph:
    adjacency = jsparse.from_scipy(graph.adjacency)
    adjacency = adjacency.to_sparse_coo() if network == "GAT" else adjacency
    return Graph(adjacency, *jax.device_put(graph[1:]))


def initial_layers(network: str) -> list[Layer]:
    rng, layers = np.random.default_rng(1), []
    for n_in, heads, n_out in ((FEATURES, HEADS, HIDDEN), (HIDDEN, 1, CLASSES)):
        shapes = {"weight": (n_in, n_out), "bias": (n_out,)}
        if network == "GAT":
            shapes |= dict.fromkeys(("target", "source"), (heads, n_out // heads))
        layers.append({k: rng.standard_normal(s, np.float32) / 10 for k, s in shapes.items()})
    return layers


def _convolve(layer: Layer, adjacency: Any, x: jax.Array) -> jax.Array:
    return adjacency @ (x @ layer["weight"]) + layer["bias"]


def _attend(layer: Layer, edges: Any, x: jax.Array) -> jax.Array:
    x = (x @ layer["weight"]).reshape(len(x), *layer["source"].shape)
    terms = (jnp.sum(x * layer[end], -1) for end in ("target", "source"))
    scores = functional.leaky_relu(functional.edge_scores(*terms, edges), 0.2)
    out = functional.aggregate(functional.softmax(scores, axis=1), x)
    return out.reshape(len(x), -1) + layer["bias"]


def loss(network: str, layers: list[Layer], graph: Graph) -> jax.Array:
    apply = _attend if network == "GAT" else _convolve
    hidden = jax.nn.relu(apply(layers[0], graph.adjacency, graph.features))
    logs = jax.nn.log_softmax(apply(layers[1], graph.adjacency, hidden))
    return -jnp.mean(jnp.sum(logs * jax.nn.one_hot(graph.labels, CLASSES), axis=1))

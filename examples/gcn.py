"""Trains a two-layer graph convolutional network (Kipf and Welling, 2017)."""

from typing import Any

import jax
import optax
import scipy.sparse
from graph_data import Graph
from node_classification import Model, dropout, main, split

import jsparse

HIDDEN, DROPOUT = 16, 0.5


def normalized(graph: Graph) -> Any:
    scale = scipy.sparse.diags_array(graph.adjacency.sum(axis=1) ** -0.5)
    return scale @ graph.adjacency @ scale


def prepare(graph: Graph) -> Any:
    return jsparse.from_scipy(normalized(graph)), jsparse.from_scipy(graph.features)


def init(key: jax.Array, n_features: int, n_classes: int) -> Any:
    glorot, keys = jax.nn.initializers.glorot_uniform(), jax.random.split(key)
    return glorot(keys[0], (n_features, HIDDEN)), glorot(keys[1], (HIDDEN, n_classes))


def apply(params: Any, inputs: Any, key: jax.Array | None) -> jax.Array:
    (adjacency, features), keys = inputs, split(key, 2)
    hidden = jax.nn.relu(adjacency @ (dropout(features, DROPOUT, keys[0]) @ params[0]))
    return adjacency @ (dropout(hidden, DROPOUT, keys[1]) @ params[1])


DECAY_FIRST_LAYER = optax.add_decayed_weights(5e-4, mask=(True, False))
GCN = Model(prepare, init, apply, optax.chain(DECAY_FIRST_LAYER, optax.adam(0.01)), epochs=200)

if __name__ == "__main__":
    main(GCN, __doc__)

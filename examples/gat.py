"""Trains a two-layer graph attention network (Velickovic et al., 2018)."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from graph_data import Graph
from node_classification import Model, dropout, main, split

import jsparse
from jsparse.nn import functional

HEADS, HIDDEN, DROPOUT = 8, 8, 0.6


def prepare(graph: Graph) -> Any:
    return jsparse.from_scipy(graph.adjacency).to_sparse_coo(), jsparse.from_scipy(graph.features)


def init_layer(key: jax.Array, n_in: int, heads: int, width: int) -> dict[str, jax.Array]:
    glorot, keys = jax.nn.initializers.glorot_uniform(), jax.random.split(key)
    return {
        "weight": glorot(keys[0], (n_in, heads * width)),
        "attention": glorot(keys[1], (2 * heads, width)).reshape(2, heads, width),
        "bias": jnp.zeros(heads * width),
    }


def init(key: jax.Array, n_features: int, n_classes: int) -> Any:
    keys = jax.random.split(key)
    return init_layer(keys[0], n_features, HEADS, HIDDEN), init_layer(
        keys[1], HEADS * HIDDEN, 1, n_classes
    )


def layer(params: dict[str, jax.Array], edges: Any, x: Any, key: jax.Array | None) -> jax.Array:
    keys = split(key, 3)
    x = (dropout(x, DROPOUT, keys[0]) @ params["weight"]).reshape(
        -1, *params["attention"].shape[1:]
    )
    # One block-diagonal product, where an einsum over heads would transpose x twice.
    blocks = jnp.einsum("shd,hk->shdk", params["attention"], jnp.eye(x.shape[1]))
    terms = (jax.lax.collapse(x, 1) @ jax.lax.collapse(block, 0, 2) for block in blocks)
    scores = functional.edge_scores(*terms, edges)
    weights = functional.softmax(functional.leaky_relu(scores, 0.2), axis=1)
    out = functional.aggregate(dropout(weights, DROPOUT, keys[1]), dropout(x, DROPOUT, keys[2]))
    return out.reshape(len(out), -1) + params["bias"]


def apply(params: Any, inputs: Any, key: jax.Array | None) -> jax.Array:
    (edges, features), keys = inputs, split(key, 2)
    return layer(params[1], edges, jax.nn.elu(layer(params[0], edges, features, keys[0])), keys[1])


GAT = Model(
    prepare,
    init,
    apply,
    optax.chain(optax.add_decayed_weights(5e-4), optax.adam(0.005)),
    epochs=600,
)

if __name__ == "__main__":
    main(GAT, __doc__)

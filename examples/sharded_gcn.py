"""Trains a GCN whose graph and features are split by rows over all devices.

To try it on a CPU: JAX_NUM_CPU_DEVICES=4 python examples/sharded_gcn.py
"""

import argparse
from pathlib import Path
from typing import Any

import gcn
import graph_data
import jax
import numpy as np
import optax

import jsparse


def logits_of(params: Any, adjacency: Any, features: jax.Array) -> jax.Array:
    """The same code serves a whole matrix and a sharded one."""
    return adjacency @ (jax.nn.relu(adjacency @ (features @ params[0])) @ params[1])


def loss_of(params: Any, adjacency: Any, features: jax.Array, targets: jax.Array) -> jax.Array:
    """`targets` is one-hot for training nodes, and 0 for the rest and for padding."""
    return (
        optax.softmax_cross_entropy(logits_of(params, adjacency, features), targets).sum()
        / targets.sum()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a graph, as for gcn.py")
    parser.add_argument("--epochs", type=int, default=200)
    options = parser.parse_args()
    graph, mesh = graph_data.load(options.data), jax.sharding.Mesh(jax.devices(), "nodes")
    adjacency = jsparse.distributed.shard_rows(gcn.normalized(graph), mesh, "nodes")
    print(graph, adjacency, sep="\n")
    targets = np.zeros((len(graph.labels), graph.n_classes))
    targets[graph.train, graph.labels[graph.train]] = 1
    features, targets = adjacency.split(graph.features.toarray()), adjacency.split(targets)
    params, optimizer = (
        gcn.init(jax.random.key(0), features.shape[1], graph.n_classes),
        gcn.GCN.optimizer,
    )

    @jax.jit
    def step(params: Any, state: Any, *data: Any) -> Any:
        loss, gradients = jax.value_and_grad(loss_of)(params, *data)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, loss

    state = optimizer.init(params)
    for epoch in range(1, options.epochs + 1):
        params, state, loss = jax.block_until_ready(
            step(params, state, adjacency, features, targets)
        )
        if epoch % 20 == 0:
            print(f"epoch {epoch:4}  loss {loss:.3f}")
    logits = np.asarray(adjacency.join(jax.jit(logits_of)(params, adjacency, features)))
    print(f"test accuracy {(logits.argmax(1) == graph.labels)[graph.test].mean():.1%}")


if __name__ == "__main__":
    main()

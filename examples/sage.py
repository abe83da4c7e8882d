"""Trains GraphSAGE (Hamilton et al., 2017) on sampled mini-batches, with one compiled step."""

import argparse
import itertools
import time
from pathlib import Path
from typing import Any

import graph_data
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from node_classification import cross_entropy, dropout, seeded, split

import jsparse
from jsparse.graph import Graph, NeighbourSampler, Sample, remove_self_loops

HIDDEN, DROPOUT, FANOUTS, BATCH_SIZE = 32, 0.5, (10, 10), 48
OPTIMIZER = optax.chain(optax.add_decayed_weights(5e-4), optax.adam(0.01))


class Sage(nnx.Module):
    def __init__(self, n_features: int, n_classes: int, rngs: nnx.Rngs) -> None:
        self.first = jsparse.nn.SAGEConv(n_features, HIDDEN, rngs=rngs)
        self.second = jsparse.nn.SAGEConv(HIDDEN, n_classes, rngs=rngs)

    def __call__(self, g: Graph, x: jax.Array, key: jax.Array | None = None) -> jax.Array:
        keys = split(key, 2)
        hidden = jax.nn.relu(self.first(g, dropout(x, DROPOUT, keys[0])))
        return self.second(g, dropout(hidden, DROPOUT, keys[1]))


def make_sampler(g: Graph, nodes: np.ndarray) -> NeighbourSampler:
    """A sampler with room for what some epochs really draw, which is far from the worst case."""

    def with_room(room: Any) -> NeighbourSampler:
        sizes = {"num_nodes": room["nodes"], "capacity": room["edges"]}
        return NeighbourSampler(g, FANOUTS, BATCH_SIZE, **sizes)

    def draw(epochs: int, room: Any) -> list[Sample]:
        sampler = with_room(room)
        return [sample for seed in range(epochs) for sample in sampler.epoch(nodes, seed)]

    return with_room(jsparse.measure_capacities(draw, [20]))


def train(data: graph_data.Graph, seeds: int, epochs: int) -> tuple[list[float], int]:
    """Each seed's test accuracy where its validation loss is least, and the compilations."""
    g, _ = remove_self_loops(Graph(*data.adjacency.nonzero(), len(data.labels)))
    features, labels = jnp.asarray(data.features.toarray(), jnp.float32), jnp.asarray(data.labels)
    sampler, compilations = make_sampler(g, data.train), itertools.count()

    @jax.jit
    def step(model: Sage, state: Any, key: jax.Array, sample: Sample, whole: Any) -> Any:
        next(compilations)
        (key, drop), (x, y) = jax.random.split(key), sample.take_nodes(whole)

        def loss_of(model: Sage) -> jax.Array:
            losses = optax.softmax_cross_entropy_with_integer_labels(
                model(sample.graph, x, drop)[:BATCH_SIZE], y[:BATCH_SIZE]
            )
            return losses.mean(where=sample.seed_mask)

        loss, grads = jax.value_and_grad(loss_of)(model)
        updates, state = OPTIMIZER.update(grads, state, model)
        return optax.apply_updates(model, updates), state, key, loss

    @jax.jit
    def evaluate(model: Sage, g: Graph, x: jax.Array) -> jax.Array:
        logits = model(g, x)
        right, loss = logits.argmax(axis=1) == labels, cross_entropy(logits, labels, data.val)
        return jnp.stack([loss, right[data.val].mean(), right[data.test].mean()])

    accuracies = []
    for seed in range(seeds):
        start, history = time.perf_counter(), []
        model = Sage(features.shape[1], data.n_classes, nnx.Rngs(seed))
        state, key, rng = OPTIMIZER.init(model), seeded(seed), np.random.default_rng(seed)
        for epoch in range(1, epochs + 1):
            for sample in sampler.epoch(data.train, rng):
                model, state, key, loss = step(model, state, key, sample, (features, labels))
            history.append(evaluate(model, g, features).tolist())
            if seed == 0 and epoch % max(epochs // 10, 1) == 0:
                print(f"epoch {epoch:4}  loss {loss:.3f}  validation accuracy {history[-1][1]:.1%}")
        accuracies.append(min(history)[2])
        seconds = time.perf_counter() - start
        print(f"seed {seed}: test accuracy {accuracies[-1]:.1%} in {seconds:.1f} s")
    return accuracies, next(compilations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help=f"an .npz with {', '.join(graph_data.KEYS)}")
    parser.add_argument("--seeds", type=int, default=1, help="how many times to train")
    parser.add_argument("--epochs", type=int, default=60)
    options = parser.parse_args()
    if min(options.seeds, options.epochs) < 1:
        parser.error("--seeds and --epochs must be at least 1")
    data = graph_data.load(options.data)
    print(data)
    accuracies, compilations = train(data, options.seeds, options.epochs)
    print(
        f"{compilations} compilation of the step; mean test accuracy {np.mean(accuracies):.2%} "
        f"(deviation {np.std(accuracies):.2%})"
    )


if __name__ == "__main__":
    main()

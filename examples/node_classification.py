"""The training loop and command line that the graph networks share."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import graph_data
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jsparse


class Model(NamedTuple):
    prepare: Callable[[graph_data.Graph], Any]  # -> the inputs of `apply`
    init: Callable[[jax.Array, int, int], Any]  # (key, features, classes) -> parameters
    apply: Callable[..., jax.Array]  # (parameters, inputs, dropout key or None) -> logits
    optimizer: optax.GradientTransformation
    epochs: int


def dropout(x: Any, rate: float, key: jax.Array | None) -> Any:
    """Dropout of a dense array, or of a sparse one's stored values. No key means no dropout."""
    return jsparse.nn.functional.dropout(x, rate, key, training=key is not None)


def seeded(seed: int) -> jax.Array:
    """A key of a kind that is quicker on a CPU than JAX's default."""
    return jax.random.key(seed, impl="philox2x32")


def split(key: jax.Array | None, count: int) -> Any:
    return [None] * count if key is None else jax.random.split(key, count)


def cross_entropy(logits: jax.Array, labels: jax.Array, nodes: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits[nodes], labels[nodes]).mean()


def make_step(model: Model) -> Any:
    """One jitted training step."""

    @jax.jit
    def step(params: Any, state: Any, key: jax.Array, inputs: Any, labels: Any, nodes: Any) -> Any:
        key, drop = jax.random.split(key)
        loss, grads = jax.value_and_grad(
            lambda params: cross_entropy(model.apply(params, inputs, drop), labels, nodes)
        )(params)
        updates, state = model.optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, key, loss

    return step


def train(model: Model, graph: graph_data.Graph, seeds: int, epochs: int) -> list[float]:
    """For each seed, the test accuracy at the epoch with the least validation loss."""
    inputs, step = model.prepare(graph), make_step(model)
    labels, nodes = jnp.asarray(graph.labels), jnp.asarray(graph.train)

    @jax.jit
    def evaluate(params: Any, inputs: Any) -> Any:
        logits = model.apply(params, inputs, None)
        right = logits.argmax(axis=1) == labels
        loss = cross_entropy(logits, labels, graph.val)
        return jnp.stack([loss, right[graph.val].mean(), right[graph.test].mean()])

    accuracies = []
    for seed in range(seeds):
        start, history = time.perf_counter(), []
        key, init_key = jax.random.split(seeded(seed))
        params = model.init(init_key, graph.features.shape[1], graph.n_classes)
        state = model.optimizer.init(params)
        for epoch in range(1, epochs + 1):
            params, state, key, loss = step(params, state, key, inputs, labels, nodes)
            history.append(evaluate(params, inputs).tolist())
            if seed == 0 and epoch % max(epochs // 10, 1) == 0:
                print(f"epoch {epoch:4}  loss {loss:.3f}  validation accuracy {history[-1][1]:.1%}")
        accuracies.append(min(history)[2])
        seconds = time.perf_counter() - start
        print(f"seed {seed}: test accuracy {accuracies[-1]:.1%} in {seconds:.1f} s")
    return accuracies


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def main(model: Model, description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help=f"an .npz with {', '.join(graph_data.KEYS)}")
    parser.add_argument("--seeds", type=_positive, default=1, help="how many times to train")
    parser.add_argument("--epochs", type=_positive, default=model.epochs)
    options = parser.parse_args()
    graph = graph_data.load(options.data)
    print(graph)
    accuracies = train(model, graph, options.seeds, options.epochs)
    print(f"mean test accuracy {np.mean(accuracies):.2%} (deviation {np.std(accuracies):.2%})")

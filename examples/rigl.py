"""Trains a 90% sparse network whose pattern is rewired by RigL (Evci et al., 2020), or by SET.

It names scikit-learn's handwritten digits. For each seed, all methods have the same test set, start
from the same random pattern and weights, and see the same batches. "fixed" keeps that pattern.
"""

import argparse
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import jsparse

BATCH, INTERVAL, FIRST_FRACTION = 128, 50, 0.3


class Network(nnx.Module):
    def __init__(self, widths: list[int], density: float, rngs: nnx.Rngs) -> None:
        pairs = itertools.pairwise(widths)
        self.layers = nnx.List(jsparse.nn.Linear(*pair, density, rngs=rngs) for pair in pairs)

    def __call__(self, x: jax.Array, probes: Any = None) -> tuple[jax.Array, list[jax.Array]]:
        """The logits, and each layer's input. A probe is added to each layer's output."""
        inputs = []
        for nth, layer in enumerate(self.layers):
            inputs.append(nnx.relu(x) if nth else x)
            x = layer(inputs[-1]) + (probes[nth] if probes else 0)
        return x, inputs


def loss_of(model: Network, probes: Any, images: jax.Array, labels: jax.Array) -> Any:
    logits, inputs = model(images, probes)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), inputs


def step(model: Network, optimizer: Any, batch: Any, method: str, fraction: Any, key: Any) -> None:
    """Update the weights, or, if `fraction` is not 0, rewire that much of every layer instead."""
    # The gradient of a probe of zeros is that of its layer's output.
    probes = [jnp.zeros((BATCH, layer.out_features)) for layer in model.layers]
    gradient = nnx.grad(loss_of, argnums=(0, 1), has_aux=True)
    (gradients, cotangents), inputs = gradient(model, probes, *batch)

    def update(model: Network, optimizer: Any) -> None:
        optimizer.update(model, gradients)

    def rewire(model: Network, optimizer: Any) -> None:
        keys = jax.random.split(key, len(model.layers))
        for layer, x, g, own in zip(model.layers, inputs, cotangents, keys, strict=True):
            count = jnp.int32(fraction * layer.weight.nnz())
            how = {"inputs": x, "cotangents": g} if method == "RigL" else {"key": own}
            layer.rewire(count, **how, optimizer=optimizer, model=model)

    if method == "fixed":
        update(model, optimizer)
    else:
        nnx.cond(fraction > 0, rewire, update, model, optimizer)


def trainer(method: str, steps: int, compilations: list[str]) -> Any:
    """A function for a whole run, in which the share that is rewired decays to 0."""
    fraction_at = optax.cosine_decay_schedule(FIRST_FRACTION, 3 * steps // 4)

    @nnx.jit
    def train(model: Network, optimizer: Any, images: Any, labels: Any, key: Any) -> None:
        def body(nth: Any, state: Any) -> Any:
            for_batch, for_growth = jax.random.split(jax.random.fold_in(key, nth))
            picks = jax.random.choice(for_batch, len(labels), (BATCH,))
            fraction = jnp.where(nth % INTERVAL == 0, fraction_at(nth), 0)
            step(*state, (images[picks], labels[picks]), method, fraction, for_growth)
            return state

        compilations.append(method)
        nnx.fori_loop(1, steps + 1, body, (model, optimizer))

    return train


def main() -> None:
    from sklearn.datasets import load_digits

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--hidden", type=int, default=64, help="the width of both hidden layers")
    parser.add_argument("--density", type=float, default=0.1, help="of every layer")
    parser.add_argument("--rate", type=float, default=0.01, help="Adam's first learning rate")
    methods = ["fixed", "SET", "RigL"]
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    options = parser.parse_args()

    digits = load_digits()
    images, labels = np.float32(digits.data / 16), digits.target
    widths = [images.shape[1], options.hidden, options.hidden, 10]
    adam = optax.adam(optax.cosine_decay_schedule(options.rate, options.steps))
    evaluate = nnx.jit(lambda model, images: model(images)[0])

    for method in options.methods:
        compilations, accuracies = [], []
        train = trainer(method, options.steps, compilations)
        for seed in range(options.seeds):
            test, rest = np.split(np.random.default_rng(seed).permutation(len(labels)), [600])
            rngs = nnx.Rngs(seed)
            model = Network(widths, options.density, rngs)
            optimizer = nnx.Optimizer(model, adam, wrt=nnx.Param)
            train(model, optimizer, images[rest], labels[rest], rngs())
            logits = evaluate(model, images[test])
            accuracies.append(100 * np.mean(logits.argmax(1) == labels[test]))
        each = " ".join(f"{accuracy:.1f}" for accuracy in accuracies)
        print(
            f"{method:5}  {len(compilations)} compilation; test accuracy "
            f"{np.mean(accuracies):.1f}% +- {np.std(accuracies):.1f}  ({each})"
        )


if __name__ == "__main__":
    main()

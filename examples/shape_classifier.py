"""Classifies voxelised shapes with a sparse convolutional network."""

import argparse
import itertools
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import shape_data
from conv_blocks import Block
from flax import nnx
from shape_data import MARGIN, SIDE

import jsparse
from jsparse import nn

BATCH, WIDTHS = 32, (4, 16, 48, 96)


class Classifier(nnx.Module):
    def __init__(self, n_classes: int, rngs: nnx.Rngs) -> None:
        pairs = itertools.pairwise(WIDTHS)
        self.halvers = nnx.List(
            [Block(nn.Conv3D, n_in, n_out, 2, 2, rngs=rngs) for n_in, n_out in pairs]
        )
        self.mixers = nnx.List([Block(nn.SubmConv3D, n, n, 3, rngs=rngs) for n in WIDTHS[1:]])
        self.head = nnx.Linear(2 * WIDTHS[-1], n_classes, rngs=rngs)

    def __call__(self, x: jsparse.CooArray, capacities: Any) -> jax.Array:
        # Each voxel's features are a 1 and its position, which global pooling would otherwise lose.
        position = x.indices()[1:].T / (SIDE / 2) - 1
        x = x.map_values(lambda ones: jnp.concatenate([ones[:, None], position], axis=1))
        for level, (halve, mix) in enumerate(zip(self.halvers, self.mixers, strict=True), 1):
            x = halve(x, capacity=capacities[level])
            x = x + mix(x)
        return self.head(jnp.hstack([nn.functional.global_pool(x, how) for how in ("mean", "max")]))


def as_array(sites: np.ndarray, capacity: int) -> jsparse.CooArray:
    shape, ones = (BATCH, *[SIDE + MARGIN + 2] * 3), np.ones(sites.shape[1], np.float32)
    return jsparse.sparse_coo_tensor(sites, ones, shape, capacity=capacity)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="an .npz of bit-packed {train,test}_voxels and _labels"
    )
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    (train, test), rng = shape_data.load(options.data), np.random.default_rng(0)
    epochs = [list(train.batches(BATCH, rng)) for _ in range(options.epochs)]
    test_batches = list(test.batches(BATCH, rng))
    model = Classifier(int(train.labels.max()) + 1, nnx.Rngs(0))

    samples = [train.sites(batch, rng) for batch in epochs[0][:8]] + [
        test.sites(b) for b in test_batches[:8]
    ]
    room = int(1.3 * max(sites.shape[1] for sites in samples))
    inputs = (as_array(sites, room) for sites in samples)
    capacities = jsparse.measure_capacities(nnx.clone(model), inputs, headroom=1.2)
    print(f"{len(train.labels)} shapes; room for {room} voxels a batch, then {capacities}")

    schedule = optax.cosine_onecycle_schedule(sum(map(len, epochs)), 0.01)
    optimizer = nnx.Optimizer(model, optax.adamw(schedule, weight_decay=0.05), wrt=nnx.Param)
    compilations = []

    @nnx.jit
    def step(model: Classifier, optimizer: Any, x: Any, labels: Any, is_real: Any) -> jax.Array:
        def loss_of(model: Classifier) -> jax.Array:
            targets = optax.smooth_labels(jax.nn.one_hot(labels, model.head.out_features), 0.1)
            return optax.softmax_cross_entropy(model(x, capacities), targets).mean(where=is_real)

        compilations.append(x.capacity)
        loss, gradients = nnx.value_and_grad(loss_of)(model)
        optimizer.update(model, gradients)
        return loss

    for epoch, batches in enumerate(epochs, 1):
        start = time.perf_counter()
        losses = [
            step(model, optimizer, as_array(train.sites(b, rng), room), train.labels[b], b >= 0)
            for b in batches
        ]
        if np.isnan(loss := np.mean(losses)):
            raise SystemExit("a batch overflowed its capacities: measure them with more headroom")
        print(f"epoch {epoch}  loss {loss:.3f}  {time.perf_counter() - start:.1f} s")

    model.eval()
    predict = nnx.jit(lambda model, x: model(x, capacities))
    logits = np.concatenate([predict(model, as_array(test.sites(b), room)) for b in test_batches])
    shapes = np.concatenate(test_batches)
    right = (logits.argmax(1) == test.labels[shapes]) & np.isfinite(logits).all(1)
    accuracy = right[shapes >= 0].mean()
    print(f"{len(compilations)} compilation of the step; test accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()

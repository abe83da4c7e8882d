"""Fits a small sparse U-Net to the labels of one LiDAR scan, and draws the result from above.

The scan is turned at random for each step, so every step has another number of voxels.
"""

import argparse
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from conv_blocks import Block
from flax import nnx
from scan_data import load

import jsparse
from jsparse import nn

WIDTHS = (16, 32, 48, 64)


class Level(nnx.Module):
    """Mixes, halves, runs the levels below, and returns to the pattern that it started on."""

    def __init__(self, widths: tuple[int, ...], rngs: nnx.Rngs) -> None:
        self.mix = Block(nn.SubmConv3D, widths[0], widths[0], 3, rngs=rngs)
        self.depth = len(widths) - 1
        if self.depth:
            self.down = Block(nn.Conv3D, widths[0], widths[1], 2, 2, rngs=rngs)
            self.below = Level(widths[1:], rngs)
            self.up = Block(nn.InverseConv3D, widths[1], widths[0], 2, 2, rngs=rngs)
            self.remix = Block(nn.SubmConv3D, widths[0], widths[0], 3, rngs=rngs)

    def __call__(self, x: jsparse.CooArray, capacities: Any) -> jsparse.CooArray:
        x = self.mix(x)
        if not self.depth:
            return x
        coarse = self.below(self.down(x, capacity=capacities[self.depth]), capacities)
        return self.remix(x + self.up(coarse, x))


class UNet(nnx.Module):
    def __init__(self, n_features: int, n_classes: int, rngs: nnx.Rngs) -> None:
        self.stem = Block(nn.SubmConv3D, n_features, WIDTHS[0], 3, rngs=rngs)
        self.levels = Level(WIDTHS, rngs)
        self.head = nnx.Linear(WIDTHS[0], n_classes, rngs=rngs)

    def __call__(self, voxels: jsparse.CooArray, entries: jax.Array, capacities: Any) -> jax.Array:
        """Logits for each point."""
        return self.head(self.levels(self.stem(voxels), capacities).values())[entries]


def draw(path: Path, points: np.ndarray, **colourings: np.ndarray) -> None:
    from matplotlib.figure import Figure

    figure, upwards = Figure(figsize=(14, 7), layout="constrained"), np.argsort(points[:, 2])
    reach = np.quantile(abs(points[:, :2]), 0.99)
    for axes, (title, labels) in zip(figure.subplots(1, 2), colourings.items(), strict=True):
        axes.scatter(
            *points[upwards, :2].T, c=labels[upwards] % 20, s=1, lw=0, cmap="tab20", vmin=0, vmax=19
        )
        axes.set(
            title=title, aspect="equal", xlim=(-reach, reach), ylim=(-reach, reach), xlabel="m"
        )
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="an .npz with points (x, y, z, ...) and labels")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--voxel", type=float, default=0.2, help="the side of a voxel in metres")
    parser.add_argument("--out", type=Path, default=Path("unet.png"))
    options = parser.parse_args()
    (points, labels), rng = load(options.data), np.random.default_rng(0)
    features = np.column_stack([np.ones(len(points)), points[:, 2:]]).astype(np.float32)
    side = 8 * int(np.linalg.norm(points[:, :3], axis=1).max() / options.voxel / 4 + 2)

    def voxelize(angle: float, capacities: Any) -> Any:
        turned = (points[:, 0] + 1j * points[:, 1]) * np.exp(1j * angle)
        xyz = np.column_stack([turned.real, turned.imag, points[:, 2]])
        grid = {"shape": (1, side, side, side), "capacity": capacities["voxels"]}
        return jsparse.voxelize(xyz, features, options.voxel, **grid)

    model = UNet(features.shape[1], int(labels.max()) + 1, nnx.Rngs(0))
    trial = nnx.clone(model)
    capacities = jsparse.measure_capacities(lambda a, c: trial(*voxelize(a, c), c), [0, 0.3, 0.8])
    print(f"{len(points)} points; capacities {capacities}")
    optimizer = nnx.Optimizer(
        model, optax.adam(optax.cosine_decay_schedule(0.01, options.steps)), wrt=nnx.Param
    )
    compilations = []

    @nnx.jit
    def step(model: UNet, optimizer: Any, voxels: Any, entries: Any, labels: Any) -> jax.Array:
        def loss_of(model: UNet) -> jax.Array:
            logits = model(voxels, entries, capacities)
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        compilations.append(voxels.capacity)
        loss, gradients = nnx.value_and_grad(loss_of)(model)
        optimizer.update(model, gradients)
        return loss

    for i in range(1, options.steps + 1):
        voxels, entries = voxelize(rng.uniform(-0.8, 0.8), capacities)
        loss = step(model, optimizer, voxels, entries, labels)
        if i % max(options.steps // 10, 1) == 0:
            print(f"step {i:4}  {voxels.nnz()} voxels  loss {loss:.3f}")

    model.eval()
    predict = nnx.jit(lambda model, *inputs: model(*inputs, capacities).argmax(1))
    predicted = np.asarray(predict(model, *voxelize(0, capacities)))
    draw(options.out, points, labels=labels, predicted=predicted)
    print(
        f"{len(compilations)} compilation of the step; accuracy {(predicted == labels).mean():.1%}"
    )
    print(f"drew {options.out}")


if __name__ == "__main__":
    main()

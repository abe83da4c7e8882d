"""Fits a network to the labels of one LiDAR scan, and draws the result from above.

The scan is turned at random for each step, so every step has another number of voxels.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx
from scan_data import load

import jsparse

TRIAL_ANGLES = [0, 0.3, 0.8]  # The capacities are measured on the scan at these angles.


def make_parser(description: str, steps: int, out: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="an .npz with points (x, y, z, ...) and labels")
    parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument("--voxel", type=float, default=0.2, help="the side of a voxel in metres")
    parser.add_argument("--out", type=Path, default=Path(out))
    return parser


class Scan:
    def __init__(self, path: Path | None, voxel: float) -> None:
        self.points, self.labels = load(path)
        self.voxel, self.n_classes = voxel, int(self.labels.max()) + 1
        self.diameter = 2 * np.linalg.norm(self.points[:, :3], axis=1).max()
        ones = np.ones(len(self.points))
        self.features = np.column_stack([ones, self.points[:, 2:]]).astype(np.float32)

    def voxelize(self, angle: float, stride: int, capacity: Any) -> Any:
        """The turned scan on a grid that `stride` divides, and the entry of each point."""
        side = stride * int(self.diameter / self.voxel / stride + 2)
        turned = (self.points[:, 0] + 1j * self.points[:, 1]) * np.exp(1j * angle)
        xyz = np.column_stack([turned.real, turned.imag, self.points[:, 2]])
        shape = 1, side, side, side
        return jsparse.voxelize(xyz, self.features, self.voxel, shape=shape, capacity=capacity)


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


def fit(
    model: nnx.Module,
    point_logits: Callable[[Any, jsparse.CooArray, jax.Array], jax.Array],
    scan: Scan,
    voxelize: Callable[[float], Any],
    options: argparse.Namespace,
) -> None:
    """Trains on `point_logits(model, *voxelize(angle))`, and then draws what it predicts."""
    rate = optax.cosine_decay_schedule(0.01, options.steps)
    optimizer = nnx.Optimizer(model, optax.adam(rate), wrt=nnx.Param)
    rng, compilations = np.random.default_rng(0), []

    @nnx.jit
    def step(model: Any, optimizer: Any, voxels: Any, entries: Any, labels: Any) -> jax.Array:
        def loss_of(model: Any) -> jax.Array:
            logits = point_logits(model, voxels, entries)
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        compilations.append(voxels.capacity)
        loss, gradients = nnx.value_and_grad(loss_of)(model)
        optimizer.update(model, gradients)
        return loss

    for i in range(1, options.steps + 1):
        voxels, entries = voxelize(rng.uniform(-0.8, 0.8))
        loss = step(model, optimizer, voxels, entries, scan.labels)
        if i % max(options.steps // 10, 1) == 0:
            print(f"step {i:4}  {voxels.nnz()} voxels  loss {loss:.3f}")

    model.eval()
    predicted = np.asarray(nnx.jit(point_logits)(model, *voxelize(0))).argmax(1)
    draw(options.out, scan.points, labels=scan.labels, predicted=predicted)
    accuracy = (predicted == scan.labels).mean()
    print(f"{len(compilations)} compilation of the step; accuracy {accuracy:.1%}")
    print(f"drew {options.out}")

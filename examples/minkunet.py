"""Fits MinkUNet (Choy et al. 2019) to the labels of one LiDAR scan, and draws it from above.

The scan is turned at random for each step, so every step has another number of voxels.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from scan_data import load
from unet import draw

import jsparse
from jsparse import CooArray, nn
from jsparse.nn import functional as F

# The channels and the number of residual blocks of each stage, first going down and then up.
PLANES = (32, 64, 128, 256, 256, 128, 96, 96)
SIZES = {
    "tiny": ((8, 16, 16, 8), (1, 1, 1, 1)),
    "14": (PLANES, (1, 1, 1, 1, 1, 1, 1, 1)),
    "18": (PLANES, (2, 2, 2, 2, 2, 2, 2, 2)),
    "34": (PLANES, (2, 3, 4, 6, 2, 2, 2, 2)),
}


class BasicBlock(nnx.Module):
    """ResNet's block. The shortcut is projected where the number of channels changes.

    To save memory, call it as `jsparse.checkpoint(block)(x)`. After `nnx.remat`, the skip
    connections would no longer be seen to share a pattern with its result.
    """

    def __init__(self, n_in: int, n_out: int, **options: Any) -> None:
        self.conv1 = nn.SubmConv3D(n_in, n_out, 3, bias_attr=False, **options)
        self.norm1 = nn.BatchNorm(n_out)
        self.conv2 = nn.SubmConv3D(n_out, n_out, 3, bias_attr=False, **options)
        self.norm2 = nn.BatchNorm(n_out)
        self.shortcut = nnx.Sequential()
        if n_in != n_out:
            projection = nn.SubmConv3D(n_in, n_out, 1, bias_attr=False, **options)
            self.shortcut = nnx.Sequential(projection, nn.BatchNorm(n_out))

    def __call__(self, x: CooArray) -> CooArray:
        out = F.relu(self.norm1(self.conv1(x)))
        out = self.norm2(self.conv2(out))
        return F.relu(out + self.shortcut(x))


def blocks(n_in: int, n_out: int, count: int, **options: Any) -> nnx.Sequential:
    return nnx.Sequential(
        *(BasicBlock(n_out if i else n_in, n_out, **options) for i in range(count))
    )


class Down(nnx.Module):
    """Halves the grid."""

    def __init__(self, n_in: int, n_out: int, count: int, **options: Any) -> None:
        self.conv = nn.Conv3D(n_in, n_in, 2, stride=2, bias_attr=False, **options)
        self.norm = nn.BatchNorm(n_in)
        self.blocks = blocks(n_in, n_out, count, **options)

    def __call__(self, x: CooArray) -> CooArray:
        return self.blocks(F.relu(self.norm(self.conv(x))))


class Up(nnx.Module):
    """Returns to the sites of the encoder's `skip`, and joins its channels on."""

    def __init__(self, n_in: int, n_skip: int, n_out: int, count: int, **options: Any) -> None:
        self.conv = nn.InverseConv3D(n_in, n_out, 2, stride=2, bias_attr=False, **options)
        self.norm = nn.BatchNorm(n_out)
        self.blocks = blocks(n_out + n_skip, n_out, count, **options)

    def __call__(self, x: CooArray, skip: CooArray) -> CooArray:
        x = F.relu(self.norm(self.conv(x, like=skip)))
        return self.blocks(jsparse.concatenate([x, skip], axis=-1))


class MinkUNet(nnx.Module):
    """Logits for each voxel. Each side of the grid should be a multiple of `self.stride`."""

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        planes: Sequence[int] = PLANES,
        layers: Sequence[int] = SIZES["18"][1],
        *,
        dtype: Any = None,
        rngs: nnx.Rngs,
    ) -> None:
        options: dict[str, Any] = {"dtype": dtype, "rngs": rngs}
        depth, widths = len(planes) // 2, (planes[0], *planes)  # Stage i starts on widths[i].
        self.stride = 2**depth
        self.stem = nnx.Sequential(
            nn.SubmConv3D(n_features, widths[0], 5, bias_attr=False, **options),
            nn.BatchNorm(widths[0]),
            nn.ReLU(),
        )
        self.encoder = nnx.List(
            Down(widths[i], planes[i], layers[i], **options) for i in range(depth)
        )
        self.decoder = nnx.List(
            Up(widths[i], widths[2 * depth - 1 - i], planes[i], layers[i], **options)
            for i in range(depth, 2 * depth)
        )
        self.head = nn.SiteLinear(planes[-1], n_classes, **options)

    def __call__(self, x: CooArray) -> CooArray:
        x, skips = self.stem(x), []
        for down in self.encoder:
            skips.append(x)
            x = down(x)
        for up in self.decoder:
            x = up(x, skips.pop())
        return self.head(x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="an .npz with points (x, y, z, ...) and labels")
    parser.add_argument("--size", choices=SIZES, default="18", help="MinkUNet18 by default")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--voxel", type=float, default=0.2, help="the side of a voxel in metres")
    parser.add_argument("--out", type=Path, default=Path("minkunet.png"))
    options = parser.parse_args()
    (points, labels), rng = load(options.data), np.random.default_rng(0)
    features = np.column_stack([np.ones(len(points)), points[:, 2:]]).astype(np.float32)
    sizes = features.shape[1], int(labels.max()) + 1, *SIZES[options.size]
    model = MinkUNet(*sizes, dtype=options.dtype, rngs=nnx.Rngs(0))
    diameter = 2 * np.linalg.norm(points[:, :3], axis=1).max() / options.voxel
    side = model.stride * int(diameter / model.stride + 2)

    def voxelize(angle: float, capacities: Any) -> Any:
        turned = (points[:, 0] + 1j * points[:, 1]) * np.exp(1j * angle)
        xyz = np.column_stack([turned.real, turned.imag, points[:, 2]])
        grid = {"shape": (1, side, side, side), "capacity": capacities["voxels"]}
        return jsparse.voxelize(xyz, features, options.voxel, **grid)

    angles = [0, 0.3, 0.8]
    room = jsparse.measure_capacities(voxelize, angles)
    capacities = nn.fit_capacities(model, [voxelize(angle, room)[0] for angle in angles])
    print(f"{len(points)} points; capacities {room | capacities}")
    optimizer = nnx.Optimizer(
        model, optax.adam(optax.cosine_decay_schedule(0.01, options.steps)), wrt=nnx.Param
    )
    compilations = []

    def point_logits(model: MinkUNet, voxels: CooArray, entries: jax.Array) -> jax.Array:
        return model(voxels).values()[entries].astype(jnp.float32)

    @nnx.jit
    def step(model: MinkUNet, optimizer: Any, voxels: Any, entries: Any, labels: Any) -> jax.Array:
        def loss_of(model: MinkUNet) -> jax.Array:
            logits = point_logits(model, voxels, entries)
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        compilations.append(voxels.capacity)
        loss, gradients = nnx.value_and_grad(loss_of)(model)
        optimizer.update(model, gradients)
        return loss

    for i in range(1, options.steps + 1):
        voxels, entries = voxelize(rng.uniform(-0.8, 0.8), room)
        loss = step(model, optimizer, voxels, entries, labels)
        if i % max(options.steps // 10, 1) == 0:
            print(f"step {i:4}  {voxels.nnz()} voxels  loss {loss:.3f}")

    model.eval()
    predicted = np.asarray(nnx.jit(point_logits)(model, *voxelize(0, room))).argmax(1)
    draw(options.out, points, labels=labels, predicted=predicted)
    print(
        f"{len(compilations)} compilation of the step; accuracy {(predicted == labels).mean():.1%}"
    )
    print(f"drew {options.out}")


if __name__ == "__main__":
    main()

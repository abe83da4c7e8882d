"""Fits a small sparse U-Net to the labels of one LiDAR scan, and draws the result from above.

The scan is turned at random for each step, so every step has another number of voxels.
"""

from typing import Any

import jax
from conv_blocks import Block
from flax import nnx
from segmentation import TRIAL_ANGLES, Scan, fit, make_parser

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


def main() -> None:
    options = make_parser(__doc__, steps=150, out="unet.png").parse_args()
    scan = Scan(options.data, options.voxel)
    model = UNet(scan.features.shape[1], scan.n_classes, nnx.Rngs(0))

    def voxelize(angle: float, capacities: Any) -> Any:
        return scan.voxelize(angle, 2 ** (len(WIDTHS) - 1), capacities["voxels"])

    trial = nnx.clone(model)
    capacities = jsparse.measure_capacities(lambda a, c: trial(*voxelize(a, c), c), TRIAL_ANGLES)
    print(f"{len(scan.points)} points; capacities {capacities}")

    def point_logits(model: UNet, voxels: jsparse.CooArray, entries: jax.Array) -> jax.Array:
        return model(voxels, entries, capacities)

    fit(model, point_logits, scan, lambda angle: voxelize(angle, capacities), options)


if __name__ == "__main__":
    main()

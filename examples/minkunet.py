"""Fits MinkUNet (Choy et al. 2019) to the labels of one LiDAR scan, and draws it from above.

The scan is turned at random for each step, so every step has another number of voxels.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from segmentation import TRIAL_ANGLES, Scan, fit, make_parser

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


def point_logits(model: MinkUNet, voxels: CooArray, entries: jax.Array) -> jax.Array:
    return model(voxels).values()[entries].astype(jnp.float32)


def main() -> None:
    parser = make_parser(__doc__, steps=100, out="minkunet.png")
    parser.add_argument("--size", choices=SIZES, default="18", help="MinkUNet18 by default")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    options = parser.parse_args()
    scan = Scan(options.data, options.voxel)
    sizes = scan.features.shape[1], scan.n_classes, *SIZES[options.size]
    model = MinkUNet(*sizes, dtype=options.dtype, rngs=nnx.Rngs(0))

    def voxelize(angle: float, capacities: Any) -> Any:
        return scan.voxelize(angle, model.stride, capacities["voxels"])

    room = jsparse.measure_capacities(voxelize, TRIAL_ANGLES)
    capacities = nn.fit_capacities(model, [voxelize(angle, room)[0] for angle in TRIAL_ANGLES])
    print(f"{len(scan.points)} points; capacities {room | capacities}")
    fit(model, point_logits, scan, lambda angle: voxelize(angle, room), options)


if __name__ == "__main__":
    main()

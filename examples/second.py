"""Turns a LiDAR scan into a dense bird's-eye view with SECOND's backbone (Yan et al. 2018).

The network is the common form that is called VoxelBackBone8x, on the grid that is used for KITTI.
Its weights are random, unless `--weights` gives those of a spconv model.
"""

import argparse
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from scan_data import street

import jsparse
from jsparse import CooArray, nn

# In metres, along z, y and x.
LOW, HIGH, VOXEL = (-3.0, -40.0, 0.0), (1.0, 40.0, 70.4), (0.1, 0.05, 0.05)
GRID = (41, 1600, 1408)  # With one spare layer on top, so that two layers are left at the end.
MAX_VOXELS, MAX_POINTS = 40_000, 5  # In a scan, and in a voxel.


class VoxelBackBone8x(nnx.Module):
    """Takes a grid `(N, D, H, W, C)` to a dense map whose height and width are an eighth."""

    def __init__(self, n_features: int, *, dtype: Any = None, rngs: nnx.Rngs) -> None:
        def block(kind: Any, n_in: int, n_out: int, size: Any = 3, **window: Any) -> Any:
            return nnx.Sequential(
                kind(n_in, n_out, size, **window, bias_attr=False, dtype=dtype, rngs=rngs),
                nn.BatchNorm(n_out, momentum=0.99, epsilon=1e-3),
                nn.ReLU(),
            )

        def stage(n_in: int, n_out: int, padding: Any) -> Any:
            return nnx.Sequential(
                block(nn.Conv3D, n_in, n_out, stride=2, padding=padding),
                block(nn.SubmConv3D, n_out, n_out),
                block(nn.SubmConv3D, n_out, n_out),
            )

        self.conv_input = block(nn.SubmConv3D, n_features, 16)
        self.conv1 = nnx.Sequential(block(nn.SubmConv3D, 16, 16))
        self.conv2 = stage(16, 32, padding=1)
        self.conv3 = stage(32, 64, padding=1)
        self.conv4 = stage(64, 64, padding=(0, 1, 1))
        self.conv_out = block(nn.Conv3D, 64, 128, (3, 1, 1), stride=(2, 1, 1))

    def __call__(self, x: CooArray) -> jax.Array:
        x = self.conv1(self.conv_input(x))
        x = self.conv_out(self.conv4(self.conv3(self.conv2(x))))
        n, depth, height, width, channels = x.shape
        # Moving the depth into the channels first spares a transposition of the dense map.
        view = jsparse.stack([x[:, layer] for layer in range(depth)], axis=-1)
        return view.to_dense().reshape(n, height, width, channels * depth)


def voxelize(points: np.ndarray, capacity: int | None = None) -> CooArray:
    """The mean of the first points `(x, y, z, ...)` in each voxel of the detector's range."""
    voxels, _ = jsparse.voxelize(
        points[:, 2::-1],
        points,
        VOXEL,
        bounds=(LOW, HIGH),
        shape=(1, *GRID),
        outside="drop",
        max_voxels=MAX_VOXELS,
        max_points=MAX_POINTS,
        capacity=capacity,
    )
    return voxels


def load(path: Path | None) -> np.ndarray:
    if path is None:
        xyz = street()[0] + (20, 0, -1.7)  # Ahead of a sensor on a car's roof.
        return np.column_stack([xyz, np.ones(len(xyz))]).astype(np.float32)
    try:
        with np.load(path) as file:
            return file["points"][:, :4]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SystemExit(f"cannot read a scan from {path}: {error}") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="an .npz with points (x, y, z, reflectance)")
    parser.add_argument("--weights", type=Path, help="an .npz of a spconv 2 model's state dict")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    options = parser.parse_args()
    points = load(options.data)
    model = VoxelBackBone8x(points.shape[1], dtype=options.dtype, rngs=nnx.Rngs(0))
    if options.weights:
        nn.load_spconv(model, np.load(options.weights))
    model.eval()

    voxels = voxelize(points)
    print(f"{voxels.nnz()} voxels; capacities {nn.fit_capacities(model, [voxels])}")
    view = nnx.jit(lambda model, voxels: model(voxels))(model, voxels)
    occupied = np.asarray(view.any(-1)).mean()
    print(f"bird's-eye view {view.dtype}{list(view.shape)}; {occupied:.1%} of its cells are in use")


if __name__ == "__main__":
    main()

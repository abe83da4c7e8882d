"""Inference of MinkUNet and of SECOND's backbone on scans, beside spconv with the same weights.

Both libraries start from the voxels, and build their neighbour tables in every timed call. jsparse
runs under `jit` with traced patterns, and with capacities that have the usual headroom.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jsparse
from benchmarks.convolution import scans, spconv
from benchmarks.peers import random, to_torch, torch
from benchmarks.timing import Contender, Race, jitted

if spconv:
    from benchmarks import spconv_networks

sys.path.append(str(Path(__file__).parent.parent / "examples"))

FEATURES, CLASSES, VOXEL = 4, 19, 0.05


def _with_headroom(voxelize: Callable[[Any], Any]) -> Any:
    room = jsparse.measure_capacities(lambda _, room: voxelize(room["voxels"]), [None])
    return voxelize(room["voxels"])


def _spconv(model: Any, theirs: Any, x: Any, read: Callable[[Any], Any]) -> Contender:
    """The contender for the spconv model `theirs`, whose weights `model` is given."""
    count = x.nnz()
    values, indices = to_torch(np.asarray(x.data)[:count], np.asarray(x.indices()).T[:count].copy())

    def tensor() -> Any:
        return spconv.SparseConvTensor(values, indices, list(x.shape[1:4]), x.shape[0])

    spconv_networks.as_if_trained(theirs, tensor())
    jsparse.nn.load_spconv(model, theirs.state_dict())

    @torch.inference_mode()
    def run() -> Any:
        return theirs(tensor())

    def on_one_thread(_: Any) -> Any:
        with spconv_networks.one_thread():
            return read(run())

    return Contender("spconv", run, on_one_thread)


def _ours(model: Any, x: Any, result: Callable[[Any], Any], **options: Any) -> Contender:
    model.eval()
    jsparse.nn.fit_capacities(model, [x])
    weights, structure = jax.tree.flatten(model)
    return jitted(
        "jsparse", lambda weights, x: result(structure.unflatten(weights)(x)), weights, x, **options
    )


def minkunet(points: np.ndarray, rngs: Any, size: str = "18") -> list[Contender]:
    example = importlib.import_module("minkunet")
    sizes = FEATURES, CLASSES, *example.SIZES[size]
    model = example.MinkUNet(*sizes, rngs=rngs)
    sides = np.ptp(points[:, :3], axis=0) / VOXEL + 2
    shape = 1, *(model.stride * int(side / model.stride + 1) for side in sides)
    x = _with_headroom(
        lambda room: jsparse.voxelize(points[:, :3], points, VOXEL, shape=shape, capacity=room)[0]
    )
    peers = [_spconv(model, spconv_networks.MinkUNet(*sizes), x, lambda y: y)] if spconv else []
    return [_ours(model, x, lambda y: y.data, read=lambda y: np.asarray(y)[: x.nnz()]), *peers]


def second(points: np.ndarray, rngs: Any) -> list[Contender]:
    example = importlib.import_module("second")
    model, peers = example.VoxelBackBone8x(FEATURES, rngs=rngs), []
    x = _with_headroom(lambda room: example.voxelize(points, room))
    if spconv:
        theirs = spconv_networks.VoxelBackBone8x(FEATURES)
        peers.append(_spconv(model, theirs, x, lambda y: y.permute(0, 2, 3, 1)))
    return [_ours(model, x, lambda y: y), *peers]


def races(options: Any) -> Iterator[Race]:
    if not importlib.util.find_spec("flax"):
        return
    from flax import nnx

    if torch:
        torch.manual_seed(0)
    size = "18" if options.scale >= 1 else "tiny"
    for name, xyz in scans(options):
        points = np.column_stack([xyz, random(len(xyz))]).astype(np.float32)
        if options.wants("minkunet"):
            yield Race("minkunet", f"{name}, size {size}", minkunet(points, nnx.Rngs(0), size))
        if options.wants("second"):
            yield Race("second", name, second(points, nnx.Rngs(0)))

"""Convolution on LiDAR scans, beside spconv's CPU build and torch on live pairs."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jsparse
from benchmarks.matrices import lidar_rings
from benchmarks.peers import random, to_jax, to_torch, torch
from benchmarks.timing import Contender, Race, jitted
from jsparse.nn import functional

try:
    with warnings.catch_warnings(action="ignore"):
        import spconv.pytorch as spconv
except ImportError:
    spconv = None


def scans(options: Any) -> Iterator[tuple[str, np.ndarray]]:
    if options.clouds is None:
        yield "rings", lidar_rings(options.scale)
    for path in sorted(Path(options.clouds).glob("*.npz")) if options.clouds else ():
        with np.load(path) as file:
            if "points" in file:
                yield path.stem, file["points"][:, :3]


def _spconv(
    kind: str, x: Any, weight: np.ndarray, reuse: bool = False, **window: Any
) -> Iterator[Contender]:
    if not spconv:
        return
    layer = getattr(spconv, kind)(
        *weight.shape[-2:], 3, bias=False, indice_key="table", **window
    ).eval()
    layer.weight.data = torch.tensor(weight.transpose(4, 0, 1, 2, 3).copy())
    values, indices = to_torch(np.asarray(x.data), np.asarray(x.indices()).T.copy())
    tables: dict[str, Any] = {}

    @torch.no_grad()
    def run() -> Any:
        out = layer(
            spconv.SparseConvTensor(values, indices, x.shape[1:4], 1, indice_dict=dict(tables))
        )
        tables.update(out.indice_dict if reuse else {})
        return out

    def on_one_thread(_: Any) -> Any:
        # On several threads spconv's result is off by as much as 30%, so it is checked on one.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        out = run()
        torch.set_num_threads(threads)
        return out.features[np.lexsort(out.indices.numpy().T[::-1])]

    yield Contender("spconv", run, on_one_thread)


def _flops(table: Any, weight: np.ndarray) -> int:
    return 2 * int((np.asarray(table._taps.sources) >= 0).sum()) * weight[0, 0, 0].size


def submanifold_with_table(x: Any, weight: np.ndarray) -> Iterator[Contender]:
    flops = _flops(functional.neighbour_table(x, 3, submanifold=True), weight)
    yield jitted(
        "jsparse", lambda x, w: functional.subm_conv3d(x, w).data, x, *to_jax(weight), flops=flops
    )
    yield from _spconv("SubMConv3d", x, weight)


def submanifold(x: Any, weight: np.ndarray) -> Iterator[Contender]:
    table = functional.neighbour_table(x, 3, submanifold=True)
    yield jitted(
        "jsparse",
        lambda x, w, t: functional.subm_conv3d(x, w, table=t).data,
        x,
        *to_jax(weight),
        table,
        flops=_flops(table, weight),
    )
    yield from _spconv("SubMConv3d", x, weight, reuse=True)


def strided_with_table(x: Any, weight: np.ndarray) -> Iterator[Contender]:
    window = {"stride": 2, "padding": 1}
    room = functional.conv3d(x, weight, **window).capacity
    yield jitted(
        "jsparse",
        lambda x, w: functional.conv3d(x, w, capacity=room, **window).data,
        x,
        *to_jax(weight),
        flops=_flops(functional.neighbour_table(x, 3, **window), weight),
    )
    yield from _spconv("SparseConv3d", x, weight, **window)


def submanifold_gradients(x: Any, weight: np.ndarray) -> Iterator[Contender]:
    table, g = functional.neighbour_table(x, 3, submanifold=True), random(*x.data.shape, seed=2)

    def ours(x: Any, w: Any, g: Any, table: Any) -> Any:
        out, pullback = jax.vjp(lambda x, w: functional.subm_conv3d(x, w, table=table).data, x, w)
        dx, dw = pullback(g)
        return out, dx.data, dw

    yield jitted("jsparse", ours, x, *to_jax(weight, g), table, flops=3 * _flops(table, weight))
    if torch:
        pairs = [
            to_torch(row[row >= 0].astype(int), np.flatnonzero(row >= 0))
            for row in np.asarray(table._taps.sources)
        ]
        values, w, cotangent = to_torch(np.asarray(x.data), weight, g)
        leaves = values.requires_grad_(), w.requires_grad_()

        def run() -> Any:
            matrices = w.flatten(0, 2).unbind()
            out = values @ matrices[13]  # The centre tap pairs each voxel with itself.
            for tap in (*range(13), *range(14, 27)):
                out.index_add_(
                    0, pairs[tap][1], values.index_select(0, pairs[tap][0]) @ matrices[tap]
                )
            return out, *torch.autograd.grad(out, leaves, cotangent)

        yield Contender("torch", run)


def races(options: Any) -> Iterator[Race]:
    for name, points in scans(options):
        voxels = jsparse.voxelize(points, voxel_size=0.05)[0]
        for channels in options.channels:
            x = voxels.with_values(random(voxels.capacity, channels))
            weight = random(3, 3, 3, channels, channels, seed=1)
            for work in (
                submanifold_with_table,
                submanifold,
                submanifold_gradients,
                strided_with_table,
            ):
                if options.wants(work.__name__):
                    yield Race(work.__name__, f"{name} x {channels}", list(work(x, weight)))

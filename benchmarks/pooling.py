"""Pooling on LiDAR scans, beside the max pooling of spconv's CPU build. Both build their tables."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import jsparse
from benchmarks.convolution import scans, spconv
from benchmarks.peers import random, to_torch, torch
from benchmarks.timing import Contender, Race, jitted
from jsparse.nn import functional

WORKS = {"max_pool": functional.max_pool3d, "avg_pool": functional.avg_pool3d}
WINDOWS = (2, 2, 0), (3, 2, 1)  # Size, stride and padding.


def _spconv_max_pool(x: Any, window: tuple[int, int, int]) -> Contender:
    layer = spconv.SparseMaxPool3d(*window).eval()
    values, indices = to_torch(np.asarray(x.data), np.asarray(x.indices()).T.copy())

    @torch.no_grad()
    def run() -> Any:
        return layer(spconv.SparseConvTensor(values, indices, x.shape[1:4], 1))

    def in_order(out: Any) -> Any:
        order = np.lexsort(out.indices.numpy().T[::-1])
        return out.features[order], out.indices[order].T

    return Contender("spconv", run, in_order)


def _contenders(work: str, x: Any, window: tuple[int, int, int]) -> Iterator[Contender]:
    maxima = functional.max_pool3d(x, *window)

    def pool(x: Any) -> Any:
        out = WORKS[work](x, *window, capacity=maxima.capacity)
        return out.data, out.pattern.buffers

    def comparable(result: Any) -> Any:
        # spconv has no average on a CPU, so of a mean only the sites can be held to its result.
        return result[0] if work == "max_pool" else maxima.data, np.stack(result[1])

    yield jitted("jsparse", pool, x, read=comparable)
    if spconv:
        yield _spconv_max_pool(x, window)


def races(options: Any) -> Iterator[Race]:
    works = list(filter(options.wants, WORKS))
    for name, points in scans(options) if works else ():
        voxels = jsparse.voxelize(points, voxel_size=0.05)[0]
        for channels, work, window in itertools.product(options.channels, works, WINDOWS):
            # spconv starts each maximum from 0, so the two agree only on values that are positive.
            x = voxels.with_values(abs(random(voxels.capacity, channels)))
            case = f"{name} x {channels}, window {window[0]}"
            yield Race(work, case, list(_contenders(work, x, window)))

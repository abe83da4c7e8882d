"""Batch norm with its ReLU on the voxels of scans, beside torch on the bare features."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import jsparse
from benchmarks.convolution import scans
from benchmarks.peers import random, to_jax, to_torch, torch
from benchmarks.timing import Contender, Race, jitted
from jsparse.nn import functional


def batch_norm_relu(voxels: Any, channels: int) -> Iterator[Contender]:
    # Whole numbers, so that rounding puts no value on the other side of the ReLU's corner.
    values, g = random(voxels.capacity, channels).round(), random(voxels.capacity, channels, seed=1)
    scale, bias = random(2, channels, seed=2)
    running = np.zeros(channels, np.float32), np.ones(channels, np.float32)

    def ours(x: Any, g: Any, scale: Any, bias: Any, *running: Any) -> Any:
        def layer(x: Any, *parameters: Any) -> Any:
            out, *statistics = functional.batch_norm(x, *running, *parameters, training=True)
            return functional.relu(out).data, statistics

        out, pullback, statistics = jax.vjp(layer, x, scale, bias, has_aux=True)
        dx, *others = pullback(g)
        return out, dx.data, *others, statistics

    operands = voxels.with_values(values), *to_jax(g, scale, bias, *running)
    yield jitted("jsparse", ours, *operands, read=lambda results: results[:-1])
    if torch:
        leaves = [leaf.requires_grad_() for leaf in to_torch(values, scale, bias)]
        cotangent, *statistics = to_torch(g, *running)

        def run() -> Any:
            x, *parameters = leaves
            out = torch.nn.functional.batch_norm(x, *statistics, *parameters, True).relu_()
            return out, *torch.autograd.grad(out, leaves, cotangent)

        yield Contender("torch", run)


def races(options: Any) -> Iterator[Race]:
    for name, points in scans(options) if options.wants("batch_norm_relu") else ():
        voxels = jsparse.voxelize(points, voxel_size=0.05)[0]
        for channels in options.channels:
            contenders = list(batch_norm_relu(voxels, channels))
            yield Race("batch_norm_relu", f"{name} x {channels}", contenders, tolerance=1e-3)

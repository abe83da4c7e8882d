"""Time and peak memory at 10**6 and 10**7 entries, and at 10**5 and 10**6 voxels. It needs glibc.

Peak memory is what a call adds to the process, its results and the kernels' scratch included.
"""

import argparse
import ctypes
import functools
import gc
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.sparse

import jsparse
from benchmarks import matrices
from benchmarks.peers import random, to_jax
from benchmarks.timing import jitted, median_time
from jsparse.nn import functional

Work = tuple[str, Callable[..., Any], tuple[Any, ...]]
M_ARENA_MAX = -8


def with_gradients(function: Callable[..., Any]) -> Callable[..., Any]:
    def loss(*args: Any) -> Any:
        out = function(*args)
        return (getattr(out, "data", out) ** 2).sum()

    return lambda *args: jsparse.grad(loss, tuple(range(len(args))))(*args)


def _both_ways(name: str, function: Callable[..., Any], *args: Any) -> Iterator[Work]:
    yield name, function, args
    yield f"{name} with gradients", with_gradients(function), args


def graph(entries: int) -> Any:
    return jsparse.from_scipy(matrices.prepared(matrices.power_law(entries // 14, entries)))


def rearranging(a: Any) -> Iterator[Work]:
    (order,) = to_jax(np.random.default_rng(0).permutation(a.shape[0]).astype(np.int32))
    pair = jsparse.to_sparse_csr([[1.0, -1.0]])
    yield "permutation", lambda a, order: a[order][:, order], (a, order)
    yield "select", lambda a: jsparse.select(a, a > 1), (a,)
    yield "top_k of each row", lambda a: jsparse.top_k(a, 4, axis=1), (a,)
    yield "concatenate", lambda a: jsparse.concatenate([a, a], 1), (a,)
    yield "kron", jsparse.kron, (a, pair)
    yield "row maxima", lambda a: a.max(axis=1), (a,)
    yield "column maxima", lambda a: a.max(axis=0), (a,)


def on_matrices(entries: int) -> Iterator[Work]:
    a = graph(entries)
    n, order = a.shape[0], np.random.default_rng(0).permutation(a.capacity)
    x, heads = to_jax(random(n, 32), random(1, 2, n, 16))
    shuffled = a.indices()[:, order], a.data
    yield "construction", lambda *given: jsparse.sparse_coo_tensor(*given, a.shape), shuffled
    yield from _both_ways("spmm", jsparse.matmul, a, x)
    yield from _both_ways("sddmm", lambda x, a: jsparse.masked_matmul(x, x.T, a), x, a)
    yield from _both_ways("a + a.T", lambda a: a + a.T, a)
    yield from _both_ways("softmax", functional.softmax, a)
    yield from _both_ways("attention", lambda x, a: functional.attention(x, x, x, a), heads, a)
    yield from rearranging(a)
    n = entries // 5
    band = scipy.sparse.diags_array(np.ones(5), offsets=range(5), shape=(n, n))
    square = jsparse.from_scipy(matrices.prepared(band))
    yield from _both_ways("spmm on a band", jsparse.matmul, square, *to_jax(random(n, 32)))
    yield from _both_ways("a @ a", lambda a: jsparse.matmul(a, a, capacity=9 * n), square)


def on_voxels(count: int) -> Iterator[Work]:
    """Rolling ground, a third of which is seen."""
    side = int((3 * count) ** 0.5)
    i, j = np.nonzero(np.random.default_rng(0).random((side, side)) < 1 / 3)
    sites = np.stack([0 * i, i, j, (10 + 9 * np.sin(i / 20) * np.cos(j / 20)).astype(int)])
    x = jsparse.sparse_coo_tensor(sites, random(len(i), 32), (1, side, side, 20, 32))
    (weight,) = to_jax(random(3, 3, 3, 32, 32))
    halving = {"stride": 2, "padding": 1, "capacity": 2 * count}
    yield from _both_ways("subm_conv3d", functional.subm_conv3d, x, weight)
    yield from _both_ways("conv3d", lambda *args: functional.conv3d(*args, **halving), x, weight)
    yield from _both_ways("max_pool3d", lambda x: functional.max_pool3d(x, 2, capacity=count), x)
    yield from _both_ways("avg_pool3d", lambda x: functional.avg_pool3d(x, 2, capacity=count), x)
    depthwise = functools.partial(functional.subm_conv3d, groups=32)
    yield from _both_ways("depthwise subm_conv3d", depthwise, x, weight[..., :1, :])
    yield from on_finer_grids(x, weight[:2, :2, :2])
    frames = np.insert(sites, 1, (i + j) % 3, axis=0)
    video = jsparse.sparse_coo_tensor(frames, x.data, (1, 3, *x.shape[1:]))
    (across_time,) = to_jax(random(3, 3, 3, 3, 32, 32))
    yield from _both_ways("4-D subm_conv", functional.subm_conv, video, across_time)
    yield from norms(x)
    yield from on_points(x, sites[1:].T)


def on_finer_grids(x: Any, weight: Any) -> Iterator[Work]:
    coarse = functional.max_pool3d(x, 2)
    doubling = functools.partial(functional.conv_transpose3d, stride=2)
    yield from _both_ways("conv_transpose3d", doubling, coarse, weight)
    yield from _both_ways("upsample", lambda x: functional.upsample(x, 2), coarse)


def norms(x: Any) -> Iterator[Work]:
    scale, bias, per_sample = to_jax(random(32), random(32), random(1, 32))

    def rectified(x: Any, scale: Any, bias: Any) -> Any:
        running = np.zeros(32, np.float32), np.ones(32, np.float32)
        return functional.relu(functional.batch_norm(x, *running, scale, bias, training=True)[0])

    yield from _both_ways("batch_norm and relu", rectified, x, scale, bias)
    yield from _both_ways("layer_norm", functional.layer_norm, x, scale, bias)
    yield from _both_ways("instance_norm", functional.instance_norm, x, scale, bias)
    yield from _both_ways("broadcast", lambda x, v: x * functional.broadcast(x, v), x, per_sample)


def on_points(x: Any, cells: np.ndarray) -> Iterator[Work]:
    """Two points for each voxel, in random order. The limits drop some voxels and some points."""
    rng, n = np.random.default_rng(0), 2 * len(cells)
    scattered = rng.choice(cells, n) + rng.random((n, 3))
    points, features = to_jax(scattered.astype(np.float32), random(n, 4))
    yield from _both_ways("interpolate", functional.interpolate, x, points)

    def capped(points: Any, features: Any) -> Any:
        limits: Any = {"outside": "drop", "max_voxels": n // 4, "max_points": 2}
        return jsparse.voxelize(points, features, origin=0.0, shape=x.shape[:-1], **limits)[0]

    yield from _both_ways("voxelize with limits", capped, points, features)


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def cost_of(run: Callable[[], Any]) -> tuple[float, float]:
    """The seconds and peak megabytes of one call."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before, start = _megabytes("VmRSS"), time.perf_counter()
    run()
    return time.perf_counter() - start, max(_megabytes("VmHWM") - before, 0.1)


def measure(works: Iterator[Work], seconds: float) -> dict[str, tuple[float, float]]:
    runs = ((name, jitted(name, function, *args).run) for name, function, args in works)
    return {name: (median_time(run, seconds), cost_of(run)[1]) for name, run in runs}


def compilations(entries: int) -> dict[str, tuple[float, float]]:
    a = graph(entries)

    def cost(a: Any) -> tuple[float, float]:
        traced = jax.jit(with_gradients(jsparse.matmul)).trace(a, random(a.shape[0], 32))
        return cost_of(lambda: traced.lower().compile())

    return {"compiling spmm's gradients": cost(a), "the same, frozen": cost(a.freeze())}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--entries", type=int, default=10**6, help="the smaller of the two sizes")
    parser.add_argument("--seconds", type=float, default=0.5, help="time to spend on each")
    options = parser.parse_args()
    # What a thread's own arena keeps cannot be trimmed, and would hide a call's temporaries.
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    small, large = (
        measure(on_matrices(entries), options.seconds)
        | measure(on_voxels(entries // 10), options.seconds)
        | compilations(entries)
        for entries in (options.entries, 10 * options.entries)
    )
    print(f"{'':38}{'ms':>9}{'at 10x':>9}{'growth':>9}{'MB':>9}{'at 10x':>9}{'growth':>9}")
    for name in small:
        pairs = zip(small[name], large[name], (1e3, 1), strict=True)
        print(f"{name:38}", *(f"{a * k:8.1f}{b * k:9.1f}{b / a:8.1f}x" for a, b, k in pairs))


if __name__ == "__main__":
    main()

"""Times the gradient of `examples/unet.py`, beside another installation of jsparse if one is given.

    python benchmarks/unet_gradient.py --data semantickitti.npz --baseline OTHER_VENV/bin/python

Each installation runs in a process of its own, and they take turns. This file therefore uses only
what every release offers.
"""

import argparse
import collections
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

import jsparse

sys.path.append(str(Path(__file__).parents[1] / "examples"))


def gradient_on(path: Path | None, voxel: float) -> tuple[int, Callable[[], Any]]:
    from scan_data import load
    from unet import UNet

    points, labels = load(path)
    features = np.column_stack([np.ones(len(points)), points[:, 2:]]).astype(np.float32)
    side = 8 * int(np.ptp(points[:, :3], axis=0).max() / voxel / 8 + 2)
    model = UNet(features.shape[1], int(labels.max()) + 1, nnx.Rngs(0))

    def voxelize(capacities: Any) -> Any:
        grid = {"shape": (1, side, side, side), "capacity": capacities["voxels"]}
        return jsparse.voxelize(points[:, :3], features, voxel, **grid)

    capacities = jsparse.measure_capacities(lambda _, c: nnx.clone(model)(*voxelize(c), c), [None])
    graph, parameters, statistics = nnx.split(model, nnx.Param, ...)

    def loss(parameters: Any, statistics: Any, voxels: Any, entries: Any, labels: Any) -> Any:
        model = nnx.merge(graph, parameters, statistics, copy=True)
        logits = model(voxels, entries, capacities)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        return losses.mean(), nnx.state(model, nnx.BatchStat)

    gradient = jax.jit(jax.value_and_grad(loss, has_aux=True))
    voxels, entries = voxelize(capacities)
    arguments = jax.device_put((parameters, statistics, voxels, entries, labels.astype(np.int32)))
    return int(voxels.nnz()), lambda: jax.block_until_ready(gradient(*arguments))


def milliseconds_by_op(run: Callable[[], Any], calls: int = 5) -> collections.Counter[str]:
    """The time of each kind of HLO op in one call. A native kernel shows as `ffi_call`."""
    times: Any = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            for _ in range(calls):
                run()
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    for line in (line for plane in profile.planes for line in plane.lines):
        for event in line.events:
            if "hlo_op" in dict(event.stats):
                times[event.name.partition(".")[0]] += event.duration_ns / 1e6 / calls
    return times


def serve(options: argparse.Namespace) -> None:
    """Prints a description, and then the time of a few calls for each line that it reads."""
    n_voxels, run = gradient_on(options.data, options.voxel)
    loss = run()[0][0]
    times = milliseconds_by_op(run)
    outside = 1 - times["ffi_call"] / times.total()
    print(f"{n_voxels} voxels, loss {loss:.4f}, {outside:.0%} outside the kernels", flush=True)
    for _ in sys.stdin:
        marks = [(run(), time.perf_counter())[1] for _ in range(5)]
        print(np.median(np.diff(marks)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, help="an .npz with points and labels")
    parser.add_argument("--voxel", type=float, default=0.05)
    parser.add_argument("--baseline", help="the Python of an environment with another jsparse")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options)
        return
    pythons = {"this": sys.executable} | (
        {"baseline": options.baseline} if options.baseline else {}
    )
    workers: dict[str, Any] = {}
    for name, python in pythons.items():
        workers[name] = subprocess.Popen(
            [python, __file__, *sys.argv[1:], "--serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | ({"PYTHONPATH": ""} if name == "baseline" else {}),
        )
        print(f"{name}: {workers[name].stdout.readline()}", end="")
    times: dict[str, list[float]] = {name: [] for name in workers}
    for _ in range(options.rounds):
        for name, worker in workers.items():
            print(file=worker.stdin, flush=True)
            times[name].append(float(worker.stdout.readline()))
    for name, worker in workers.items():
        worker.communicate()
        ratio = statistics.median(times[name]) / statistics.median(times["this"])
        print(f"{name}: {statistics.median(times[name]) * 1e3:.1f} ms, ratio {ratio:.2f}")


if __name__ == "__main__":
    main()

"""Times each kernel beside its floor, and on one core beside all of them. It needs Linux.

The floor is the longer of two times on all cores: that of a copy which moves as many bytes as the
call's operands and results hold, and that of its arithmetic at the rate of the best dense product.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.options import Options, parse
from benchmarks.peers import to_jax
from benchmarks.timing import jitted, median_time


def flops_per_second(n: int) -> float:
    """NumPy's BLAS may be twice as fast as XLA, so both are tried."""
    square = np.ones((n, n), np.float32)
    runs = (lambda: square @ square), jitted("dense", jnp.matmul, *to_jax(square, square)).run
    return 2 * n**3 / min(median_time(run, 1) for run in runs)


def copy_seconds(moved: int) -> float:
    """Each core copies its part again and again, so caches help as much as they can a kernel."""
    cores, repeats = len(os.sched_getaffinity(0)), int(np.clip(2e8 / moved, 3, 1000))
    pairs = [np.ones((2, moved // (2 * cores) + 1), np.uint8) for _ in range(cores)]

    def copy(pair: np.ndarray) -> None:
        for _ in range(repeats):
            pair[0] = pair[1]

    with ThreadPoolExecutor(cores) as pool:
        return median_time(lambda: list(pool.map(copy, pairs)), 0) / repeats


def measure(options: Options) -> list[dict[str, Any]]:
    records = []
    for race in options.races():
        ours = race.contenders[0]
        moved = sum(leaf.nbytes for leaf in jax.tree.leaves((ours.operands, ours.run())))
        seconds = median_time(ours.run, options.seconds)
        name = f"{race.work:28}{race.case:20}"
        records.append({"name": name, "seconds": seconds, "moved": moved, "flops": ours.flops})
    return records


def measure_on_one_core(options: Options) -> list[dict[str, Any]]:
    """In a new process, since XLA sizes its thread pool when it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(measure, options).result()
    finally:
        os.sched_setaffinity(0, cores)


def main() -> None:
    suites = ["products", "structure", "convolution", "attention"]
    options = parse("benchmarks.floors", __doc__, suites=suites, widths=[64], channels=[64])
    alone, together = measure_on_one_core(options), measure(options)
    rate = flops_per_second(int(1024 * min(options.scale, 1)))
    print(f"{len(os.sched_getaffinity(0))} cores, {rate / 1e9:.0f} GFLOP/s in a dense product")
    print(f"{'':48}{'ms':>9}{'floor':>9}  {'set by':12}{'over it':>8}{'from 1 core':>13}")
    for one, record in zip(alone, together, strict=True):
        floors = (copy_seconds(record["moved"]), "bytes"), (record["flops"] / rate, "arithmetic")
        (floor, cause), seconds = max(floors), record["seconds"]
        times = f"{seconds * 1e3:9.2f}{floor * 1e3:9.2f}  {cause:12}"
        print(f"{record['name']}{times}{seconds / floor:7.1f}x{one['seconds'] / seconds:12.2f}x")


if __name__ == "__main__":
    main()

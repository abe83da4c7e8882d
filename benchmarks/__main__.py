"""Times jsparse beside torch, SciPy and jax.experimental.sparse, and prints the ratios.

A ratio is the peer's time over jsparse's, so more than 1 means that jsparse is faster. The
columns `coo` and `frozen` are jsparse's own other forms, beside its unfrozen CSR.
"""

import argparse
import collections
import functools
import json
import os
import statistics
from pathlib import Path
from typing import Any

import jax

from benchmarks import attention, convolution, matrices, overheads, products, structure, training
from benchmarks.peers import torch
from benchmarks.timing import run_race

SUITES = {
    "products": products,
    "structure": structure,
    "convolution": convolution,
    "attention": attention,
    "training": training,
    "overheads": overheads,
}


class Options(argparse.Namespace):
    @functools.cached_property
    def matrices(self) -> dict[str, Any]:
        return matrices.load(self.sources, self.scale)

    def wants(self, work: str) -> bool:
        return not self.work or work in self.work


def parse() -> Options:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    add("--work", nargs="+", help="only these pieces of work, such as spmm")
    add(
        "--matrices",
        dest="sources",
        nargs="+",
        default=["generated"],
        help="folders of SciPy .npz files, single files, or 'generated' (the default)",
    )
    add("--widths", nargs="+", type=int, default=[1, 7, 16, 64, 100, 256])
    add("--clouds", help="a folder of .npz files with `points`; by default a generated scan")
    add(
        "--graph",
        type=Path,
        help="a graph to train on, as for examples/gcn.py; by default generated",
    )
    add("--channels", nargs="+", type=int, default=[32, 64])
    add("--skip", nargs="+", default=[], metavar="PEER", help="peers to leave out")
    add("--seconds", type=float, default=0.12, help="time to spend on each contender")
    add("--scale", type=float, default=1.0, help="the size of generated data")
    add("--json", type=Path, help="also write the times to this file")
    return parser.parse_args(namespace=Options())


def main() -> None:
    options = parse()
    peer = f"torch {torch.__version__}" if torch else "no torch (pip install '.[benchmarks]')"
    print(f"jax {jax.__version__} on {jax.default_backend()}, {peer}, {os.cpu_count()} cores")
    records, ratios = [], collections.defaultdict(list)
    for suite in options.suites:
        for race in SUITES[suite].races(options):
            race.contenders = [c for c in race.contenders if c.name not in options.skip]
            times = run_race(race, options.seconds)
            records.append({"work": race.work, "case": race.case, "seconds": dict(times)})
            ours = times.pop(race.contenders[0].name)
            for name, seconds in times.items():
                ratios[race.work, name].append(seconds / ours)
            shown = "  ".join(f"{name} {seconds / ours:5.2f}x" for name, seconds in times.items())
            print(f"{race.work:28}{race.case:30}{ours * 1e3:9.3f} ms  {shown}", flush=True)

    print(f"\n{'work':28}{'peer':12}{'geometric mean':>15}{'least':>9}{'most':>9}{'cases':>7}")
    for (work, name), each in ratios.items():
        mean, spread = statistics.geometric_mean(each), f"{min(each):8.2f}x{max(each):8.2f}x"
        print(f"{work:28}{name:12}{mean:14.2f}x{spread}{len(each):7}")
    if options.json:
        options.json.write_text(json.dumps(records, indent=1))


if __name__ == "__main__":
    main()

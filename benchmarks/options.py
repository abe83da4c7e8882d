"""The command line that the benchmarks share."""

import argparse
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import (
    attention,
    convolution,
    graph_loading,
    graphs,
    loading,
    matrices,
    normalization,
    overheads,
    picking,
    point_networks,
    pooling,
    products,
    solvers,
    structure,
    training,
)
from benchmarks.summary import GRADIENT_WIDTHS
from benchmarks.timing import Race

WIDTHS = [16, 24, 64, 128, 256]
SUITES = {
    "products": products,
    "structure": structure,
    "solvers": solvers,
    "picking": picking,
    "loading": loading,
    "graph_loading": graph_loading,
    "convolution": convolution,
    "networks": point_networks,
    "pooling": pooling,
    "normalization": normalization,
    "attention": attention,
    "training": training,
    "graphs": graphs,
    "overheads": overheads,
}


class Options(argparse.Namespace):
    @functools.cached_property
    def matrices(self) -> dict[str, Any]:
        return matrices.load(self.sources, self.scale)

    @functools.cached_property
    def graphs(self) -> list[Any]:
        return training.load_graphs(self.graph, self.scale)

    @property
    def gradient_widths(self) -> list[int]:
        """Every width that was asked for, but of the default ones only those in the headline."""
        return [w for w in self.widths if self.widths is not WIDTHS or w in GRADIENT_WIDTHS]

    def wants(self, work: str) -> bool:
        return not self.work or work in self.work

    def races(self) -> Iterator[Race]:
        for suite in self.suites:
            for race in SUITES[suite].races(self):
                race.contenders = [c for c in race.contenders if c.name not in self.skip]
                yield race


def parse(prog: str, description: str | None, **defaults: Any) -> Options:
    parser = argparse.ArgumentParser(prog=f"python -m {prog}", description=description)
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
    add("--widths", nargs="+", type=int, default=WIDTHS)
    add("--clouds", help="a folder of .npz files with `points`; by default a generated scan")
    add(
        "--graph",
        nargs="+",
        default=["generated"],
        help="graph files as for examples/gcn.py, folders of them, or 'generated' (the default)",
    )
    add("--channels", nargs="+", type=int, default=[32, 64])
    add("--skip", nargs="+", default=[], metavar="PEER", help="peers to leave out")
    add("--all", action="store_true", help="also time slow forms, such as BCOO and our COO")
    add("--seconds", type=float, default=0.075, help="time to spend on each contender")
    add("--scale", type=float, default=1.0, help="the size of generated data")
    add("--json", type=Path, help="also write the times to this file")
    parser.set_defaults(**defaults)
    return parser.parse_args(namespace=Options())

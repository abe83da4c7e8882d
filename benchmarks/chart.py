"""Draws the ratios in the JSON files of `python -m benchmarks`: a dot for each case."""

import argparse
import json
import statistics
from pathlib import Path

import matplotlib.pyplot as plt

ROWS = {
    "SpMV (torch)": ("spmv", "torch"),
    "SpMM (torch)": ("spmm", "torch"),
    "SDDMM (torch)": ("sddmm", "torch"),
    "SpMM with gradients (torch)": ("spmm_with_gradients", "torch"),
    "SpMM with gradients (BCOO)": ("spmm_with_gradients", "bcoo"),
    "GCN step (torch)": ("gcn_step", "torch"),
    "GAT step (torch)": ("gat_step", "torch"),
    "Convolution with its table (spconv)": ("submanifold_with_table", "spconv"),
    "Convolution, table given (spconv)": ("submanifold", "spconv"),
    "Graph attention (torch)": ("graph_attention", "torch"),
    "A @ A (torch or SciPy)": ("square", "best peer"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("json", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, default=Path("docs/speed.png"))
    options = parser.parse_args()
    records = [record for path in options.json for record in json.loads(path.read_text())]

    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    for row, (work, peer) in enumerate(ROWS.values()):
        times = [r["seconds"] for r in records if r["work"] == work and peer in r["seconds"]]
        if ratios := [seconds[peer] / seconds["jsparse"] for seconds in times]:
            axes.plot(ratios, [row] * len(ratios), "o", color="tab:blue", alpha=0.35, markersize=4)
            axes.plot(statistics.geometric_mean(ratios), row, "k|", markersize=14, mew=2)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xscale("log")
    ticks = [0.5, 1, 2, 5, 10, 20, 50]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_xlabel("Peer's time over jsparse's. A bar is the geometric mean.")
    axes.set_yticks(range(len(ROWS)), list(ROWS))
    axes.invert_yaxis()
    figure.savefig(options.out, dpi=110)


if __name__ == "__main__":
    main()

"""Draws the ratios in the JSON files of `python -m benchmarks`: a dot for each case.

Each is a ratio to the fastest peer, and a row names the peers that were the fastest in any case.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.summary import GRADIENT_WIDTHS, Line, load, mean, winners

ROWS = [
    Line("SpMV, frozen", "spmv", "frozen"),
    Line("SpMM", "spmm"),
    Line("SpMM, frozen", "spmm", "frozen"),
    Line("Transposed SpMM", "transposed_spmm"),
    Line("Transposed SpMM, frozen", "transposed_spmm", "frozen"),
    Line("SDDMM", "sddmm"),
    Line("SpMM with gradients", "spmm_with_gradients", widths=GRADIENT_WIDTHS),
    Line("Transpose", "transpose"),
    Line("A + A.T", "add_transpose"),
    Line("A @ A", "square"),
    Line("GCN step", "gcn_step"),
    Line("GAT step", "gat_step"),
    Line("Convolution, building its table", "submanifold_with_table"),
    Line("Convolution, table given", "submanifold"),
    Line("Graph attention", "graph_attention"),
]
NAMES = {"graphblas": "GraphBLAS", "mkl": "MKL", "pyg": "PyG", "scipy": "SciPy"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("json", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, default=Path("docs/speed.png"))
    options = parser.parse_args()
    records = load(options.json)
    rows = [(line, ratios) for line in ROWS if (ratios := line.ratios(records))]
    if not rows:
        raise SystemExit("these files hold none of the work that the chart shows")

    figure, axes = plt.subplots(figsize=(9, 1 + 0.28 * len(rows)), layout="constrained")
    labels = []
    for row, (line, ratios) in enumerate(rows):
        dots = [ratio for ratio, _ in ratios]
        axes.plot(dots, [row] * len(dots), "o", color="tab:blue", alpha=0.35, markersize=4)
        axes.plot(mean(ratios), row, "k|", markersize=14, mew=2)
        labels.append(f"{line.label} ({', '.join(NAMES.get(n, n) for n in winners(ratios))})")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xscale("log")
    least, most = axes.get_xlim()
    ticks = [tick for tick in (0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 20, 50) if least <= tick <= most]
    axes.minorticks_off()
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_xlabel("The fastest peer's time over jsparse's. A bar is the geometric mean.")
    axes.set_yticks(range(len(rows)), labels)
    axes.invert_yaxis()
    figure.savefig(options.out, dpi=110)


if __name__ == "__main__":
    main()

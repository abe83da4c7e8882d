"""Geometric means over the records of a run, as `--json` writes them.

`python -m benchmarks.summary times.json ...` prints them again, for one run or several together.
"""

import argparse
import collections
import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.timing import best_peer

Record = dict[str, Any]
BEST = "best peer"
HEADLINE_WIDTHS, GRADIENT_WIDTHS = range(16, 257), range(24, 129)


class Line(NamedTuple):
    """The time of `over` divided by that of `under`, in each race of `work` at `widths`."""

    label: str
    work: str
    under: str = "jsparse"
    over: str = BEST
    widths: range = HEADLINE_WIDTHS

    def ratios(self, records: list[Record]) -> list[tuple[float, str]]:
        """Each comes with the name of the contender that is over."""
        found = []
        for record in records:
            seconds, width = record["seconds"], record.get("width")
            over = best_peer(seconds) if self.over == BEST else self.over
            is_mine = record["work"] == self.work and (width is None or width in self.widths)
            if is_mine and over and {over, self.under} <= seconds.keys():
                found.append((seconds[over] / seconds[self.under], over))
        return found


HEADLINES = [
    Line("SpMM, unfrozen", "spmm"),
    Line("SpMM, frozen", "spmm", "frozen"),
    Line("Transposed SpMM, unfrozen", "transposed_spmm"),
    Line("Transposed SpMM, frozen", "transposed_spmm", "frozen"),
    Line("SpMV, unfrozen", "spmv"),
    Line("SpMV, frozen", "spmv", "frozen"),
    Line("SDDMM", "sddmm"),
    Line(
        "SpMM with gradients, widths 24 to 128, beside torch",
        "spmm_with_gradients",
        over="torch",
        widths=GRADIENT_WIDTHS,
    ),
    Line("Transpose, beside SciPy", "transpose", over="scipy"),
    Line("A + A.T given the transpose, beside SciPy", "add_transpose", over="scipy"),
    Line("GCN step, unfrozen, beside PyG", "gcn_step", over="pyg"),
    Line("GCN step, frozen, beside PyG", "gcn_step", "frozen", over="pyg"),
    Line("GAT step, beside PyG", "gat_step", over="pyg"),
]


def _sections(records: list[Record]) -> Iterator[tuple[str, list[Line]]]:
    works = list(dict.fromkeys(record["work"] for record in records))
    yield "Headlines, at widths 16 to 256", HEADLINES

    shown = {(line.work, line.under) for line in HEADLINES if line.over == BEST}
    against_best = [
        Line(work + suffix, work, form)
        for work in works
        for form, suffix in (("jsparse", ""), ("frozen", ", frozen"))
    ]
    yield (
        "Other work, beside the fastest peer",
        [line for line in against_best if (line.work, line.under) not in shown],
    )
    for title, widths in ("Widths below 16", range(16)), ("Widths above 256", range(257, 2**31)):
        with_width = {record["work"] for record in records if record.get("width")}
        lines = [line._replace(widths=widths) for line in against_best if line.work in with_width]
        yield title, lines

    yield "Unfrozen time over frozen", [Line(work, work, "frozen", "jsparse") for work in works]
    anywhere = range(2**31)
    lines = [Line(work, work, over="preparing", widths=anywhere) for work in works]
    yield "Preparing a frozen pattern, in unfrozen products", lines
    others = "coo", "bcoo", "bcsr", "mkl kept"
    lines = [Line(f"{work}, {name}", work, over=name) for work in works for name in others]
    yield "Other forms' time over jsparse's", lines


def _by_width(records: list[Record]) -> Iterator[str]:
    widths = sorted({record["width"] for record in records if record.get("width")})
    yield f"\n{'By width':54}" + "".join(f"{width:8}" for width in widths)
    with_width = {record["work"] for record in records if record.get("width")}
    for line in HEADLINES:
        cells = [line._replace(widths=range(w, w + 1)).ratios(records) for w in widths]
        if line.work in with_width and any(cells):
            means = [f"{mean(cell):8.2f}" if cell else " " * 8 for cell in cells]
            yield f"  {line.label.replace(', widths 24 to 128', ''):52}{''.join(means)}".rstrip()


def mean(ratios: list[tuple[float, str]]) -> float:
    return statistics.geometric_mean(ratio for ratio, _ in ratios)


def winners(ratios: list[tuple[float, str]]) -> dict[str, int]:
    """How many cases each peer was the fastest in, from the most to the fewest."""
    return dict(collections.Counter(name for _, name in ratios).most_common())


def summarize(records: list[Record]) -> str:
    text = [f"{'':46}{'geometric mean':>16}{'least':>8}{'most':>8}{'cases':>7}  fastest peer"]
    for title, lines in _sections(records):
        found = [(line, ratios) for line in lines if (ratios := line.ratios(records))]
        text += [f"\n{title}"] if found else []
        for line, ratios in found:
            figures = f"{mean(ratios):8.2f}{min(ratios)[0]:8.2f}{max(ratios)[0]:8.2f}"
            wins = winners(ratios).items()
            peers = ", ".join(f"{name} {count}" for name, count in wins if line.over == BEST)
            text.append(f"  {line.label:52}{figures}{len(ratios):7}  {peers}".rstrip())
    table = list(_by_width(records))
    return "\n".join(text + (table if len(table) > 1 else []))


def load(paths: list[Path]) -> list[Record]:
    return [record for path in paths for record in json.loads(path.read_text())]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.summary", description=__doc__)
    parser.add_argument("json", type=Path, nargs="+")
    print(summarize(load(parser.parse_args().json)))

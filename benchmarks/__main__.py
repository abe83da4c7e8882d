"""Times jsparse beside torch, SciPy and jax.experimental.sparse, and prints the ratios.

A ratio is the peer's time over jsparse's, so more than 1 means that jsparse is faster. The
columns `coo` and `frozen` are jsparse's own other forms, beside its unfrozen CSR.
"""

import collections
import json
import os
import statistics

import jax

from benchmarks.options import parse
from benchmarks.peers import torch
from benchmarks.timing import run_race


def main() -> None:
    options = parse("benchmarks", __doc__)
    peer = f"torch {torch.__version__}" if torch else "no torch (pip install '.[benchmarks]')"
    print(f"jax {jax.__version__} on {jax.default_backend()}, {peer}, {os.cpu_count()} cores")
    records, ratios = [], collections.defaultdict(list)
    for race in options.races():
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

"""Times jsparse beside the libraries that are installed, and prints ratios to the fastest.

A ratio is the peer's time over jsparse's, so more than 1 means that jsparse is faster. Each line
gives jsparse's time, the fastest peer and its ratio, then the other contenders' times over
jsparse's. Of those, `frozen` and `coo` are jsparse's own other forms.
"""

import importlib.metadata
import json
import os

import jax

from benchmarks.options import parse
from benchmarks.summary import summarize
from benchmarks.timing import Race, best_peer, run_race

PEERS = "scipy", "torch", "suitesparse-graphblas", "mkl", "torch_geometric", "spconv"


def _version(package: str) -> str:
    try:
        return f"{package} {importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:
        return f"no {package} package"


def _line(race: Race, times: dict[str, float]) -> str:
    (_, ours), *others = times.items()
    ratios = {name: f"{name} {seconds / ours:.2f}x" for name, seconds in others}
    winner = ratios.pop(best_peer(times), "no peer")
    rest = f"({', '.join(ratios.values())})" if ratios else ""
    return f"{race.work:28}{race.case:30}{ours * 1e3:9.3f} ms  {winner:17} {rest}".rstrip()


def main() -> None:
    options = parse("benchmarks", __doc__)
    print(f"jax {jax.__version__} on {jax.default_backend()}, {os.cpu_count()} cores")
    print(f"Peers, from pip install '.[benchmarks]': {', '.join(map(_version, PEERS))}")
    records = []
    for race in options.races():
        times = run_race(race, options.seconds)
        names = {"work": race.work, "case": race.case, "width": race.width}
        records.append(names | {"best_peer": best_peer(times), "seconds": times})
        print(_line(race, times), flush=True)
        if options.json:  # After each race, so that an interrupted run is not lost.
            options.json.write_text(json.dumps(records, indent=1))
    print(f"\n{summarize(records)}")


if __name__ == "__main__":
    main()

"""On a GPU: checks every kernel against XLA, then times it beside its peers and the memory floor.

Run it from a source tree, with only JAX and jsparse's other dependencies: python -m gpu_checks.run
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import jsparse
from gpu_checks import cases, peers
from jsparse.tuning import _observe, _search


def seconds_of(function: Any, args: Any, budget: float) -> float:
    jax.block_until_ready(function(*args))
    return statistics.median(_search.sample_times(lambda: function(*args), budget))


def bandwidth(size: int, budget: float) -> float:
    """Bytes read and written in a second, by one pass over a large array."""
    x = jnp.ones(size, jnp.float32)
    return 2 * x.nbytes / seconds_of(jax.jit(jnp.negative), [x], budget)


def measure(case: cases.Case, rate: float, budget: float, tune: bool) -> Iterator[dict[str, Any]]:
    """A record for each call that the case makes, forward and backward, on each Pallas kernel."""
    args = case.build()
    with jsparse.backend("auto" if jax.default_backend() == "gpu" else "pallas"):
        calls = _observe.recorded_calls(case.with_gradients, args, {})
    for decision, host in calls:
        buffers, xla = jax.device_put(host), _search.alone(decision, "xla", None)
        reference = xla(*buffers)
        rivals = {"xla": seconds_of(xla, buffers, budget)}
        for name, function, operands in peers.of(decision, buffers):
            rivals[name] = seconds_of(function, operands, budget)
        floor = sum(x.nbytes for x in (*buffers, *reference)) / rate
        for kernel, config, is_default in _search.candidates_of(decision, buffers, ["pallas"]):
            if not (is_default or (tune and kernel == "pallas")):
                continue
            record = {
                "case": case.name,
                "call": decision.call_name(),
                "kernel": kernel,
                "config": str(config),
            }
            record |= {"is_default": is_default, "floor": floor, "peers": rivals, "seconds": None}
            function = _search.alone(decision, kernel, config)
            try:
                problem = _search.disagreement(function(*buffers), reference)
                record["seconds"] = None if problem else seconds_of(function, buffers, budget)
            except jsparse.BackendError as error:
                problem, record["is_default"] = f"skipped: {error}", False
            except Exception as error:  # Go on to the other kernels, whatever this one did.
                problem = f"{type(error).__name__}: {error}"[:500]
            yield record | {"problem": problem}


def table(records: list[dict[str, Any]]) -> str:
    """Ratios are a peer's time over the kernel's; the floor's is the kernel's time over it."""
    lines = ["| Case | Call | Kernel | ms | Tuned ms | Over floor | Peers |", "|---" * 7 + "|"]
    for record in filter(lambda record: record["is_default"], records):
        cells, seconds = [record[key] for key in ("case", "call", "kernel")], record["seconds"]
        if seconds is None:
            cells += ["FAILED", "", "", record["problem"].partition("\n")[0]]
        else:
            same = [r["seconds"] for r in records if [r["case"], r["call"], r["kernel"]] == cells]
            ratios = ", ".join(f"{name} {t / seconds:.2f}x" for name, t in record["peers"].items())
            tuned = f"{min(filter(None, same)) * 1e3:.3f}" * (len(same) > 1)
            cells += [f"{seconds * 1e3:.3f}", tuned, f"{seconds / record['floor']:.1f}", ratios]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path("gpu_results"), help="the folder for the results"
    )
    parser.add_argument("--minutes", type=float, default=7, help="no case is begun after this long")
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of the names of cases")
    parser.add_argument("--tune", action="store_true", help="also time every candidate config")
    parser.add_argument("--scale", type=float, default=2, help="the size of the data")
    parser.add_argument(
        "--interpret", action="store_true", help="run without a GPU; times then mean nothing"
    )
    options, start = parser.parse_args(), time.monotonic()
    if jax.default_backend() != "gpu" and not options.interpret:
        raise SystemExit(
            "JAX finds no GPU. To try this command without one: --interpret --scale 0.001"
        )
    budget = 0 if options.interpret else 0.05
    rate, device = bandwidth(int(2**26 * options.scale), budget), jax.devices()[0].device_kind
    summary: dict[str, Any] = {
        "device": device,
        "jax": jax.__version__,
        "bytes_per_second": rate,
        "records": [],
        "not_run": [],
    }
    options.out.mkdir(parents=True, exist_ok=True)
    for case in cases.cases(options.scale):
        if not case.name.startswith(tuple(options.only)):
            continue
        if time.monotonic() - start > 60 * options.minutes:
            summary["not_run"].append(case.name)
        else:
            print(f"{time.monotonic() - start:4.0f} s  {case.name}", flush=True)
            try:
                summary["records"] += measure(case, rate, budget, options.tune)
            except Exception as error:  # The default kernels failed as the calls were captured.
                failure = {
                    "is_default": True,
                    "seconds": None,
                    "problem": f"{type(error).__name__}: {error}",
                }
                summary["records"].append(
                    {"case": case.name, "call": "all", "kernel": "pallas"} | failure
                )
        (options.out / "results.json").write_text(json.dumps(summary, indent=1))
    text = f"{device}, jax {jax.__version__}, {rate / 1e9:.0f} GB/s\n\n{table(summary['records'])}"
    text += "".join(f"\nOut of time, not run: {name}" for name in summary["not_run"])
    (options.out / "results.md").write_text(text, encoding="utf-8")
    print(text)
    sys.exit(
        bool(summary["not_run"])
        or any(r["is_default"] and r["problem"] for r in summary["records"])
    )


if __name__ == "__main__":
    main()

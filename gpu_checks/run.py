"""On a GPU: checks the kernels of both dialects against XLA, then times them beside their peers.

Run it from a source tree, with only JAX and jsparse's other dependencies: python -m gpu_checks.run
"""

import argparse
import importlib.util
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gpu_checks.measure.jobs import DIALECTS, Job
from gpu_checks.measure.processes import Pool
from gpu_checks.measure.results import Results

WORKER = [sys.executable, "-m", "gpu_checks.measure.worker"]
DTYPES = ["float32", "bfloat16", "float16"]
GEOMETRIC_FORMS = {
    "GCN step": ["CSR", "EdgeIndex", "edges", "compiled"],
    "GAT step": ["CSR", "edges", "compiled"],
}
_BYTES_FOR_A_WORKER = 4 << 30  # On the GPU, and on the host.
_GRACE = 120  # Seconds in which the jobs that are under way at the time limit may finish.


def _positive(kind: Any) -> Any:
    def parse(text: str) -> Any:
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError(f"must be positive, got {text}")
        return kind(text)

    parse.__name__ = kind.__name__  # For argparse's message about what is no number.
    return parse


def _parse(arguments: Sequence[str] | None) -> Any:
    parser = argparse.ArgumentParser(description=__doc__)
    add, number = parser.add_argument, _positive(float)
    add("--out", type=Path, default=Path("gpu_results"), help="the folder for the results")
    add("--minutes", type=float, default=7, help="no job is begun after this long")
    add("--only", nargs="+", default=[""], help="the starts of the names of cases and steps")
    add("--dtypes", nargs="+", choices=DTYPES, default=DTYPES, help="those of the kernels' cases")
    add("--dialects", nargs="+", choices=DIALECTS, default=list(DIALECTS), help="pallas is Triton")
    add("--tune", action="store_true", help="also check and time every candidate config")
    add("--scale", type=number, default=2, help="the size of the data")
    add("--jobs", type=_positive(int), help="processes at once; by default as many as fit")
    add("--timeout", type=number, default=150, help="seconds without progress that make a hang")
    add("--interpret", action="store_true", help="run without a GPU; times then mean nothing")
    return parser.parse_args(arguments)


def _environment(folder: str) -> dict[str, str]:
    paths = [str(Path(__file__).parent.parent), os.environ.get("PYTHONPATH")]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # The workers share the GPU.
        "JSPARSE_TUNING_CACHE": os.path.join(folder, "none.json"),
        # The timings reuse what the checks compiled.
        "JAX_COMPILATION_CACHE_DIR": os.path.join(folder, "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }


def _workers_that_fit(gpu_bytes: int | None) -> int:
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(min(cores, min(gpu_bytes or host_bytes, host_bytes) // _BYTES_FOR_A_WORKER), 1)


def _checks(cases: Any, options: Any) -> Iterator[Job]:
    # A dialect's cases go together, so that the next dialect finds XLA's references compiled.
    for dtype in options.dtypes:
        for dialect in options.dialects:
            for name, its_dtype, dialects in cases:
                if its_dtype == dtype and dialect in dialects:
                    yield Job("check", name, dialect)


def _steps(machine: Any, options: Any) -> Iterator[Job]:
    present = [dialect for dialect in options.dialects if dialect not in machine["absent"]]
    for name, forms in GEOMETRIC_FORMS.items():
        if name.startswith(tuple(options.only)):
            yield from (Job("step", name, kernel) for kernel in (*present, "auto", "xla"))
            for form in forms if machine["has_torch_geometric"] else ():
                yield Job("step", name, "torch_geometric", form, is_required=False)


def _timings(cases: Any, results: Results, options: Any) -> Iterator[Job]:
    """The most useful come first: the first dtype's kernels, the steps, and its candidates."""
    sound = [r for r in results.records if r.stage == "check" and not r.problem]
    for dtype in options.dtypes:
        passed = {
            name: tuple((r.call, r.kernel) for r in sound if r.case == name and r.call != "whole")
            for name, its_dtype, _ in cases
            if its_dtype == dtype
        }
        yield from (Job("time", name, passed=calls) for name, calls in passed.items() if calls)
        if dtype == options.dtypes[0]:
            yield from _steps(results.machine, options)
        for name, calls in passed.items() if options.tune else ():
            for dialect in options.dialects:
                if own := tuple(call for call in calls if call[1] == dialect):
                    yield Job("tune", name, dialect, is_required=False, passed=own)


def _survey(pool: Pool, options: Any) -> dict[str, Any]:
    records = [record for batch in pool.run([Job("survey")]) for record in batch]
    if not records or records[-1].problem:
        raise SystemExit(f"JAX did not start: {records[-1].problem if records else 'out of time'}")
    machine = records[0].facts
    if machine["platform"] != "gpu" and not options.interpret:
        raise SystemExit(
            "JAX finds no GPU. To try this command without one: --interpret --scale 0.001"
        )
    return machine | {"has_torch_geometric": bool(importlib.util.find_spec("torch_geometric"))}


def _measure(options: Any, folder: str) -> Results:
    start, limit = time.monotonic(), 60 * options.minutes
    shared = {name: getattr(options, name) for name in ("scale", "dtypes", "interpret")}
    shared |= {"seconds": 0 if options.interpret else 0.03, "last_start": time.time() + limit}
    end = start + limit + _GRACE
    command = [*WORKER, json.dumps(shared)]
    pool = Pool(command, _environment(folder), Path(folder), 1, options.timeout, end, end)
    machine = _survey(pool, options)
    pool.size = options.jobs or _workers_that_fit(machine["memory"])
    pool.last_start, every = start + limit, machine.pop("cases")
    names = [*(case[0] for case in every), *GEOMETRIC_FORMS]
    for wanted in options.only:
        if not any(name.startswith(wanted) for name in names):
            raise SystemExit(
                f"--only: no name starts with {wanted!r}. They are: {', '.join(names)}"
            )
    cases = [case for case in every if case[0].startswith(tuple(options.only))]
    results = Results(machine, pool.left_out)
    options.out.mkdir(parents=True, exist_ok=True)

    def collect(jobs: Iterable[Job]) -> None:
        shown = None
        for batch in pool.run(jobs):
            for record in batch:
                results.add(record)
                has_failed = record.problem and record.is_required
                line = f"{record.title}: FAILED" if has_failed else record.case
                if line != shown:
                    print(f"{time.monotonic() - start:4.0f} s  {record.stage} {line}", flush=True)
                shown = line
            results.save(options.out)
        results.save(options.out)

    collect(_checks(cases, options))
    collect(_timings(cases, results, options))
    return results


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parse(arguments)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        results = _measure(options, folder)
    print(f"\n{results.text(in_full=False)}\nThe full results are in {options.out / 'results.md'}.")
    is_unchecked = any(job.startswith("check") for job in results.not_run)
    sys.exit(int(is_unchecked or bool(results.failures())))


if __name__ == "__main__":
    main()

"""Runs a command's jobs in subprocesses, since a GPU compiler may abort the one that calls it.

A worker prints `@job TITLE` before each job, and `@outcome VERDICT` and any `@note TEXT` after it.
A title starts with `*` if the job must pass. Any other may fail, but not with a `Fault`.
"""

import argparse
import concurrent.futures
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

Job = tuple[str, Callable[[], str]]  # A title, and a function that returns a note or raises.


class Result(NamedTuple):
    title: str
    verdict: str
    note: str

    @property
    def status(self) -> str:
        if self.verdict == "ok":
            return "ok"
        return "FAIL" if self.title.startswith("*") or self.verdict.startswith("Fault") else "unfit"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--processes", type=int, default=os.cpu_count(), help="how many at once")
    parser.add_argument("--worker", nargs="+", help=argparse.SUPPRESS)
    parser.add_argument("--skip", type=int, default=0, help=argparse.SUPPRESS)


def work(jobs: Iterable[Job], skip: int) -> None:
    """In a worker. The markers go to stderr, between the compiler's own logs."""
    for number, (title, job) in enumerate(jobs):
        if number < skip:
            continue
        print(f"\n@job {title}", file=sys.stderr, flush=True)
        try:
            outcome = f"ok\n@note {job()}"
        except Exception as error:
            outcome = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
        print(f"\n@outcome {outcome}", file=sys.stderr, flush=True)


def read_job(log: str) -> Result:
    """The part of a worker's log that follows one `@job`."""
    outcome, note = (
        re.search(rf"^@{mark} (.*)", log, re.MULTILINE) for mark in ("outcome", "note")
    )
    verdict = outcome[1] if outcome else "the compiler crashed"
    return Result(log.partition("\n")[0], verdict, note[1] if note else "")


def parse_log(log: str, read: Callable[[str], Result] = read_job) -> list[Result]:
    return [read(part) for part in log.split("\n@job ")[1:]]


def _supervise(
    command: list[str], group: Sequence[str], read: Callable[[str], Result]
) -> list[Result]:
    """Run a group's jobs, going on past any that crashes its process."""
    results: list[Result] = []
    while True:
        done = subprocess.run(
            [*command, "--skip", str(len(results)), "--worker", *group],
            env=os.environ | {"JAX_PLATFORMS": "cpu"},
            capture_output=True,
            text=True,
            errors="replace",
        )
        results += (new := parse_log(done.stderr, read))
        if done.returncode == 0:
            return results
        if not new:
            return [*results, Result(f"*{' '.join(group)}", done.stderr[-2000:], "")]


def run_groups(
    module: str,
    groups: Sequence[Sequence[str]],
    processes: int,
    read: Callable[[str], Result] = read_job,
) -> Iterator[Result]:
    """Run `module` with this process's arguments, once for each group."""
    command = [sys.executable, "-m", module, *sys.argv[1:]]
    with concurrent.futures.ThreadPoolExecutor(processes) as pool:
        for results in pool.map(lambda group: _supervise(command, group, read), groups):
            yield from results


def report(results: Iterable[Result]) -> int:
    """Print a line for each result, and return the exit status."""
    statuses = []
    for result in results:
        details = "; ".join(filter(None, [result.note, result.verdict * (result.verdict != "ok")]))
        print(f"{result.status:6}{result.title.lstrip('*')}: {details}", flush=True)
        statuses.append(result.status)
    print(f"{len(statuses)} jobs, {statuses.count('FAIL')} failures")
    return int("FAIL" in statuses or not statuses)

"""MKL's inspector as a peer. It runs in a process of its own, since torch holds another MKL."""

import atexit
import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import Contender

_FOLDER = Path(os.environ.get("MKLROOT", sys.prefix)) / "lib"
LIBRARY = min(_FOLDER.glob("libmkl_rt.so*"), default=None)


class _Worker:
    def __init__(self) -> None:
        # Idle threads would spin for 200 ms. Timed calls follow each other within microseconds.
        self._process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.mkl_worker", str(LIBRARY)],
            cwd=Path(__file__).parent.parent,
            env={"KMP_BLOCKTIME": "5"} | dict(os.environ),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._inspected: Any = None
        atexit.register(self._process.communicate)

    def _request(self, method: str, *args: Any) -> Any:
        process: Any = self._process
        try:
            pickle.dump((method, args), process.stdin, protocol=5)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (BrokenPipeError, EOFError):
            raise SystemExit(
                f"MKL's process ended with status {process.wait()}. Pass --skip mkl to do without."
            ) from None

    def ask(self, problem: Any, method: str, *args: Any) -> Any:
        if problem is not self._inspected:
            self._request("inspect", *problem)
            self._inspected = problem
        return self._request(method, *args)


_worker = functools.cache(_Worker)


def product(matrix: Any, x: np.ndarray, also_kept: bool) -> Iterator[Contender]:
    """Like every other contender, "mkl" allocates its result. "mkl kept" overwrites the last."""
    problem = matrix.shape, (matrix.indptr, matrix.indices, matrix.data), x

    def contender(name: str, keep_result: bool) -> Contender:
        return Contender(
            name,
            lambda: _worker().ask(problem, "product", keep_result),
            sample=lambda seconds: _worker().ask(problem, "sample", keep_result, seconds),
        )

    if LIBRARY:
        yield contender("mkl", False)
    if LIBRARY and also_kept:
        yield contender("mkl kept", True)

"""What a frozen pattern costs once: `freeze`, and the index work of the first trace."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jsparse
from benchmarks import clock

_turns = itertools.count()


def _unseen_copy(matrix: Any) -> Any:
    """One entry is moved by a column, since equal frozen patterns share their index work."""
    limits = np.append(matrix.indices[1:], 0)
    limits[matrix.indptr[1:] - 1] = matrix.shape[1]
    copy, movable = matrix.copy(), np.flatnonzero(matrix.indices + 1 < limits)
    if len(movable):
        copy.indices[movable[next(_turns) % len(movable)]] += 1
    return jax.block_until_ready(jsparse.from_scipy(copy))


def sample(work: Callable[..., Any], matrix: Any, *dense: Any) -> list[float]:
    """A second trace does no index work, so its time is that of tracing, and is taken off."""

    def trace(a: Any) -> float:
        _jaxpr = jax.make_jaxpr(lambda *args: work(*args))(a, *dense)
        jax.block_until_ready(jax.live_arrays())
        return time.perf_counter()

    a = _unseen_copy(matrix)
    clock.wait_until_idle()
    start, frozen = time.perf_counter(), a.freeze()
    freezing = time.perf_counter() - start
    first, second = trace(frozen), trace(frozen)
    return [max(freezing, (first - start) - (second - first))]

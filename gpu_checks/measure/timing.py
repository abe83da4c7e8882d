"""How calls are timed, and how a peer is held to doing the same work."""

import statistics
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jsparse.tuning import _search


def seconds_of(run: Callable[[], Any], budget: float) -> float:
    # The first round only warms up: the GPU may have been idle, at a low clock.
    jax.block_until_ready(run())
    _search.sample_times(run, budget / 2)
    return statistics.median(_search.sample_times(run, budget))


def require_close(actual: Any, expected: Any, tolerance: float) -> None:
    """Compare by norm, which lets another library round in its own way."""
    actual, expected = (np.asarray(x, np.float64).ravel() for x in (actual, expected))
    error, size = np.linalg.norm(actual - expected), np.linalg.norm(expected)
    if not error <= tolerance * size:
        raise ValueError(f"it differs from XLA's result by {error:.3g}, in a norm of {size:.3g}")

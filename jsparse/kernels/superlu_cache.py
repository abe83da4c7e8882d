"""Finds factors by the content of their matrix, so that they can be neither stale nor missed.

A compiled program cannot hold a host object, and nothing says when its backward pass has run for
the last time. Each solve therefore brings its matrix, and factors it again if the cache has let go.
"""

import collections
import os
import threading
import weakref
from typing import Any

import numpy as np
import scipy.sparse

from jsparse.kernels.superlu import Factors

_ALWAYS_KEPT = 2  # However large, or the backward pass of a large problem would factor again.
_SAMPLES = 256


class Matrix:
    """The buffers of a square CSR matrix without padding, which compare bit for bit."""

    def __init__(self, values: np.ndarray, cols: np.ndarray, offsets: np.ndarray) -> None:
        self.buffers = values, cols, offsets
        sample = values[:: len(values) // _SAMPLES + 1]
        self._hash = hash((values.dtype, len(values), len(offsets), sample.tobytes()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        return self._hash == other._hash and all(
            np.array_equal(ours.view(np.int32), theirs.view(np.int32))
            for ours, theirs in zip(self.buffers, other.buffers, strict=True)
        )

    def copy(self) -> "Matrix":
        return Matrix(*(buffer.copy() for buffer in self.buffers))

    def to_scipy(self) -> Any:
        """It raises on corrupt indices, which SuperLU would follow."""
        n = len(self.buffers[2]) - 1
        matrix = scipy.sparse.csr_array(self.buffers, (n, n))
        matrix.check_format()
        return matrix


_lock = threading.Lock()
_alive: weakref.WeakValueDictionary[Matrix, Factors] = weakref.WeakValueDictionary()
_recent: collections.OrderedDict[Factors, None] = collections.OrderedDict()
_recent_bytes = 0


def _most_bytes() -> int:
    megabytes = os.environ.get("JSPARSE_FACTOR_CACHE_MB") or "256"
    if not megabytes.isdecimal():
        raise ValueError(f"JSPARSE_FACTOR_CACHE_MB must be a whole number, got {megabytes!r}")
    return int(megabytes) << 20


def _keep(factors: Factors) -> None:
    global _recent_bytes
    if factors not in _recent:
        _recent[factors] = None
        _recent_bytes += factors.nbytes
    _recent.move_to_end(factors)
    while len(_recent) > _ALWAYS_KEPT and _recent_bytes > _most_bytes():
        _recent_bytes -= _recent.popitem(last=False)[0].nbytes


def factors_of(matrix: Matrix) -> Factors:
    """The factors, which are found again while they are recent or the caller holds them."""
    with _lock:
        factors = _alive.get(matrix)
    if factors is None:
        matrix = matrix.copy()  # Its buffers are XLA's.
        made = Factors(matrix.to_scipy())
        with _lock:
            factors = _alive.setdefault(matrix, made)
    with _lock:
        _keep(factors)
    return factors


def clear() -> None:
    global _recent_bytes
    with _lock:
        _recent.clear()
        _recent_bytes = 0

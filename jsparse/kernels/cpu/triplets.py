"""Sorts and sums a matrix's triplets in NumPy's memory, without XLA, so that nothing compiles."""

import ctypes
import os
from typing import Any

import numpy as np

from jsparse._core import native_library

_FEWEST = 1 << 15  # Below this, starting threads takes longer than NumPy does.


class _Job(ctypes.Structure):
    """`Triplets` in src/triplets.cc."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("rows", "cols", "values")),
        *((name, ctypes.c_int64) for name in ("size", "n_rows", "n_cols")),
        *((name, ctypes.c_int64) for name in ("index_bytes", "value_bytes", "threads")),
        *((name, ctypes.c_void_p) for name in ("entries", "starts", "offsets")),
    )


class MergedTriplets:
    """Triplets that are sorted and summed, and wait for buffers of the right size."""

    def __init__(self, job: _Job, scratch: list[np.ndarray]) -> None:
        self._job, self._scratch, self.count = job, scratch, int(scratch[-1][-1])

    def write(self, rows: np.ndarray, cols: np.ndarray, values: np.ndarray) -> None:
        """Fill the first `count` items of each."""
        pointers = (ctypes.c_void_p(buffer.ctypes.data) for buffer in (rows, cols, values))
        native_library.loaded().jsparse_write_triplets(ctypes.byref(self._job), *pointers)


def merge(coordinates: Any, values: np.ndarray, extents: tuple[int, ...]) -> MergedTriplets | None:
    """None for input that this does not suit, and for faulty input, whose cause it cannot name."""
    size = len(coordinates[0])
    if not (
        len(extents) == 2
        and max(_FEWEST, extents[0] // 4) <= size <= len(values)
        and coordinates[0].dtype == coordinates[1].dtype in (np.int32, np.int64)
        and values.dtype in (np.float32, np.float64)
        and values.ndim == 1
        and native_library.is_available()
    ):
        return None
    given = [np.require(x[:size], requirements=("C", "A")) for x in (*coordinates, values)]
    offsets = (np.empty(extents[0] + 1, np.int32) for _ in range(2))
    scratch = [np.empty((size, 2), values.dtype), *offsets]
    sizes = size, *extents, given[0].itemsize, values.itemsize, min(os.cpu_count() or 1, 8)
    job = _Job(*(x.ctypes.data for x in given), *sizes, *(x.ctypes.data for x in scratch))
    run = native_library.loaded().jsparse_merge_triplets
    run.restype = ctypes.c_bool
    return MergedTriplets(job, scratch) if run(ctypes.byref(job)) else None

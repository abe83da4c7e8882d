"""Bindings of the inspector, and of the product that follows its schedules. See src/schedule.h."""

import ctypes
from typing import Any

import numpy as np
from jax import Array, ShapeDtypeStruct

from jsparse._core import native_library
from jsparse._core.host import with_padding
from jsparse.kernels.cpu.calls import call, status_or_valid
from jsparse.kernels.cpu.configs import NativeProductConfig

DTYPES = (np.dtype(np.float32), np.dtype(np.float64))
_Allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)


def inspect(offsets: Any, cols: Any, n_cols: int, *, transposed: bool) -> np.ndarray | None:
    """The schedule of a pattern or of its transpose.

    It is None if the pattern is empty or corrupt, or if one row is a large share of it.
    """
    written = []

    def allocate(words: int) -> int:
        written.append(with_padding(0, (words,), np.int32))
        return written[0].ctypes.data

    buffers = [np.require(x, np.int32, ("C", "A")) for x in (offsets, cols)]
    sizes = map(ctypes.c_int64, (len(offsets) - 1, n_cols, len(cols), transposed))
    run = native_library.loaded().jsparse_inspect
    run.restype = ctypes.c_bool
    return written[0] if run(*(x.ctypes for x in buffers), *sizes, _Allocate(allocate)) else None


def scheduled_spmm(
    schedule: Array,
    status: Array | None,
    values: Array,
    dense: Array,
    n_rows: int,
    config: NativeProductConfig,
) -> Array:
    operands = [schedule, values, dense, status_or_valid(status)]
    result = ShapeDtypeStruct((n_rows, *dense.shape[1:]), dense.dtype)
    attributes = config.grain, config.prefetch, config.columns
    return call("scheduled_spmm", operands, [result], attributes)[0]

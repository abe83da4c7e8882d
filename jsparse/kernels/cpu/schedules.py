"""Bindings of the inspector, and of the product that follows its schedules. See src/schedule.h."""

import ctypes

import numpy as np
from jax import Array, ShapeDtypeStruct

from jsparse._core import native_library
from jsparse._core.host import with_padding
from jsparse.kernels.cpu.calls import call, status_or_valid
from jsparse.kernels.cpu.configs import NativeProductConfig

DTYPES = (np.dtype(np.float32), np.dtype(np.float64))


def inspect(
    offsets: np.ndarray, cols: np.ndarray, n_cols: int, *, transposed: bool
) -> np.ndarray | None:
    """The schedule of a pattern or of its transpose.

    It is None if the pattern is empty or corrupt, or if one row is a large share of it.
    """
    library, n_rows = native_library.loaded(), len(offsets) - 1
    library.jsparse_schedule_room.restype = library.jsparse_inspect.restype = ctypes.c_int64
    count = np.clip(offsets[-1], 0, len(cols))
    room = library.jsparse_schedule_room(*map(ctypes.c_int64, (n_rows, n_cols, count, transposed)))
    words = with_padding(room, (room,), np.int32)
    buffers = [np.require(x, np.int32, ("C", "A")).ctypes for x in (offsets, cols)]
    sizes = map(ctypes.c_int64, (n_rows, n_cols, len(cols), transposed))
    size = library.jsparse_inspect(*buffers, *sizes, words.ctypes, ctypes.c_int64(room))
    return words[:size] if size else None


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

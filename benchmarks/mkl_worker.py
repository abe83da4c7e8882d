"""oneMKL's inspector and executor, as a program that answers pickled requests on its stdin."""

import ctypes
import pickle
import sys
from ctypes import byref, c_float, c_void_p
from typing import Any

import numpy as np

from benchmarks import clock

# From mkl_spblas.h.
ZERO_BASED, NOT_TRANSPOSED, ROW_MAJOR = 0, 10, 101
EXPECTED_CALLS = 100_000  # So many that the inspector spares no effort.


class _MatrixDescription(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("type", "mode", "diag"))


GENERAL = _MatrixDescription(20, 42, 50)


def _aligned(shape: tuple[int, ...], size: int) -> tuple[np.ndarray, c_void_p]:
    """A float32 array of `size` bytes, aligned as JAX's and torch's are, and its address."""
    raw = np.empty(size + 64, np.uint8)
    start = ctypes.addressof(ctypes.c_char.from_buffer(raw))
    return np.ndarray(shape, np.float32, raw, -start % 64), c_void_p(start + -start % 64)


class Executor:
    """Holds one inspected product at a time."""

    def __init__(self, library: str) -> None:
        self._library, self._handle = ctypes.CDLL(library), c_void_p()

    def _call(self, name: str, *args: Any) -> None:
        if status := getattr(self._library, name)(*args):
            raise RuntimeError(f"{name} returned status {status}")

    def inspect(self, shape: tuple[int, int], buffers: Any, x: np.ndarray) -> None:
        if self._handle:
            self._call("mkl_sparse_destroy", self._handle)
        dense, source = _aligned(x.shape, x.nbytes)
        dense[...] = x
        self._alive = buffers, dense  # MKL copies neither.
        starts, cols, values = (c_void_p(buffer.ctypes.data) for buffer in buffers)
        ends, handle = c_void_p(buffers[0][1:].ctypes.data), self._handle
        csr = *shape, starts, ends, cols, values
        self._call("mkl_sparse_s_create_csr", byref(handle), ZERO_BASED, *csr)
        layout = (ROW_MAJOR, x.shape[1]) if x.ndim == 2 else ()
        hint = "mkl_sparse_set_mm_hint" if layout else "mkl_sparse_set_mv_hint"
        self._call(hint, handle, NOT_TRANSPOSED, GENERAL, *layout, EXPECTED_CALLS)
        self._call("mkl_sparse_optimize", handle)

        matrix, zero, width = (NOT_TRANSPOSED, c_float(1), handle, GENERAL), c_float(0), x[0].size
        result = (shape[0], *x.shape[1:]), 4 * shape[0] * width
        kept = _aligned(*result)

        def product(keep_result: bool) -> np.ndarray:
            out, target = kept if keep_result else _aligned(*result)
            if layout:
                dense_sides = ROW_MAJOR, source, width, width, zero, target, width
                self._call("mkl_sparse_s_mm", *matrix, *dense_sides)
            else:
                self._call("mkl_sparse_s_mv", *matrix, source, zero, target)
            return out

        self.product = product

    def sample(self, keep_result: bool, seconds: float) -> list[float]:
        times = clock.sample(lambda: self.product(keep_result), seconds)
        clock.wait_until_idle()
        return times


def main() -> None:
    executor = Executor(sys.argv[1])
    while sys.stdin.buffer.peek(1):
        method, args = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(executor, method)(*args), sys.stdout.buffer, protocol=5)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()

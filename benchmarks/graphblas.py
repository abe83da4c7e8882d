"""SuiteSparse:GraphBLAS as a peer, through its C interface."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.timing import Contender

try:
    import suitesparse_graphblas as binding
    from suitesparse_graphblas import utils
except ImportError:
    binding = None
else:
    ffi, lib, NULL = binding.ffi, binding.lib, binding.ffi.NULL
    if not binding.is_initialized():
        binding.initialize(blocking=True, memory_manager="numpy")


def _call(name: str, *args: Any) -> None:
    if status := getattr(lib, name)(*args):
        raise RuntimeError(f"{name} returned status {status}")


def _kind(shape: tuple[int, ...]) -> str:
    return "Matrix" if len(shape) == 2 else "Vector"


def _handle(kind: str) -> Any:
    return ffi.gc(ffi.new(f"GrB_{kind}*"), getattr(lib, f"GrB_{kind}_free"))


def _empty(shape: tuple[int, ...]) -> Any:
    handle = _handle(_kind(shape))
    _call(f"GrB_{_kind(shape)}_new", handle, lib.GrB_FP32, *shape)
    return handle


def _sparse(matrix: Any) -> Any:
    handle = _handle("Matrix")
    buffers = [
        ffi.from_buffer("uint64_t[]", matrix.indptr.astype(np.uint64)),
        ffi.from_buffer("uint64_t[]", matrix.indices.astype(np.uint64)),
        ffi.from_buffer("float[]", matrix.data),
    ]
    csr = *matrix.shape, *buffers, *map(len, buffers), lib.GrB_CSR_FORMAT
    _call("GrB_Matrix_import_FP32", handle, lib.GrB_FP32, *csr)
    return handle


def _dense(x: np.ndarray) -> Any:
    handle, (memory, owner) = _empty(x.shape), (ffi.new("void**"), x.copy())
    memory[0] = ffi.from_buffer(owner)
    pack = "GxB_Matrix_pack_FullR" if x.ndim == 2 else "GxB_Vector_pack_Full"
    _call(pack, handle[0], memory, x.nbytes, False, NULL)
    utils.unclaim_buffer(owner)  # GraphBLAS frees it now.
    return handle


def _values(handle: Any, shape: tuple[int, ...]) -> np.ndarray:
    out = np.empty(shape, np.float32)
    into = *[NULL] * len(shape), ffi.from_buffer("float[]", out), ffi.new("uint64_t*", out.size)
    _call(f"GrB_{_kind(shape)}_extractTuples_FP32", *into, handle[0])
    return out


def product(matrix: Any, x: np.ndarray) -> Iterator[Contender]:
    if not binding:
        return
    a, dense, shape = _sparse(matrix), _dense(x), (matrix.shape[0], *x.shape[1:])
    fill, multiply = f"GrB_{_kind(shape)}_assign_FP32", "GrB_mxm" if x.ndim == 2 else "GrB_mxv"
    everywhere = [part for size in shape for part in (lib.GrB_ALL, size)]
    add, semiring = lib.GrB_PLUS_FP32, lib.GrB_PLUS_TIMES_SEMIRING_FP32

    def run() -> Any:
        # Its fastest kernels are those that add into a full result.
        out = _empty(shape)
        _call(fill, out[0], NULL, NULL, 0, *everywhere, NULL)
        _call(multiply, out[0], NULL, add, semiring, a[0], dense[0], NULL)
        return out

    yield Contender("graphblas", run, lambda out: _values(out, shape))

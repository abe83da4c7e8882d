"""SuiteSparse:GraphBLAS as a peer, through its C interface."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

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


def _to_scipy(handle: Any, shape: tuple[int, int]) -> Any:
    _call("GrB_Matrix_nvals", count := ffi.new("uint64_t*"), handle[0])
    (rows, cols), values = np.empty((2, count[0]), np.uint64), np.empty(count[0], np.float32)
    indices = (ffi.from_buffer("uint64_t[]", axis) for axis in (rows, cols))
    into = *indices, ffi.from_buffer("float[]", values), count
    _call("GrB_Matrix_extractTuples_FP32", *into, handle[0])
    return scipy.sparse.coo_array((values, (rows.view(np.int64), cols.view(np.int64))), shape)


def _sparse_result(
    shape: tuple[int, int],
    compute: Callable[[Any], None],
    read: Callable[[Any], Any] = lambda result: result,
) -> Contender:
    def run() -> Any:
        out = _empty(shape)
        compute(out[0])
        return out

    return Contender("graphblas", run, lambda out: read(_to_scipy(out, shape)))


def sampled_product(mask: Any, left: np.ndarray, right: np.ndarray) -> Iterator[Contender]:
    """The values of `left @ right.T` at the entries of `mask`."""
    if not binding:
        return
    pattern, x, y = _sparse(mask), _dense(left), _dense(right)
    semiring, how = lib.GrB_PLUS_TIMES_SEMIRING_FP32, lib.GrB_DESC_ST1
    yield _sparse_result(
        mask.shape,
        lambda out: _call("GrB_mxm", out, pattern[0], NULL, semiring, x[0], y[0], how),
        lambda result: result.tocsr().data,
    )


def transpose(matrix: Any) -> Iterator[Contender]:
    if binding:
        a = _sparse(matrix)
        yield _sparse_result(
            matrix.shape[::-1], lambda out: _call("GrB_transpose", out, NULL, NULL, a[0], NULL)
        )


def add(left: Any, right: Any) -> Iterator[Contender]:
    if binding:
        yield _binary("GrB_Matrix_eWiseAdd_BinaryOp", lib.GrB_PLUS_FP32, left, right)


def square(matrix: Any) -> Iterator[Contender]:
    if binding:
        yield _binary("GrB_mxm", lib.GrB_PLUS_TIMES_SEMIRING_FP32, matrix, matrix)


def _binary(function: str, operator: Any, left: Any, right: Any) -> Contender:
    a, b = _sparse(left), _sparse(right)
    return _sparse_result(
        left.shape, lambda out: _call(function, out, NULL, NULL, operator, a[0], b[0], NULL)
    )

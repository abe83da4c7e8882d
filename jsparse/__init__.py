"""Sparse arrays for JAX: COO and CSR ops that compose with jit, vmap and grad."""

from jsparse import nn
from jsparse._arrays import CooArray, CsrArray, SparseArray
from jsparse._backend import backend
from jsparse._check import check
from jsparse._errors import BackendError, CapacityError, NativeKernelsWarning
from jsparse._grad import grad, value_and_grad
from jsparse._interop.scipy import from_scipy, to_scipy
from jsparse._ops import dispatch as _dispatch
from jsparse._ops.construct import sparse_coo_tensor, sparse_csr_tensor
from jsparse._ops.convert import mask_as, to_dense, to_sparse_coo, to_sparse_csr
from jsparse._ops.elementwise import (
    abs,
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    cast,
    coalesce,
    deg2rad,
    divide_scalar,
    expm1,
    full_like,
    isnan,
    log1p,
    neg,
    pow,
    rad2deg,
    scale,
    sin,
    sinh,
    sqrt,
    square,
    tan,
    tanh,
    values,
)
from jsparse._ops.products import addmm, masked_matmul, matmul, mv
from jsparse._ops.shape import transpose

__version__ = "0.1.0"

__all__ = [
    "BackendError",
    "CapacityError",
    "CooArray",
    "CsrArray",
    "NativeKernelsWarning",
    "SparseArray",
    "abs",
    "acos",
    "acosh",
    "addmm",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "backend",
    "cast",
    "check",
    "coalesce",
    "deg2rad",
    "divide_scalar",
    "expm1",
    "from_scipy",
    "full_like",
    "grad",
    "isnan",
    "log1p",
    "mask_as",
    "masked_matmul",
    "matmul",
    "mv",
    "neg",
    "nn",
    "pow",
    "rad2deg",
    "scale",
    "sin",
    "sinh",
    "sparse_coo_tensor",
    "sparse_csr_tensor",
    "sqrt",
    "square",
    "tan",
    "tanh",
    "to_dense",
    "to_scipy",
    "to_sparse_coo",
    "to_sparse_csr",
    "transpose",
    "value_and_grad",
    "values",
]

_dispatch.require_all_implemented()

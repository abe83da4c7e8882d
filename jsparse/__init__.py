"""Sparse arrays for JAX: COO and CSR ops that compose with jit, vmap and grad."""

import importlib

from jsparse import _pickling, distributed, io, masks, nn, pallas, tuning
from jsparse._arrays import CooArray, CsrArray, SparseArray
from jsparse._arrays import dispatch as _dispatch
from jsparse._arrays.capacities import measure_capacities
from jsparse._arrays.check import check
from jsparse._arrays.grad import grad, value_and_grad
from jsparse._core.errors import BackendError, CapacityError, NativeKernelsWarning
from jsparse._core.settings import backend
from jsparse._interop import export as _export
from jsparse._interop.bcoo import from_bcoo, to_bcoo, to_bcsr
from jsparse._interop.edges import from_edges
from jsparse._interop.scipy import from_scipy, to_scipy
from jsparse._interop.spy import spy
from jsparse._interop.torch import from_torch, to_torch
from jsparse._ops.binary import add, divide, multiply, subtract
from jsparse._ops.construct import sparse_coo_tensor, sparse_csr_tensor
from jsparse._ops.construct_conversion import mask_as, to_dense, to_sparse_coo, to_sparse_csr
from jsparse._ops.construct_voxels import voxelize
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
from jsparse._ops.indexing import slice
from jsparse._ops.linalg import pca_lowrank
from jsparse._ops.matmul import addmm, masked_matmul, matmul, mv
from jsparse._ops.matmul_sparse import matmul_plan
from jsparse._ops.reduction import sum
from jsparse._ops.shape import is_same_shape, reshape, transpose
from jsparse._patterns.product import MatmulPlan
from jsparse._version import __version__ as __version__

# Python binds a submodule's name only on its first import, so after this the function keeps it.
importlib.import_module("jsparse.tune")
tune = tuning.tune

__all__ = [
    "BackendError",
    "CapacityError",
    "CooArray",
    "CsrArray",
    "MatmulPlan",
    "NativeKernelsWarning",
    "SparseArray",
    "abs",
    "acos",
    "acosh",
    "add",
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
    "distributed",
    "divide",
    "divide_scalar",
    "expm1",
    "from_bcoo",
    "from_edges",
    "from_scipy",
    "from_torch",
    "full_like",
    "grad",
    "io",
    "is_same_shape",
    "isnan",
    "log1p",
    "mask_as",
    "masked_matmul",
    "masks",
    "matmul",
    "matmul_plan",
    "measure_capacities",
    "multiply",
    "mv",
    "neg",
    "nn",
    "pallas",
    "pca_lowrank",
    "pow",
    "rad2deg",
    "reshape",
    "scale",
    "sin",
    "sinh",
    "slice",
    "sparse_coo_tensor",
    "sparse_csr_tensor",
    "spy",
    "sqrt",
    "square",
    "subtract",
    "sum",
    "tan",
    "tanh",
    "to_bcoo",
    "to_bcsr",
    "to_dense",
    "to_scipy",
    "to_sparse_coo",
    "to_sparse_csr",
    "to_torch",
    "transpose",
    "tune",
    "tuning",
    "value_and_grad",
    "values",
    "voxelize",
]

from jsparse import _exports_build  # noqa: E402
from jsparse._exports_build import *  # noqa: E402, F403
from jsparse import _exports_linalg  # noqa: E402
from jsparse._exports_linalg import *  # noqa: E402, F403
from jsparse import _exports_reduce  # noqa: E402
from jsparse._exports_reduce import *  # noqa: E402, F403
from jsparse import _exports_values  # noqa: E402
from jsparse._exports_values import *  # noqa: E402, F403

__all__ += _exports_build.__all__ + _exports_linalg.__all__
__all__ += _exports_reduce.__all__ + _exports_values.__all__

_dispatch.require_all_implemented()
_export.register_serialization()
_pickling.keep_old_modules_importable()

"""Sparse arrays for JAX: COO and CSR ops that compose with jit, vmap and grad."""

import importlib
import typing

from jsparse import _pickling, distributed, graph, io, linalg, masks, nn, pallas, tuning
from jsparse._arrays import CooArray, CsrArray, SparseArray
from jsparse._arrays import advice as _advice
from jsparse._arrays import dispatch as _dispatch
from jsparse._arrays.capacities import measure_capacities
from jsparse._arrays.check import check
from jsparse._arrays.checkpoint import checkpoint
from jsparse._arrays.grad import grad, value_and_grad
from jsparse._core.errors import BackendError, CapacityError, NativeKernelsWarning
from jsparse._core.settings import backend
from jsparse._interop import export as _export
from jsparse._interop.bcoo import from_bcoo, to_bcoo, to_bcsr
from jsparse._interop.scipy import from_scipy, to_scipy
from jsparse._interop.spy import spy
from jsparse._interop.torch import from_torch, to_torch
from jsparse._ops import indexing_keys as _indexing_keys  # noqa: F401  Arrays index with it.
from jsparse._ops.binary import add, divide, multiply, subtract
from jsparse._ops.binary_extrema import maximum, minimum
from jsparse._ops.construct import sparse_coo_tensor, sparse_csr_tensor
from jsparse._ops.construct_conversion import mask_as, to_dense, to_sparse_coo, to_sparse_csr
from jsparse._ops.construct_edges import from_edges
from jsparse._ops.construct_standard import diags, eye, random, zeros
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
from jsparse._ops.elementwise_comparison import (
    equal,
    greater,
    greater_equal,
    less,
    less_equal,
    not_equal,
)
from jsparse._ops.elementwise_complex import conj, imag, real
from jsparse._ops.elementwise_map import map_values
from jsparse._ops.elementwise_math import exp, log
from jsparse._ops.indexing import slice
from jsparse._ops.indexing_find import diagonal, trace
from jsparse._ops.indexing_rewiring import rewire
from jsparse._ops.indexing_select import eliminate_zeros, select, top_k, tril, triu
from jsparse._ops.indexing_take import take
from jsparse._ops.linalg import pca_lowrank
from jsparse._ops.matmul import addmm, masked_matmul, matmul, mv
from jsparse._ops.matmul_sparse import matmul_plan
from jsparse._ops.reduction import mean, sum
from jsparse._ops.reduction_extrema import argmax, argmin, max, min
from jsparse._ops.shape import is_same_shape, reshape, transpose
from jsparse._ops.shape_join import block_array, block_diag, concatenate, stack
from jsparse._ops.shape_kron import kron
from jsparse._patterns.product import MatmulPlan
from jsparse._version import __version__ as __version__

# Python binds a submodule's name only on its first import, so after this the function keeps it.
importlib.import_module("jsparse.tune")
tune = tuning.tune

if not typing.TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> typing.NoReturn:
        _advice.missing_function(__name__, name)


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
    "argmax",
    "argmin",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "backend",
    "block_array",
    "block_diag",
    "cast",
    "check",
    "checkpoint",
    "coalesce",
    "concatenate",
    "conj",
    "deg2rad",
    "diagonal",
    "diags",
    "distributed",
    "divide",
    "divide_scalar",
    "eliminate_zeros",
    "equal",
    "exp",
    "expm1",
    "eye",
    "from_bcoo",
    "from_edges",
    "from_scipy",
    "from_torch",
    "full_like",
    "grad",
    "graph",
    "greater",
    "greater_equal",
    "imag",
    "io",
    "is_same_shape",
    "isnan",
    "kron",
    "less",
    "less_equal",
    "linalg",
    "log",
    "log1p",
    "map_values",
    "mask_as",
    "masked_matmul",
    "masks",
    "matmul",
    "matmul_plan",
    "max",
    "maximum",
    "mean",
    "measure_capacities",
    "min",
    "minimum",
    "multiply",
    "mv",
    "neg",
    "nn",
    "not_equal",
    "pallas",
    "pca_lowrank",
    "pow",
    "rad2deg",
    "random",
    "real",
    "reshape",
    "rewire",
    "scale",
    "select",
    "sin",
    "sinh",
    "slice",
    "sparse_coo_tensor",
    "sparse_csr_tensor",
    "spy",
    "sqrt",
    "square",
    "stack",
    "subtract",
    "sum",
    "take",
    "tan",
    "tanh",
    "to_bcoo",
    "to_bcsr",
    "to_dense",
    "to_scipy",
    "to_sparse_coo",
    "to_sparse_csr",
    "to_torch",
    "top_k",
    "trace",
    "transpose",
    "tril",
    "triu",
    "tune",
    "tuning",
    "value_and_grad",
    "values",
    "voxelize",
    "zeros",
]

_dispatch.require_all_implemented()
_export.register_serialization()
_export.register_sized(graph.Graph, graph.Batch, graph.Sample, graph.Subgraph, graph.Neighbours)
_pickling.keep_old_modules_importable()

"""Conversions between dense, COO and CSR."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._arrays import CooArray, CsrArray, SparseArray, assemble
from jsparse._arrays.dispatch import layout_of, public_op
from jsparse._core.host import counts_as_nonzero, is_known
from jsparse._core.inputs import as_capacity, as_dense, as_int
from jsparse._core.limits import require_index, require_indexable
from jsparse._core.status import NO_ERROR
from jsparse._ops.construct_values import as_values, with_host_values
from jsparse._ops.elementwise import Sparse, shown_as
from jsparse._patterns import convert, host
from jsparse._patterns.base import Pattern
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.guards import raise_if_invalid
from jsparse._patterns.host_build import Merged
from jsparse._patterns.index_op import index_op
from jsparse.primitives import construct as primitives


@public_op
def to_dense(x: Any) -> Array:
    """Convert to a dense array, which has 0 wherever nothing is stored.

    Example:
      >>> x = jsparse.sparse_coo_tensor([[0, 2]], [1.0, 2.0])
      >>> jsparse.to_dense(x).tolist()
      [1.0, 0.0, 2.0]
    """
    if not isinstance(x, SparseArray):
        return as_dense("to_dense", "x", x)
    pattern = x.pattern
    raise_if_invalid("to_dense", pattern, x.dtype)
    return primitives.to_dense(
        pattern.padding_status, pattern.coordinates(), x.data, extents=pattern.shape
    )


@public_op
def mask_as(x: Any, mask: Sparse) -> Sparse:
    """Return the values of the dense array `x` at the positions that `mask` stores.

    The result is a sparse array on the pattern of `mask`, whose own values are not read.

    Example:
      >>> mask = jsparse.to_sparse_coo([1.0, 0.0, 1.0])
      >>> jsparse.mask_as(jnp.array([7.0, 8.0, 9.0]), mask).to_dense().tolist()
      [7.0, 0.0, 9.0]
    """
    dense = as_dense("mask_as", "x", x)
    if dense.shape != mask.shape:
        raise ValueError(f"mask_as: x has shape {dense.shape}, but mask has shape {mask.shape}")
    pattern = mask.pattern
    return mask._with_data(primitives.mask_as(pattern.padding_status, pattern.coordinates(), dense))


@index_op()
def _holds_nonzero(dense: Array, *, sparse_dim: int) -> Array:
    return jnp.any(dense != 0, axis=tuple(range(sparse_dim, dense.ndim)))


def _from_dense(op: str, dense: Any, sparse_dim: int, capacity: Any) -> Any:
    room = as_capacity(op, capacity)
    if isinstance(dense, np.ndarray):
        sites = np.nonzero(counts_as_nonzero(dense).any(tuple(range(sparse_dim, dense.ndim))))
        coordinates = tuple(axis.astype(np.int32) for axis in sites)
        merged = Merged(CooPattern, coordinates, dense.shape[:sparse_dim])
        return with_host_values(op, merged, dense[sites], room)
    keep = _holds_nonzero(
        dense if is_known(dense) else lax.stop_gradient(dense), sparse_dim=sparse_dim
    )
    pattern = convert.of_flags(keep, op=op, capacity=room)
    return assemble(
        pattern, primitives.mask_as.as_op[op](pattern.status, pattern.coordinates(), dense)
    )


def with_sparse_dim(op: str, x: SparseArray, sparse_dim: int) -> Any:
    """`x` with dense axes made sparse until it has `sparse_dim`. Their zeros stay stored."""
    if sparse_dim == x.sparse_dim():
        return x
    block = x.shape[x.sparse_dim() : sparse_dim]
    data = x.data.reshape(x.capacity * math.prod(block), *x.shape[sparse_dim:])
    return x._on(convert.with_full_axes(op, x.pattern, block), data)


def resized(x: Sparse, capacity: int | None) -> Sparse:
    """An op's result with the `capacity=` that it was given. None leaves it as it is."""
    return x if capacity is None else x.with_capacity(capacity)


def _relaid(op: str, x: SparseArray, kind: type[Pattern], capacity: int | None) -> Any:
    pattern = x.pattern
    if type(pattern) is not kind:
        require_index(op, "the number of rows", math.prod(pattern.shape[:-1]))
        if pattern.suits_numpy and pattern.host_status[1] == NO_ERROR:
            pattern = host.in_layout(pattern, kind=kind)
        else:
            pattern = (
                convert.to_csr(op, pattern) if kind.layout == "csr" else convert.to_coo(pattern)
            )
    return resized(shown_as(op, x._on(pattern, x.data)), capacity)


@public_op
def to_sparse_coo(
    x: Any, sparse_dim: int | None = None, *, capacity: int | None = None
) -> CooArray:
    """Convert a dense or sparse array to COO with `sparse_dim` sparse axes.

    By default all axes of a dense array become sparse, and a sparse array keeps the sparse axes
    that it has. A CSR array keeps all of its axes sparse, whatever `sparse_dim` is.

    From a dense array, a position on the sparse axes is stored if its block holds a non-zero or a
    NaN. If the dense array is traced, the default capacity is the number of all positions on the
    sparse axes.

    Example:
      >>> dense = [[1.0, 0.0, 2.0], [0.0, 0.0, 0.0]]
      >>> jsparse.to_sparse_coo(dense)
      CooArray(float32[2, 3], nnz=2, capacity=2, {(0, 0): 1.0, (0, 2): 2.0})
      >>> jsparse.to_sparse_coo(dense, sparse_dim=1).values().tolist()  # Whole rows.
      [[1.0, 0.0, 2.0]]
    """
    op = "to_sparse_coo"
    if layout_of(x) in ("csr", "batched_csr"):
        return _relaid(op, x, CooPattern, capacity)
    is_sparse = isinstance(x, SparseArray)
    sparse_dim = None if sparse_dim is None else as_int(op, "sparse_dim", sparse_dim)
    if not is_sparse:
        require_indexable(op, "the number of sites", x, sparse_dim)
        x = as_values(op, "x", x)
    least, default = (x.sparse_dim(), x.sparse_dim()) if is_sparse else (1, x.ndim)
    sparse_dim = default if sparse_dim is None else sparse_dim
    if not least <= sparse_dim <= x.ndim:
        raise ValueError(f"{op}: sparse_dim must be from {least} to {x.ndim}, got {sparse_dim}")
    if not is_sparse:
        return _from_dense(op, x, sparse_dim, capacity)
    x = with_sparse_dim(op, x, sparse_dim)
    return _relaid(op, x, CooPattern, capacity)


@public_op
def to_sparse_csr(x: Any, *, capacity: int | None = None) -> CsrArray:
    """Convert a dense or sparse array of rank 2 or 3 to CSR.

    The dense blocks of a hybrid array are stored whole, including their zeros.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> x.crows().tolist(), x.cols().tolist(), x.values().tolist()
      ([0, 2, 3], [0, 2, 1], [1.0, 2.0, 3.0])
    """
    op = "to_sparse_csr"
    if not isinstance(x, SparseArray):
        require_indexable(op, "the number of sites", x)
        x = as_values(op, "x", x)
    if x.ndim not in (2, 3):
        raise ValueError(f"{op}: x must have rank 2 or 3, got shape {x.shape}. COO takes any rank.")
    if isinstance(x, SparseArray):
        x = with_sparse_dim(op, x, x.ndim)
    else:
        x = _from_dense(op, x, x.ndim, capacity)
    return _relaid(op, x, CsrPattern, capacity)

"""Conversions between dense, COO and CSR."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._arrays import CooArray, CsrArray, SparseArray, assemble
from jsparse._check import require_sound
from jsparse._host import counts_as_nonzero, is_known
from jsparse._inputs import as_capacity, as_dense, as_int
from jsparse._limits import require_index, require_indexable
from jsparse._ops.dispatch import public_op
from jsparse._ops.elementwise import Sparse
from jsparse._ops.filling import as_values, with_host_values
from jsparse._patterns import convert, host
from jsparse._patterns.base import Pattern
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.derive import compiled, derived
from jsparse._patterns.host_build import Merged
from jsparse.kernels import UNMARKED
from jsparse.primitives import moves
from jsparse.primitives.base import SparsePrimitive


@public_op
def to_dense(x: Any) -> Array:
    """The dense array, with 0 wherever nothing is stored."""
    if not isinstance(x, SparseArray):
        return as_dense("to_dense", "x", x)
    pattern = x.pattern
    require_sound("to_dense", pattern, x.dtype)
    return moves.to_dense(
        pattern.padding_tally, pattern.coordinates(), x.data, extents=pattern.extents
    )


@public_op
def mask_as(x: Any, mask: Sparse) -> Sparse:
    """The dense array `x`, sampled on the pattern of `mask`, whose values are not read."""
    dense = as_dense("mask_as", "x", x)
    if dense.shape != mask.shape:
        raise ValueError(f"mask_as: x has shape {dense.shape}, but mask has shape {mask.shape}")
    pattern = mask.pattern
    return mask._with_data(moves.mask_as(pattern.padding_tally, pattern.coordinates(), dense))


@derived
@compiled
def _holds_nonzero(dense: Array, *, sparse_dim: int) -> Array:
    return jnp.any(dense != 0, axis=tuple(range(sparse_dim, dense.ndim)))


def _from_dense(primitive: SparsePrimitive, dense: Any, sparse_dim: int, capacity: Any) -> Any:
    op = primitive.spec.name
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
    return assemble(pattern, primitive(pattern.tally, pattern.coordinates(), dense))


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
        require_index(op, "the number of rows", math.prod(pattern.extents[:-1]))
        if pattern.suits_numpy and pattern.host_tally[1] == UNMARKED:
            pattern = host.in_layout(pattern, kind=kind)
        else:
            pattern = convert.to_csr(op, pattern) if kind is CsrPattern else convert.to_coo(pattern)
    return resized(x._on(pattern, x.data), capacity)


@public_op
def to_sparse_coo(
    x: Any, sparse_dim: int | None = None, *, capacity: int | None = None
) -> CooArray:
    """Convert to COO with `sparse_dim` sparse axes: by default all, or as many as `x` has.

    A dense array keeps each site whose block holds a non-zero or a NaN. Under `jit`, its default
    capacity is the number of sites. CSR keeps all axes sparse, whatever `sparse_dim` is.
    """
    op = "to_sparse_coo"
    if isinstance(x, CsrArray):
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
        return _from_dense(moves.to_sparse_coo, x, sparse_dim, capacity)
    x = with_sparse_dim(op, x, sparse_dim)
    return _relaid(op, x, CooPattern, capacity)


@public_op
def to_sparse_csr(x: Any, *, capacity: int | None = None) -> CsrArray:
    """Convert an array of rank 2 or 3 to CSR. A hybrid array's blocks are stored whole."""
    op = "to_sparse_csr"
    if not isinstance(x, SparseArray):
        require_indexable(op, "the number of sites", x)
        x = as_values(op, "x", x)
    if x.ndim not in (2, 3):
        raise ValueError(f"{op}: x must have rank 2 or 3, got shape {x.shape}. COO takes any rank.")
    if isinstance(x, SparseArray):
        x = with_sparse_dim(op, x, x.ndim)
    else:
        x = _from_dense(moves.to_sparse_csr, x, x.ndim, capacity)
    return _relaid(op, x, CsrPattern, capacity)

"""Conversions to and from `jax.experimental.sparse`. They work under `jit`, with gradients."""

from typing import Any

import jax
import jax.numpy as jnp

from jsparse._arrays import CooArray, CsrArray, SparseArray
from jsparse._core.host import is_known
from jsparse._core.settings import standard_modes
from jsparse._interop.checks import require_exportable
from jsparse._ops.construct import sparse_coo_tensor
from jsparse._ops.construct_conversion import to_sparse_csr
from jsparse._patterns import accessors


def _sparse() -> Any:
    from jax.experimental import sparse

    return sparse


def from_bcoo(matrix: Any, *, capacity: int | None = None) -> CooArray | CsrArray:
    """A `BCOO` as COO, or a `BCSR` as CSR where that can hold it. Batch axes become sparse."""
    sparse = _sparse()
    if not isinstance(matrix, sparse.BCOO | sparse.BCSR):
        raise TypeError(f"from_bcoo: matrix must be a BCOO or a BCSR, got {type(matrix).__name__}")
    is_csr = isinstance(matrix, sparse.BCSR) and matrix.n_dense == 0 and matrix.ndim <= 3
    with jax.ensure_compile_time_eval(), standard_modes():  # Known indices stay known under `jit`.
        coo = matrix.to_bcoo() if isinstance(matrix, sparse.BCSR) else matrix
        n_dense = min(coo.n_dense, coo.ndim - 1)
        coo = coo.update_layout(n_batch=0, n_dense=n_dense, on_inefficient=None)
        # Its padding, which has indices past the end, may be anywhere. Ours must come last.
        is_padding = jnp.any(coo.indices >= jnp.array(coo.shape[: coo.n_sparse]), axis=1)
        order, count = jnp.argsort(is_padding, stable=True), jnp.sum(~is_padding)
        indices = coo.indices[order].T
    out = sparse_coo_tensor(indices, coo.data[order], coo.shape, capacity=capacity, nnz=count)
    out = out.with_capacity(capacity) if is_known(count) else out
    return to_sparse_csr(out) if is_csr else out


def to_bcoo(x: SparseArray) -> Any:
    """`x` as a `BCOO` whose `nse` is the capacity."""
    require_exportable("to_bcoo", x)
    buffers = x.values(), accessors.indices("to_bcoo", x.pattern, x.index_dtype, axis=-1)
    return _sparse().BCOO(buffers, shape=x.shape, indices_sorted=True, unique_indices=True)


def to_bcsr(x: SparseArray) -> Any:
    """The matrix `x` as a `BCSR` whose `nse` is the capacity."""
    require_exportable("to_bcsr", x)
    if x.ndim != 2:
        raise ValueError(f"to_bcsr: x must have rank 2, got shape {x.shape}. to_bcoo takes any.")
    x = to_sparse_csr(x)
    pattern: Any = x.pattern
    offsets, cols = (
        read("to_bcsr", pattern, x.index_dtype) for read in (accessors.crows, accessors.cols)
    )
    return _sparse().BCSR(
        (x.values(), cols, offsets), shape=x.shape, indices_sorted=True, unique_indices=True
    )

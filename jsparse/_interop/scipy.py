"""Conversions to and from `scipy.sparse`."""

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.typing import DTypeLike

from jsparse._arrays import CooArray, CsrArray, SparseArray
from jsparse._inputs import as_dense, as_dtype
from jsparse._interop.checks import require_on_host
from jsparse._ops.construct import sparse_coo_tensor, sparse_csr_tensor
from jsparse._ops.convert import with_sparse_dim
from jsparse._ops.index_checks import as_shape


def _report_losses(op: str, given: np.ndarray, kept: np.ndarray) -> None:
    if given.dtype == kept.dtype:
        return
    if kept.dtype.kind in "iu" and (cut := given != kept).any():
        raise ValueError(f"{op}: matrix holds {given[cut][0]}, which {kept.dtype} cannot")
    if (lost := (kept == 0) & (given != 0)).any():
        message = f"{op}: {lost.sum()} values, such as {given[lost][0]}, are 0 in {kept.dtype}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def from_scipy(
    matrix: Any, dtype: DTypeLike | None = None, *, capacity: int | None = None
) -> CooArray | CsrArray:
    """A SciPy sparse array or matrix. COO and vectors become COO, and all else CSR.

    Duplicates are summed and stored zeros kept. The input is not changed.
    """
    op = "from_scipy"
    if not scipy.sparse.issparse(matrix):
        raise TypeError(
            f"{op}: matrix must be from scipy.sparse, got {type(matrix).__name__}. "
            "to_sparse_coo and to_sparse_csr take dense arrays."
        )
    as_shape(op, matrix.shape)
    is_coo = matrix.format == "coo" or matrix.ndim != 2
    matrix = matrix.tocoo(copy=True) if is_coo else matrix.tocsr(copy=True)
    # Summed here, in the input's precision, so that the check below sees the true values.
    matrix.sum_duplicates()
    data = as_dense(
        op, "matrix", matrix.data, None if dtype is None else as_dtype(op, "dtype", dtype)
    )
    _report_losses(op, matrix.data, np.asarray(data))
    if is_coo:
        return sparse_coo_tensor(np.stack(matrix.coords), data, matrix.shape, capacity=capacity)
    return sparse_csr_tensor(matrix.indptr, matrix.indices, data, matrix.shape, capacity=capacity)


def to_scipy(x: SparseArray) -> Any:
    """A copy as `scipy.sparse.csr_array` if `x` is a CSR matrix, and else as `coo_array`.

    Padding is left out. Half precision, which SciPy lacks, becomes float32.
    """
    op = "to_scipy"
    require_on_host(op, x)
    x = with_sparse_dim(op, x, x.ndim)
    count = x.nnz()
    is_half = jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize < 4
    data = np.asarray(x.data)[:count].astype(np.float32 if is_half else x.dtype)
    if x.layout == "csr":
        indices, indptr = np.array(x.cols())[:count], np.array(x.crows())
        return scipy.sparse.csr_array((data, indices, indptr), shape=x.shape)
    return scipy.sparse.coo_array((data, tuple(np.array(x.indices())[:, :count])), shape=x.shape)

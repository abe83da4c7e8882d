"""Conversions to and from `scipy.sparse`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.typing import DTypeLike

from jsparse._arrays import CooArray, CsrArray, SparseArray, assemble
from jsparse._core.host import to_device
from jsparse._core.inputs import as_capacity, as_dtype, converted
from jsparse._core.limits import require_index
from jsparse._interop.checks import require_on_host
from jsparse._ops import construct_checks as checks
from jsparse._ops.construct_conversion import with_sparse_dim
from jsparse._ops.construct_values import with_host_values
from jsparse._patterns import host
from jsparse._patterns.host_build import Merged, assembled, merge_coordinates, merge_rows


def _merged(op: str, matrix: Any) -> Merged:
    """Of COO or CSR. SciPy does not always check its indices."""
    if matrix.format == "coo":
        checks.require_coordinates(op, matrix.coords, matrix.shape)
        return merge_coordinates(matrix.coords, matrix.shape)
    cols = matrix.indices[: matrix.nnz]
    checks.require_cols(op, cols, matrix.shape)
    checks.require_crows(op, matrix.indptr, matrix.shape, len(cols))
    return merge_rows(np.diff(matrix.indptr), cols, matrix.shape)


def from_scipy(
    matrix: Any, dtype: DTypeLike | None = None, *, capacity: int | None = None
) -> CooArray | CsrArray:
    """Convert a SciPy sparse array or matrix.

    COO arrays and vectors become COO, and everything else becomes CSR. Duplicates are summed, and
    stored zeros are kept. The input is not changed.

    Example:
      >>> import scipy.sparse
      >>> jsparse.from_scipy(scipy.sparse.csc_array([[0.0, 1.0], [2.0, 0.0]]))
      CsrArray(float32[2, 2], nnz=2, capacity=2, {(0, 1): 1.0, (1, 0): 2.0})
    """
    op = "from_scipy"
    if not scipy.sparse.issparse(matrix):
        raise TypeError(
            f"{op}: matrix must be from scipy.sparse, got {type(matrix).__name__}. "
            "to_sparse_coo and to_sparse_csr take dense arrays."
        )
    checks.as_shape(op, matrix.shape)
    room = as_capacity(op, capacity)
    wanted = (
        jax.dtypes.canonicalize_dtype(matrix.dtype)
        if dtype is None
        else as_dtype(op, "dtype", dtype)
    )
    matrix = matrix.tocoo() if matrix.format == "coo" or matrix.ndim != 2 else matrix.tocsr()
    require_index(op, "the number of entries", len(matrix.data))
    # Duplicates are summed before they are rounded, so that the checks see the true values.
    is_plain = matrix.format == "coo" and matrix.dtype.itemsize >= wanted.itemsize
    if is_plain and (quick := assembled(op, matrix.coords, matrix.data, matrix.shape, room)):
        return assemble(quick[0], to_device(converted(op, "matrix", quick[1], wanted)))
    merged = _merged(op, matrix)
    values = converted(op, "matrix", merged.sums(op, matrix.data), wanted)
    return with_host_values(op, merged, values, room)


def to_scipy(x: SparseArray) -> Any:
    """Copy `x` to a SciPy `csr_array` if it is a CSR matrix, and otherwise to a `coo_array`.

    Padding is left out. SciPy has no half precision, so such values become float32.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> matrix = jsparse.to_scipy(x.with_capacity(8))
      >>> matrix.format, matrix.data.tolist()
      ('csr', [1.0, 2.0, 3.0])
    """
    op = "to_scipy"
    require_on_host(op, x)
    x = with_sparse_dim(op, x, x.ndim)
    count = x.nnz()
    is_half = jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize < 4
    data = np.asarray(x.data)[:count].astype(np.float32 if is_half else x.dtype)
    if x.layout == "csr":
        indptr, indices = (np.array(b, x.index_dtype) for b in host.stored_buffers(x.pattern))
        return scipy.sparse.csr_array((data, indices, indptr), shape=x.shape)
    coords = tuple(np.array(axis, x.index_dtype) for axis in host.stored_coordinates(x.pattern))
    return scipy.sparse.coo_array((data, coords), shape=x.shape)

"""SciPy matrices that come from files."""

from typing import Any

import numpy as np
import scipy.sparse

from jsparse._interop.scipy import from_scipy


def _as_coo(matrix: Any) -> Any:
    """`tocoo`, without the memory for each row that SciPy takes for DIA and for empty BSR."""
    if not matrix.data.size:
        return scipy.sparse.coo_array(matrix.shape, dtype=matrix.dtype)
    if matrix.format != "dia":
        return matrix.tocoo()
    diagonals, cols = np.nonzero(matrix.data[:, : matrix.shape[1]])
    rows = cols - matrix.offsets[diagonals]
    inside = (rows >= 0) & (rows < matrix.shape[0])
    coords = rows[inside].astype(np.int32), cols[inside].astype(np.int32)
    return scipy.sparse.coo_array((matrix.data[diagonals, cols][inside], coords), matrix.shape)


def has_room_for_offsets(n_rows: int, count: int) -> bool:
    """A few bytes of CSC can promise more rows than there is memory for offsets."""
    return n_rows <= 100 * count + 10**7


def from_stored(matrix: Any, dtype: np.dtype | None) -> Any:
    fits = matrix.format in ("coo", "csr") or has_room_for_offsets(matrix.shape[0], matrix.nnz)
    return from_scipy(matrix if fits else _as_coo(matrix), dtype)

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
    """Convert a `BCOO` or a `BCSR` from `jax.experimental.sparse`.

    A `BCOO` becomes COO. A `BCSR` becomes CSR if that layout can hold it, and COO otherwise. Batch
    axes become sparse axes.

    Example:
      >>> from jax.experimental.sparse import BCOO
      >>> matrix = BCOO((jnp.array([1.0, 2.0]), jnp.array([[0], [2]])), shape=(3,))
      >>> jsparse.from_bcoo(matrix)
      CooArray(float32[3], nnz=2, capacity=2, {0: 1.0, 2: 2.0})
    """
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
    """Convert to a `BCOO` of `jax.experimental.sparse`, whose `nse` is the capacity of `x`.

    Example:
      >>> matrix = jsparse.to_bcoo(jsparse.to_sparse_coo([2.0, 0.0, -3.0], capacity=4))
      >>> matrix.nse, matrix.todense().tolist()
      (4, [2.0, 0.0, -3.0])
    """
    require_exportable("to_bcoo", x)
    buffers = x.values(), accessors.indices("to_bcoo", x.pattern, x.index_dtype, axis=-1)
    return _sparse().BCOO(buffers, shape=x.shape, indices_sorted=True, unique_indices=True)


def to_bcsr(x: SparseArray) -> Any:
    """Convert a matrix to a `BCSR` of `jax.experimental.sparse`, whose `nse` is its capacity.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> matrix = jsparse.to_bcsr(x)
      >>> matrix.nse, matrix.indptr.tolist()
      (3, [0, 2, 3])
    """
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

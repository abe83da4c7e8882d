"""Building arrays from indices and values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.typing import DTypeLike

from jsparse._arrays import CooArray, CsrArray, assemble
from jsparse._arrays.dispatch import public_op
from jsparse._core.host import suits_numpy, to_device
from jsparse._core.inputs import as_capacity, as_dtype
from jsparse._core.limits import require_index, require_indexable
from jsparse._ops import construct_checks as checks
from jsparse._ops.construct_values import as_values, filled, filled_when_known
from jsparse._patterns import build
from jsparse._patterns.host import expand_rows
from jsparse._patterns.host_build import assembled, merge_coordinates, merge_rows


def as_entry_values(
    op: str, values: Any, dtype: DTypeLike | None, size: int, source: str, name: str = "values"
) -> Any:
    require_indexable(op, f"the length of {name}", values, 1)
    data = as_values(op, name, values, None if dtype is None else as_dtype(op, "dtype", dtype))
    if data.shape[0] != size:
        raise ValueError(f"{op}: {source} has {size} entries, but {name} has shape {data.shape}")
    return data


def _require_promise_kept(op: str, coordinates: Any) -> None:
    if (at := checks.first_out_of_order(coordinates)) is not None:
        raise ValueError(
            f"{op}: assume_canonical=True, but entry {at} is out of order or a duplicate"
        )


def default_room(op: str, capacity: int | None, nnz: Any, size: int) -> int | None:
    """Buffers that come padded keep their size, so that the next call has the same shapes."""
    return size if capacity is None and nnz is not None else as_capacity(op, capacity)


@public_op
def sparse_coo_tensor(
    indices: Any,
    values: Any,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    *,
    capacity: int | None = None,
    nnz: Any = None,
    assume_canonical: bool = False,
) -> CooArray:
    """Build a COO array from indices and values.

    The entries are sorted and duplicates are summed. Stored zeros are kept.

    Args:
      indices: Integers of shape `(sparse_dim, n)`.
      values: An array of shape `(n, *dense axes)`. Gradients reach them in the order given.
      shape: The array's shape. By default each sparse axis is one longer than its largest index,
        and the dense axes follow.
      dtype: The dtype to convert the values to.
      capacity: The number of entries to make room for. By default it is exact if the indices are
        known, and `n` if they are traced.
      nnz: If given, only the first `nnz` entries count, and the default capacity is `n`. It may be
        traced.
      assume_canonical: A promise that the indices are sorted and distinct, which skips the sort.

    Example:
      >>> indices = [[1, 0, 1], [2, 0, 2]]  # The position (1, 2) is given twice.
      >>> x = jsparse.sparse_coo_tensor(indices, [1.0, 5.0, 2.0], shape=(2, 3))
      >>> x.to_dense().tolist()
      [[5.0, 0.0, 0.0], [0.0, 0.0, 3.0]]
    """
    op = "sparse_coo_tensor"
    indices = checks.as_indices(op, "indices", indices, 2)
    sparse_dim, size = indices.shape
    if sparse_dim == 0:
        raise ValueError(
            f"{op}: indices must have a row for at least one axis, got {indices.shape}"
        )
    data = as_entry_values(op, values, dtype, size, f"indices of shape {indices.shape}")
    count = checks.as_count(op, nnz, size)
    known = checks.known_entries(indices, count)
    if shape is None:
        axes = [None] * sparse_dim if known is None else known
        shape = (*(checks.infer_extent(op, axis) for axis in axes), *data.shape[1:])
    shape = checks.as_shape(op, shape, sparse_dim)
    if len(shape) < sparse_dim or shape[sparse_dim:] != data.shape[1:]:
        raise ValueError(
            f"{op}: shape must be {sparse_dim} sparse axes, one for each row of indices, and then "
            f"{data.shape[1:]} as in values, got {shape}"
        )
    extents, room = shape[:sparse_dim], default_room(op, capacity, nnz, size)
    if known is None:
        how: dict[str, Any] = {
            "capacity": room,
            "extents": extents,
            "canonical": bool(assume_canonical),
        }
        built = build.from_indices(checks.to_int32(indices), count, op=op, **how)
        return filled(op, built, data)
    is_plain = suits_numpy(data) and not assume_canonical
    if is_plain and (quick := assembled(op, known, np.asarray(data), extents, room)):
        return assemble(quick[0], to_device(quick[1], data))
    checks.require_coordinates(op, known, extents)
    if assume_canonical:
        _require_promise_kept(op, known)
    return filled_when_known(op, merge_coordinates(known, extents), data, room)


def _infer_csr_shape(op: str, crows: np.ndarray | None, cols: np.ndarray | None) -> tuple[int, ...]:
    n_cols = checks.infer_extent(op, None if crows is None else cols)
    assert crows is not None
    restarts = int(np.count_nonzero((crows[1:] == 0) & (crows[:-1] != 0)))
    if crows.size == 0 or crows.size % (restarts + 1):
        raise ValueError(
            f"{op}: {crows.size} crows that restart {restarts} times give no shape. Pass shape=."
        )
    n_rows = crows.size // (restarts + 1) - 1
    return (restarts + 1, n_rows, n_cols) if restarts else (n_rows, n_cols)


@public_op
def sparse_csr_tensor(
    crows: Any,
    cols: Any,
    values: Any,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    *,
    capacity: int | None = None,
    nnz: Any = None,
    assume_canonical: bool = False,
) -> CsrArray:
    """Build a CSR matrix, or a batch of them, from row offsets, columns and values.

    Each row is sorted, and its duplicates are summed.

    Args:
      crows: The offset at which each row starts, followed by the end of the last row. The shape
        `(B, M, N)` takes `B * (M + 1)` offsets, which start again from 0 for each matrix.
      cols: The column of each entry, with the matrices of a batch one after another.
      values: The value of each entry.
      shape: A shape of rank 2 or 3. By default it is inferred, and the matrices are counted from
        the places where `crows` starts again.
      dtype, capacity, nnz, assume_canonical: These are as for `sparse_coo_tensor`.

    Example:
      >>> x = jsparse.sparse_csr_tensor([0, 2, 3], [0, 2, 1], [1.0, 2.0, 3.0], shape=(2, 3))
      >>> x.to_dense().tolist()
      [[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]]
    """
    op = "sparse_csr_tensor"
    crows, cols = checks.as_indices(op, "crows", crows, 1), checks.as_indices(op, "cols", cols, 1)
    data = as_entry_values(op, values, dtype, cols.shape[0], "cols")
    if data.ndim != 1:
        raise ValueError(
            f"{op}: values must have rank 1, got shape {data.shape}. COO has dense axes."
        )
    count = checks.as_count(op, nnz, cols.shape[0])
    known_crows, known_cols = checks.known_entries(crows, None), checks.known_entries(cols, count)
    if shape is None:
        shape = _infer_csr_shape(op, known_crows, known_cols)
    shape = checks.as_shape(op, shape)
    if len(shape) not in (2, 3):
        raise ValueError(f"{op}: shape must have rank 2 or 3, got {shape}")
    require_index(op, "the number of rows", math.prod(shape[:-1]))
    if crows.shape[0] != (wanted := math.prod(shape[:-2]) * (shape[-2] + 1)):
        raise ValueError(f"{op}: shape {shape} calls for {wanted} crows, got {crows.shape[0]}")
    if known_crows is not None:
        checks.require_crows(op, known_crows, shape, count if isinstance(count, int) else None)
    if known_cols is not None:
        checks.require_cols(op, known_cols, shape)
    room = default_room(op, capacity, nnz, cols.shape[0])
    if known_crows is None or known_cols is None:
        how: dict[str, Any] = {
            "capacity": room,
            "extents": shape,
            "canonical": bool(assume_canonical),
        }
        built = build.from_crows(checks.to_int32(crows), checks.to_int32(cols), count, op=op, **how)
        return filled(op, built, data)
    lengths = np.diff(known_crows.reshape(-1, shape[-2] + 1)).ravel().astype(np.int32)
    merged = merge_rows(lengths, known_cols, shape)
    if assume_canonical and merged.order is not None:
        _require_promise_kept(op, (*expand_rows(lengths, shape[:-1]), known_cols))
    return filled_when_known(op, merged, data, room)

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


def _as_values(op: str, values: Any, dtype: DTypeLike | None, size: int, source: str) -> Any:
    require_indexable(op, "the length of values", values, 1)
    data = as_values(op, "values", values, None if dtype is None else as_dtype(op, "dtype", dtype))
    if data.shape[0] != size:
        raise ValueError(f"{op}: {source} has {size} entries, but values has shape {data.shape}")
    return data


def _require_promise_kept(op: str, coordinates: Any) -> None:
    if (at := checks.first_out_of_order(coordinates)) is not None:
        raise ValueError(
            f"{op}: assume_canonical=True, but entry {at} is out of order or a duplicate"
        )


def _room(op: str, capacity: int | None, nnz: Any, size: int) -> int | None:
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
    """A COO array. Entries are sorted and duplicates summed; stored zeros are kept.

    Args:
      indices: integers of shape `(sparse_dim, n)`.
      values: shape `(n, *dense axes)`. Gradients reach them in the order given.
      shape: by default one more than the largest index on each axis, then the dense axes.
      dtype: what to convert the values to.
      capacity: room for entries. By default exact if the indices are known, else `n`.
      nnz: if given, only the first `nnz` entries count, and the capacity is `n` by default.
        It may be traced.
      assume_canonical: promises sorted, distinct indices, which skips the sort.
    """
    op = "sparse_coo_tensor"
    indices = checks.as_indices(op, "indices", indices, 2)
    sparse_dim, size = indices.shape
    if sparse_dim == 0:
        raise ValueError(
            f"{op}: indices must have a row for at least one axis, got {indices.shape}"
        )
    data = _as_values(op, values, dtype, size, f"indices of shape {indices.shape}")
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
    extents, room = shape[:sparse_dim], _room(op, capacity, nnz, size)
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
    """A CSR matrix, or a batch of them. Each row is sorted and its duplicates summed.

    Args:
      crows: where each row starts, and where the last ends. For shape `(B, M, N)` there are
        `B * (M + 1)`, starting again from 0 in each batch.
      cols: the column of each entry, with the batches end to end.
      values: the value of each entry.
      shape: of rank 2 or 3. By default, batches are counted from the restarts in `crows`.
      dtype, capacity, nnz, assume_canonical: as for `sparse_coo_tensor`.
    """
    op = "sparse_csr_tensor"
    crows, cols = checks.as_indices(op, "crows", crows, 1), checks.as_indices(op, "cols", cols, 1)
    data = _as_values(op, values, dtype, cols.shape[0], "cols")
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
    room = _room(op, capacity, nnz, cols.shape[0])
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

"""The `.npz` files of pydata/sparse, which hold a COO or a GCXS array of any rank."""

import math
from typing import Any

import jax
import numpy as np

from jsparse._core.inputs import converted
from jsparse._ops import construct_checks as checks
from jsparse._ops.construct_values import with_host_values
from jsparse._patterns.host_build import merge_coordinates
from jsparse.io._archive import Archive
from jsparse.io._members import description_of, indices_of, length_of, numbers_of, shape_of
from jsparse.io._stored_matrices import has_room_for_offsets


def _unravelled(positions: np.ndarray, axes: list[int], shape: tuple[int, ...]) -> dict[int, Any]:
    size = math.prod(shape[axis] for axis in axes)
    if positions.dtype.kind not in "iu":
        raise ValueError(f"its array 'indices' holds {positions.dtype}, not indices")
    if (outside := (positions < 0) | (positions >= size)).any():
        raise ValueError(f"it holds the index {positions[outside][0]}, where the limit is {size}")
    coordinates, rest = {}, positions.astype(np.uint64)
    for axis in reversed(axes):
        rest, coordinate = np.divmod(rest, np.uint64(max(shape[axis], 1)))
        coordinates[axis] = coordinate.astype(np.int32)
    return coordinates


def _gcxs_coordinates(archive: Archive, shape: tuple[int, ...], count: int) -> list[np.ndarray]:
    """GCXS is CSR whose rows run over the compressed axes, and whose columns run over the rest."""
    indices = numbers_of(archive, "indices", count)
    if len(shape) == 1:  # Nothing is compressed, and 'compressed_axes' is a pickled None.
        return [_unravelled(indices, [0], shape)[0]]
    compressed = description_of(archive, "compressed_axes", "iu", rank=1)
    others = [axis for axis in range(len(shape)) if axis not in compressed]
    if len(compressed) + len(others) != len(shape):
        raise ValueError(f"its 'compressed_axes', {compressed}, are not axes of its shape {shape}")
    n_rows = math.prod(shape[axis] for axis in compressed)
    indptr = indices_of(archive, "indptr", n_rows + 1).astype(np.int64)
    is_whole = indptr.shape == (n_rows + 1,) and (indptr[0], indptr[-1]) == (0, count)
    if not is_whole or (np.diff(indptr) < 0).any():
        raise ValueError(f"its 'indptr' must be {n_rows + 1} offsets that rise from 0 to {count}")
    rows = np.repeat(np.arange(n_rows), np.diff(indptr))
    coordinates = _unravelled(rows, compressed, shape) | _unravelled(indices, others, shape)
    return [coordinates[axis] for axis in range(len(shape))]


def read(archive: Archive, dtype: np.dtype | None) -> Any:
    if (fill_value := description_of(archive, "fill_value", "biufc")) != 0:
        raise ValueError(
            f"its fill value is {fill_value}, but in jsparse a position that is not stored is 0"
        )
    if not (shape := shape_of(archive)):
        raise ValueError("its shape is (), but a sparse array needs at least one axis")
    is_coo = "coords" in archive.members
    key = "coords" if is_coo else "indices"
    count = length_of(archive, "data", 0)
    found = archive.member("data").shape, archive.member(key).shape
    if found != ((count,), (len(shape), count) if is_coo else (count,)):
        raise ValueError(
            f"its 'data' and {key!r} have the shapes {found}, which do not fit {shape}"
        )
    if is_coo:
        coordinates = list(indices_of(archive, key, count * len(shape)).astype(np.int32))
    else:
        coordinates = _gcxs_coordinates(archive, shape, count)
    checks.require_coordinates("its arrays", coordinates, shape, key)
    merged, data = merge_coordinates(coordinates, shape), numbers_of(archive, "data", count)
    wanted = dtype or jax.dtypes.canonicalize_dtype(data.dtype)
    values = converted("load", "its data", merged.sums("load", data), wanted)
    is_csr = not is_coo and len(shape) == 2 and has_room_for_offsets(shape[0], count)
    return with_host_values("load", merged.compressed() if is_csr else merged, values, None)

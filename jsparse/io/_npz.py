"""`.npz` files: SciPy's, pydata/sparse's, and jsparse's, which hold an array's state."""

import math
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse

from jsparse._arrays import SparseArray
from jsparse._interop.scipy import to_scipy
from jsparse.io import _pydata
from jsparse.io._archive import Archive
from jsparse.io._members import description_of, indices_of, length_of, numbers_of, shape_of
from jsparse.io._state import FORMAT_KEY, VERSION, array_of, state_of
from jsparse.io._stored_matrices import from_stored


def _coo_parts(archive: Archive, shape: tuple[int, ...]) -> tuple[Any, ...]:
    keys = ["coords"] if "coords" in archive.members else ["row", "col"]
    count = min(length_of(archive, key, -1) for key in ["data", *keys])
    coords = [indices_of(archive, key, count * len(shape)) for key in keys]
    return numbers_of(archive, "data", count), coords[0] if len(keys) == 1 else tuple(coords)


def _compressed_parts(archive: Archive, shape: tuple[int, ...], format: str) -> tuple[Any, ...]:
    block = archive.member("data").shape[1:] if format == "bsr" else (1, 1)
    if format == "bsr" and (len(block) != 2 or 0 in block or np.remainder(shape, block).any()):
        raise ValueError(f"its blocks of shape {block} do not tile its shape {shape}")
    indptr = indices_of(archive, "indptr", shape[format == "csc"] + 1).ravel()
    # SciPy skips this check if the last offset is 0, and then reads out of bounds.
    if (indptr[1:] < indptr[:-1]).any():
        raise ValueError("its offsets, 'indptr', go down")
    used = int(indptr.max(initial=0))
    count = min(used, length_of(archive, "data", 0), length_of(archive, "indices", 0))
    data = numbers_of(archive, "data", count * math.prod(block))
    return data, indices_of(archive, "indices", count), indptr


def _dia_parts(archive: Archive, shape: tuple[int, ...]) -> tuple[Any, ...]:
    count = min(length_of(archive, "data", 0), length_of(archive, "offsets", 0), sum(shape))
    return numbers_of(archive, "data", count * shape[1]), indices_of(archive, "offsets", count)


def _from_scipys(archive: Archive, dtype: np.dtype | None) -> Any:
    format, shape = description_of(archive, "format", "SU"), shape_of(archive)
    format = format.decode(errors="replace") if isinstance(format, bytes) else format
    if format not in ("coo", "csr", "csc", "bsr", "dia"):
        raise ValueError(f"its format {format!r} is none of coo, csr, csc, bsr and dia")
    if len(shape) not in {"coo": range(1, 65), "csr": (1, 2)}.get(format, (2,)):
        raise ValueError(f"the format {format} cannot have the shape {shape}")
    if format == "coo":
        parts = _coo_parts(archive, shape)
    elif format == "dia":
        parts = _dia_parts(archive, shape)
    else:
        parts = _compressed_parts(archive, shape, format)
    is_array = "_is_array" in archive.members and description_of(archive, "_is_array")
    build = getattr(scipy.sparse, format + ("_array" if is_array else "_matrix"))
    try:
        matrix = build(parts, shape=shape)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
    except (ValueError, TypeError) as error:
        raise ValueError(f"its arrays make no {format} matrix of shape {shape}: {error}") from None
    return from_stored(matrix, dtype)


def _state(archive: Archive) -> dict[str, Any]:
    state = {FORMAT_KEY: description_of(archive, FORMAT_KEY)}
    if state[FORMAT_KEY] != VERSION:
        return state  # For `array_of` to refuse.
    state |= {
        key: description_of(archive, key) for key in ("nnz", "capacity", "frozen", "bfloat16")
    }
    state["shape"] = shape = shape_of(archive)
    key, rank = ("cols", 1) if "crows" in archive.members else ("indices", len(shape))
    count = max(min(state["nnz"], length_of(archive, "values", 0), length_of(archive, key, -1)), 1)
    dense_shape = shape[length_of(archive, key, 0) :] if key == "indices" else ()
    state["values"] = numbers_of(archive, "values", count * math.prod(dense_shape))
    state[key] = numbers_of(archive, key, count * rank)
    if key == "cols":
        state["crows"] = numbers_of(archive, "crows", math.prod(n + 1 for n in shape[:-1]))
    return state


def read(file: BinaryIO, dtype: np.dtype | None) -> Any:
    archive = Archive(file)
    if FORMAT_KEY in archive.members:
        return array_of(_state(archive), dtype)
    if "fill_value" in archive.members:
        return _pydata.read(archive, dtype)
    if "format" not in archive.members:
        raise ValueError(f"it holds no sparse array, only the keys {list(archive.members)}")
    return _from_scipys(archive, dtype)


def write(file: BinaryIO, x: SparseArray) -> None:
    is_half = x.dtype.itemsize == 2 and x.dtype.kind not in "iu"
    if x.ndim == x.sparse_dim() == 2 and not is_half:
        scipy.sparse.save_npz(file, to_scipy(x))
    else:
        np.savez_compressed(file, **state_of(x.thaw().with_capacity(None)))

"""`.npz` files: SciPy's, and jsparse's, which hold an array's state. Neither has pickles."""

import math
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse

from jsparse._arrays import SparseArray
from jsparse._core.limits import require_index
from jsparse._interop.scipy import from_scipy, to_scipy
from jsparse.io._archive import Archive
from jsparse.io._state import FORMAT_KEY, VERSION, array_of, state_of

SPARE_BYTES = 2**26  # What an array may hold beyond its need, and beyond the size of the file.
_LONGEST_DESCRIPTION = 1024  # Bytes, for the shape, the format and the like.


def _numbers(archive: Archive, key: str, needed: int) -> np.ndarray:
    """An array, unless it is much longer than the `needed` numbers: zeros pack 1000 to 1."""
    member = archive.member(key)
    if member.dtype.kind not in "biufc":
        raise ValueError(f"its array {key!r} holds {member.dtype}, not numbers")
    if member.nbytes > needed * member.dtype.itemsize + archive.size + SPARE_BYTES:
        raise ValueError(
            f"its array {key!r} has the shape {member.shape}, but only {needed} numbers are "
            f"needed, and the limit for unused ones is {SPARE_BYTES} bytes"
        )
    return archive.read(key)


def _indices(archive: Archive, key: str, needed: int) -> np.ndarray:
    """The same for indices, which SciPy would round or wrap around."""
    indices = _numbers(archive, key, needed)
    if indices.dtype.kind == "c":
        raise ValueError(f"its array {key!r} holds {indices.dtype}, not indices")
    if not np.can_cast(indices.dtype, np.int32):
        with np.errstate(invalid="ignore"):
            changed = indices.astype(np.int32) != indices
        if changed.any():
            raise ValueError(f"its array {key!r} holds {indices[changed][0]}, which is no index")
    return indices


def _description(archive: Archive, key: str, kinds: str = "biu", rank: int = 0) -> Any:
    member = archive.member(key)
    fits = len(member.shape) == 1 if rank else math.prod(member.shape) == 1
    is_empty = member.shape == (0,)
    if fits and (member.dtype.kind in kinds or is_empty) and member.nbytes <= _LONGEST_DESCRIPTION:
        return archive.read(key).tolist() if rank else archive.read(key).item()
    raise ValueError(f"its {key!r} cannot be an array of {member.dtype} and shape {member.shape}")


def _shape(archive: Archive) -> tuple[int, ...]:
    shape = tuple(_description(archive, "shape", rank=1))
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape {shape} has a negative size")
    require_index("its shape", "a size", max(shape, default=0))
    return shape


def _length(archive: Archive, key: str, axis: int) -> int:
    if not (shape := archive.member(key).shape):
        raise ValueError(f"its {key!r} is a scalar, not an array")
    return shape[axis]


def _coo_parts(archive: Archive, shape: tuple[int, ...]) -> tuple[Any, ...]:
    keys = ["coords"] if "coords" in archive.members else ["row", "col"]
    count = min(_length(archive, key, -1) for key in ["data", *keys])
    coords = [_indices(archive, key, count * len(shape)) for key in keys]
    return _numbers(archive, "data", count), coords[0] if len(keys) == 1 else tuple(coords)


def _compressed_parts(archive: Archive, shape: tuple[int, ...], format: str) -> tuple[Any, ...]:
    block = archive.member("data").shape[1:] if format == "bsr" else (1, 1)
    if format == "bsr" and (len(block) != 2 or 0 in block or np.remainder(shape, block).any()):
        raise ValueError(f"its blocks of shape {block} do not tile its shape {shape}")
    indptr = _indices(archive, "indptr", shape[format == "csc"] + 1).ravel()
    # SciPy skips this check if the last offset is 0, and then reads out of bounds.
    if (indptr[1:] < indptr[:-1]).any():
        raise ValueError("its offsets, 'indptr', go down")
    used = int(indptr.max(initial=0))
    count = min(used, _length(archive, "data", 0), _length(archive, "indices", 0))
    data = _numbers(archive, "data", count * math.prod(block))
    return data, _indices(archive, "indices", count), indptr


def _dia_parts(archive: Archive, shape: tuple[int, ...]) -> tuple[Any, ...]:
    count = min(_length(archive, "data", 0), _length(archive, "offsets", 0), sum(shape))
    return _numbers(archive, "data", count * shape[1]), _indices(archive, "offsets", count)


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


def _from_scipys(archive: Archive, dtype: np.dtype | None) -> Any:
    format, shape = _description(archive, "format", "SU"), _shape(archive)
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
    is_array = "_is_array" in archive.members and _description(archive, "_is_array")
    build = getattr(scipy.sparse, format + ("_array" if is_array else "_matrix"))
    try:
        matrix = build(parts, shape=shape)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
    except (ValueError, TypeError) as error:
        raise ValueError(f"its arrays make no {format} matrix of shape {shape}: {error}") from None
    # A few bytes of CSC can promise more rows than there is memory for offsets.
    is_nearly_empty = format not in ("coo", "csr") and shape[0] > 100 * matrix.nnz + 10**7
    return from_scipy(_as_coo(matrix) if is_nearly_empty else matrix, dtype)


def _state(archive: Archive) -> dict[str, Any]:
    state = {FORMAT_KEY: _description(archive, FORMAT_KEY)}
    if state[FORMAT_KEY] != VERSION:
        return state  # For `array_of` to refuse.
    state |= {key: _description(archive, key) for key in ("nnz", "capacity", "frozen", "bfloat16")}
    state["shape"] = shape = _shape(archive)
    key, rank = ("cols", 1) if "crows" in archive.members else ("indices", len(shape))
    count = max(min(state["nnz"], _length(archive, "values", 0), _length(archive, key, -1)), 1)
    dense_shape = shape[_length(archive, key, 0) :] if key == "indices" else ()
    state["values"] = _numbers(archive, "values", count * math.prod(dense_shape))
    state[key] = _numbers(archive, key, count * rank)
    if key == "cols":
        state["crows"] = _numbers(archive, "crows", math.prod(n + 1 for n in shape[:-1]))
    return state


def read(file: BinaryIO, dtype: np.dtype | None) -> Any:
    archive = Archive(file)
    if FORMAT_KEY in archive.members:
        return array_of(_state(archive), dtype)
    if "format" not in archive.members:
        raise ValueError(f"it holds no sparse array, only the keys {list(archive.members)}")
    return _from_scipys(archive, dtype)


def write(file: BinaryIO, x: SparseArray) -> None:
    is_half = x.dtype.itemsize == 2 and x.dtype.kind not in "iu"
    if x.ndim == x.sparse_dim() == 2 and not is_half:
        scipy.sparse.save_npz(file, to_scipy(x))
    else:
        np.savez_compressed(file, **state_of(x.thaw().with_capacity(None)))

"""The arrays of an `.npz`, read only if they suit the part that they play."""

import math
from typing import Any

import numpy as np

from jsparse._core.limits import require_index
from jsparse.io._archive import Archive

SPARE_BYTES = 2**26  # What an array may hold beyond its need, and beyond the size of the file.
_LONGEST_DESCRIPTION = 1024  # Bytes, for the shape, the format and the like.


def numbers_of(archive: Archive, key: str, needed: int) -> np.ndarray:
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


def indices_of(archive: Archive, key: str, needed: int) -> np.ndarray:
    """The same for indices, which SciPy would round or wrap around."""
    indices = numbers_of(archive, key, needed)
    if indices.dtype.kind == "c":
        raise ValueError(f"its array {key!r} holds {indices.dtype}, not indices")
    if not np.can_cast(indices.dtype, np.int32):
        with np.errstate(invalid="ignore"):
            changed = indices.astype(np.int32) != indices
        if changed.any():
            raise ValueError(f"its array {key!r} holds {indices[changed][0]}, which is no index")
    return indices


def description_of(archive: Archive, key: str, kinds: str = "biu", rank: int = 0) -> Any:
    member = archive.member(key)
    fits = len(member.shape) == 1 if rank else math.prod(member.shape) == 1
    is_empty = member.shape == (0,)
    if fits and (member.dtype.kind in kinds or is_empty) and member.nbytes <= _LONGEST_DESCRIPTION:
        return archive.read(key).tolist() if rank else archive.read(key).item()
    raise ValueError(f"its {key!r} cannot be an array of {member.dtype} and shape {member.shape}")


def shape_of(archive: Archive) -> tuple[int, ...]:
    shape = tuple(description_of(archive, "shape", rank=1))
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape {shape} has a negative size")
    require_index("its shape", "a size", max(shape, default=0))
    return shape


def length_of(archive: Archive, key: str, axis: int) -> int:
    if not (shape := archive.member(key).shape):
        raise ValueError(f"its {key!r} is a scalar, not an array")
    return shape[axis]

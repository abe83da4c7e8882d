"""Sparse arrays in files and checkpoints."""

import os
from pathlib import Path

from jax.typing import DTypeLike

from jsparse._arrays import CooArray, CsrArray, SparseArray
from jsparse._core.files import replacing
from jsparse._core.inputs import as_dtype
from jsparse._interop.checks import require_on_host
from jsparse.io import _matrix_market, _npz
from jsparse.io._state import from_state, to_state

__all__ = ["from_state", "load", "save", "to_state"]


def load(path: str | os.PathLike[str], dtype: DTypeLike | None = None) -> CooArray | CsrArray:
    """Read Matrix Market, plain or gzipped, SciPy's `.npz`, or jsparse's. The content tells which.

    Values are converted to `dtype`, or else to JAX's active precision. One that would overflow
    raises a `ValueError`, as does a damaged file. One that becomes 0 gives a `RuntimeWarning`.
    """
    wanted = None if dtype is None else as_dtype("load", "dtype", dtype)
    with Path(path).expanduser().open("rb") as file:
        reader = _npz if file.read(2) == b"PK" else _matrix_market
        file.seek(0)
        try:
            return reader.read(file, wanted)
        except (ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"cannot load {path}: {error}") from None


def save(path: str | os.PathLike[str], x: SparseArray) -> None:
    """Write `.mtx`, `.mtx.gz` or `.npz`, without padding. If it fails, any old file stays whole.

    A plain matrix goes into SciPy's `.npz`, and anything that SciPy cannot hold into jsparse's.
    """
    require_on_host("save", x)
    path = Path(path).expanduser()
    name = path.name.lower()
    if not name.endswith((".mtx", ".mtx.gz", ".npz")):
        raise ValueError(f"save: the path must end in .mtx, .mtx.gz or .npz, got {path}")
    if x.ndim != 2 and not name.endswith(".npz"):
        raise ValueError(f"save: Matrix Market holds matrices, not shape {x.shape}. Use .npz.")
    with replacing(path) as file:
        if name.endswith(".npz"):
            _npz.write(file, x)
        else:
            _matrix_market.write(file, x, compress=name.endswith(".gz"))

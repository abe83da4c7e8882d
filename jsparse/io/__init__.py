"""Sparse arrays in files and checkpoints."""

import itertools
import os
from pathlib import Path

from jax.typing import DTypeLike

from jsparse._arrays import CooArray, CsrArray, SparseArray
from jsparse._core.files import replacing
from jsparse._core.inputs import as_dtype
from jsparse._interop.checks import require_on_host
from jsparse.io import _harwell_boeing, _matrix_market, _npz
from jsparse.io._errors import naming_the_file
from jsparse.io._lists import load_edges, load_tns
from jsparse.io._state import from_state, to_state
from jsparse.io._text import blocks_of_lines

__all__ = ["from_state", "load", "load_edges", "load_tns", "save", "to_state"]


def load(path: str | os.PathLike[str], dtype: DTypeLike | None = None) -> CooArray | CsrArray:
    """Read a sparse array from a file.

    The file may be Matrix Market or Harwell-Boeing, plain or gzipped, or an `.npz` from SciPy,
    pydata/sparse or jsparse. The format is detected from the content.

    Values are converted to `dtype`, or by default to JAX's active precision. A value that would
    overflow raises a `ValueError`, as does a damaged file. A value that becomes 0 gives a
    `RuntimeWarning`.

    Example:
      >>> import scipy.sparse
      >>> scipy.sparse.save_npz("swap.npz", scipy.sparse.csr_array([[0.0, 1.0], [1.0, 0.0]]))
      >>> jsparse.io.load("swap.npz")
      CsrArray(float32[2, 2], nnz=2, capacity=2, {(0, 1): 1.0, (1, 0): 1.0})
    """
    wanted = None if dtype is None else as_dtype("load", "dtype", dtype)
    with Path(path).expanduser().open("rb") as file, naming_the_file(path):
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        if is_zip:
            return _npz.read(file, wanted)
        with blocks_of_lines(file) as blocks:
            start = next(blocks, b"")
            reader = _harwell_boeing if _harwell_boeing.recognises(start) else _matrix_market
            return reader.read(itertools.chain([start], blocks), wanted)


def save(path: str | os.PathLike[str], x: SparseArray) -> None:
    """Write `x`, without its padding, to a file whose name ends in `.mtx`, `.mtx.gz` or `.npz`.

    An `.npz` file has SciPy's format for a plain matrix, and jsparse's for anything that SciPy
    cannot hold. If writing fails, any existing file is left as it was.

    Example:
      >>> jsparse.io.save("vector.npz", jsparse.to_sparse_coo([2.0, 0.0, -3.0], capacity=4))
      >>> jsparse.io.load("vector.npz")
      CooArray(float32[3], nnz=2, capacity=2, {0: 2.0, 2: -3.0})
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

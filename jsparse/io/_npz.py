"""`.npz` files: SciPy's, and jsparse's, which hold an array's state. Neither has pickles."""

import math
import zipfile
import zlib
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse

from jsparse._arrays import SparseArray
from jsparse._interop.scipy import from_scipy, to_scipy
from jsparse._limits import require_index
from jsparse.io._state import FORMAT_KEY, array_of, state_of

_MOST_INFLATION = 1100  # Deflate cannot shrink data by more.


def _require_honest_sizes(file: BinaryIO) -> None:
    """NumPy allocates what an array's header promises before it reads."""
    size = file.seek(0, 2)
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                is_old = np.lib.format.read_magic(stream) == (1, 0)
                header = (
                    np.lib.format.read_array_header_1_0
                    if is_old
                    else np.lib.format.read_array_header_2_0
                )
                shape, _, dtype = header(stream)
            if math.prod(shape) * dtype.itemsize > min(member.file_size, size * _MOST_INFLATION):
                raise ValueError(
                    f"{member.filename} promises the shape {shape}, which the file is too small for"
                )


def _from_scipys(file: BinaryIO, dtype: np.dtype | None) -> Any:
    matrix = scipy.sparse.load_npz(file)
    require_index("its header", "a size", max(matrix.shape))
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    # A few bytes of CSC can promise more rows than there is memory for offsets.
    is_nearly_empty = matrix.format != "csr" and matrix.shape[0] > 100 * matrix.nnz + 10**7
    return from_scipy(matrix.tocoo() if is_nearly_empty else matrix, dtype)


def read(file: BinaryIO, dtype: np.dtype | None) -> Any:
    try:
        _require_honest_sizes(file)
        file.seek(0)
        with np.load(file) as arrays:
            if FORMAT_KEY in arrays:
                return array_of(arrays, dtype)
            if "format" not in arrays:
                raise ValueError(f"it holds no sparse array, only the keys {list(arrays)}")
        file.seek(0)
        return _from_scipys(file, dtype)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError) as error:
        raise ValueError(f"the .npz is cut off or damaged: {error}") from None


def write(file: BinaryIO, x: SparseArray) -> None:
    is_half = x.dtype.itemsize == 2 and x.dtype.kind not in "iu"
    if x.ndim == x.sparse_dim() == 2 and not is_half:
        scipy.sparse.save_npz(file, to_scipy(x))
    else:
        np.savez_compressed(file, **state_of(x.thaw().with_capacity(None)))

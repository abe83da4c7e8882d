"""Matrix Market files. SciPy parses them, once the text is tidied and checked."""

import codecs
import contextlib
import gzip
import io
import re
import zlib
from typing import Any, BinaryIO

import numpy as np
import scipy.io
import scipy.sparse

from jsparse._arrays import SparseArray
from jsparse._interop.scipy import from_scipy, to_scipy
from jsparse._limits import require_index

_COMMENT = re.compile(rb"%[^\n]*")
_REAL = rb"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|inf(?:inity)?|nan)"
_VALUES = {
    "pattern": [],
    "complex": [_REAL] * 2,
    "integer": [rb"[-+]?\d++"],
    "unsigned-integer": [rb"\+?\d++"],
}
_HUGE = re.compile(rb"e\+?0*(?:309|3[1-9]\d|[4-9]\d\d|[1-9]\d{3})")
_TIDY = bytes.maketrans(b"\r\t\x0c\x1adD", b"\n   ee")  # Fortran writes 1.5D+03.


def _decoded(data: bytes) -> bytes:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (EOFError, OSError, zlib.error) as error:
            raise ValueError(f"its gzip data is cut off or damaged: {error}") from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16").encode()
    return data.removeprefix(codecs.BOM_UTF8).lstrip()


def _promised_lines(rows: int, cols: int, entries: int, format: str, symmetry: str) -> int:
    require_index("its header", "a size", max(rows, cols))
    if symmetry != "general" and rows != cols:
        raise ValueError(f"its header calls a {rows} x {cols} matrix {symmetry}")
    if format == "coordinate":
        return entries
    return {"general": rows * cols, "skew-symmetric": rows * (rows - 1) // 2}.get(
        symmetry, rows * (rows + 1) // 2
    )


def _require_entries(lines: bytes, promised: int, format: str, field: str) -> None:
    """SciPy would read `1,5` as 1, and would allocate whatever the header promises."""
    columns = [rb"\+?\d++"] * 2 * (format == "coordinate") + _VALUES.get(field, [_REAL])
    well_formed = re.match(rb"(?:%s *+\n)*+" % b" ++".join(columns), lines)
    good, found = well_formed.end() if well_formed else 0, lines.count(b"\n")
    if good < len(lines):
        number, line = lines.count(b"\n", 0, good) + 1, lines[good:].partition(b"\n")[0]
        cause = "it is cut off in" if number == found else "it has a malformed"
        raise ValueError(
            f"{cause} entry {number}, {line[:80].decode(errors='replace')!r}: "
            f"a {format} {field} entry is {len(columns)} plain numbers"
        )
    if found != promised:
        cause = (
            "it is cut off, or its header is wrong" if found < promised else "its header is wrong"
        )
        raise ValueError(f"{cause}: {promised} entries are promised, and {found} follow")


def _require_one_triangle(mirrored: Any, symmetry: str) -> None:
    below = scipy.sparse.tril(mirrored, -1)
    count = below.nnz
    below.sum_duplicates()
    if below.nnz < count:
        raise ValueError(f"it is {symmetry}, yet lists an entry or its mirror image twice")


def read(file: BinaryIO, dtype: np.dtype | None) -> Any:
    banner, *rest = re.split(rb"[\r\n]", _decoded(file.read()), maxsplit=1)
    if not banner.lower().startswith(b"%%matrixmarket"):
        raise ValueError(
            "it is neither an .npz nor Matrix Market, which starts with %%MatrixMarket"
        )
    body = _COMMENT.sub(b"", b"".join(rest).translate(_TIDY)).lower()
    sizes, _, lines = (re.sub(rb"\n[ \n]+", b"\n", body + b"\n").lstrip()).partition(b"\n")
    if not sizes:
        raise ValueError("it is cut off before the line of sizes")
    header = b"%%MatrixMarket" + banner[14:].lower() + b"\n" + sizes + b"\n"
    rows, cols, entries, format, field, symmetry = scipy.io.mminfo(io.BytesIO(header))
    _require_entries(lines, _promised_lines(rows, cols, entries, format, symmetry), format, field)
    matrix = scipy.io.mmread(io.BytesIO(header + lines.replace(b"+", b"")), spmatrix=False)
    matrix = scipy.sparse.coo_array(matrix)
    if np.isinf(matrix.data).any() and (b"inf" not in lines or _HUGE.search(lines)):
        raise ValueError("it holds a value that is too large for float64")
    if symmetry != "general":
        _require_one_triangle(matrix, symmetry)
    return from_scipy(matrix, dtype)


def write(file: BinaryIO, x: SparseArray, compress: bool) -> None:
    matrix = to_scipy(x)
    matrix = matrix.astype(np.int32) if matrix.dtype == bool else matrix
    with (
        gzip.GzipFile(fileobj=file, mode="wb") if compress else contextlib.nullcontext(file) as out
    ):
        scipy.io.mmwrite(out, matrix, symmetry="general")

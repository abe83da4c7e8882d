"""Matrix Market files. Reading one takes memory for the entries that it holds, not for its text."""

import contextlib
import gzip
import warnings
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import scipy.io
import scipy.sparse

from jsparse._arrays import SparseArray
from jsparse._interop.scipy import from_scipy, to_scipy
from jsparse.io import _matrix_market_syntax as syntax
from jsparse.io._matrix_market_syntax import Header

_Triplets = tuple[np.ndarray, np.ndarray, np.ndarray]
_FIELD_OF_KIND = {"f": "real", "c": "complex", "i": "integer", "u": "unsigned-integer"}


def _array_positions(header: Header, ordinals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The array format goes down each column: all of it, or its part in the lower triangle."""
    height = header.shape[0]
    if header.symmetry == "general":
        cols, rows = np.divmod(ordinals, height)
        return rows, cols
    ends = np.cumsum(np.arange(height - (header.symmetry == "skew-symmetric"), 0, -1))
    cols = np.searchsorted(ends, ordinals, side="right")
    return height - (ends[cols] - ordinals), cols


def _listed_entries(header: Header, blocks: Iterator[bytes]) -> _Triplets:
    all_values, all_places = [], []
    found, lost, first_lost = 0, 0, b""
    for block in blocks:
        lines, count = syntax.plain_entries(header, block, found)
        # Lines past the promised ones are only counted, for the error.
        if found + count <= header.promised:
            parsed = syntax.parse(header, lines, count, found)
            values = parsed.ravel() if header.format == "array" else parsed.data
            if zeroed := syntax.lost_to_float64(header, lines, values):
                lost, first_lost = lost + len(zeroed), first_lost or zeroed[0]
            if header.format == "array":
                all_places.append(found + np.flatnonzero(values))
                all_values.append(values[values != 0])
            else:
                all_places.append(np.stack(parsed.coords))
                all_values.append(values)
        found += count
    if found != header.promised:
        cause = "it is cut off, or its header" if found < header.promised else "its header"
        raise ValueError(
            f"{cause} is wrong: {header.size_line} promises {header.promised} entries, "
            f"and {found} follow"
        )
    if lost:
        message = f"load: {lost} values, such as {syntax.quoted(first_lost)}, are 0 in float64"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    if not found:
        return np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, header.dtype)
    places = np.concatenate(all_places, axis=-1)
    rows, cols = _array_positions(header, places) if header.format == "array" else places
    return np.asarray(rows, np.int32), np.asarray(cols, np.int32), np.concatenate(all_values)


def _mirror_images(values: np.ndarray, symmetry: str) -> np.ndarray:
    if symmetry != "skew-symmetric":
        return values.conj() if symmetry == "hermitian" else values
    negated = -values
    if values.dtype.kind in "iu" and (wrapped := np.sign(values) * np.sign(negated) > 0).any():
        raise ValueError(
            f"it is skew-symmetric and holds {values[wrapped][0]}, "
            f"whose negative {values.dtype} cannot hold"
        )
    return negated


def _require_one_triangle(rows: np.ndarray, cols: np.ndarray, header: Header) -> None:
    size = header.shape[0]
    places = np.sort(np.maximum(rows, cols).astype(np.int64) * size + np.minimum(rows, cols))
    if (twice := places[1:] == places[:-1]).any():
        row, col = divmod(int(places[twice.argmax()]), size)
        raise ValueError(
            f"it is {header.symmetry}, yet lists the entry at row {row + 1}, column {col + 1} "
            "or its mirror image twice"
        )


def read(blocks: Iterator[bytes], dtype: np.dtype | None) -> Any:
    header, entries = syntax.split_header(blocks)
    rows, cols, values = _listed_entries(header, entries)
    if header.symmetry != "general":
        mirrored = rows != cols
        _require_one_triangle(rows[mirrored], cols[mirrored], header)
        values = np.append(values, _mirror_images(values[mirrored], header.symmetry))
        rows, cols = np.append(rows, cols[mirrored]), np.append(cols, rows[mirrored])
    return from_scipy(scipy.sparse.coo_array((values, (rows, cols)), shape=header.shape), dtype)


def write(file: BinaryIO, x: SparseArray, compress: bool) -> None:
    matrix = to_scipy(x)
    matrix = matrix.astype(np.int32) if matrix.dtype == bool else matrix
    with (
        gzip.GzipFile(fileobj=file, mode="wb") if compress else contextlib.nullcontext(file) as out
    ):
        if matrix.nnz:
            scipy.io.mmwrite(out, matrix, symmetry="general")
        else:  # SciPy would call it real, whatever its dtype.
            field = _FIELD_OF_KIND[matrix.dtype.kind]
            banner = f"%%MatrixMarket matrix coordinate {field} general"
            out.write(f"{banner}\n{x.shape[0]} {x.shape[1]} 0\n".encode())

"""Harwell-Boeing files, through SciPy's reader, which trusts a file more than it should."""

import io
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.io

from jsparse._core.limits import require_index
from jsparse.io._stored_matrices import from_stored

_HEADER = re.compile(rb"(?!\s*%+matrixmarket).*\n[ \d]+\n[a-z]{3} [ \d]+\n", re.IGNORECASE)
_LACKED = (
    {"C": "complex", "P": "pattern-only", "Q": "pattern-only"},
    {"S": "symmetric", "H": "Hermitian", "Z": "skew-symmetric"},
    {"E": "elemental"},
)
_ADVICE = "Convert it to Matrix Market, or download that form of it."


def recognises(start: bytes) -> bool:
    return _HEADER.match(start) is not None


def _require_readable_kind(kind: str, line_counts: list[int]) -> None:
    lacked = [names[letter] for letter, names in zip(kind, _LACKED, strict=True) if letter in names]
    if any(line_counts[4:]):
        lacked.append("followed by right-hand sides")
    if lacked:
        raise ValueError(
            f"it is Harwell-Boeing of type {kind}, which is {' and '.join(lacked)}. SciPy's reader "
            "takes only real or integer matrices that are stored whole and assembled, with no "
            f"right-hand sides. {_ADVICE}"
        )


def _section(lines: Iterator[str], name: str, line_count: int, number_count: int) -> str:
    """One array on one line. SciPy would misread lines that are not as wide as their format."""
    taken = list(itertools.islice(lines, line_count))
    if len(taken) < line_count:
        raise ValueError(
            f"it is cut off: its header promises {line_count} lines of {name}, "
            f"and {len(taken)} follow"
        )
    if (found := sum(len(line.split()) for line in taken)) != number_count:
        raise ValueError(
            f"its header promises {number_count} {name}, and {found} follow. It is damaged, or has "
            f"numbers with no space between them, which SciPy's reader cannot part. {_ADVICE}"
        )
    return " ".join(taken).upper().replace("D", "E")


def read(blocks: Iterator[bytes], dtype: np.dtype | None) -> Any:
    lines = (line.decode() for block in blocks for line in block.splitlines())
    _, counts, sizes, formats = (next(lines, "") for _ in range(4))
    kind, line_counts = sizes[:3].upper(), [int(word) for word in counts.split()]
    _require_readable_kind(kind, line_counts)
    if len(line_counts) < 4 or len(sizes.split()) < 4:
        raise ValueError(f"its Harwell-Boeing header lacks a count: {counts!r} and {sizes!r}")
    rows, cols, count = map(int, sizes.split()[1:4])
    require_index("its Harwell-Boeing header", "a size", max(rows, cols, count))
    needed = {"column pointers": cols + 1, "row indices": count, "values": count}
    sections = [
        _section(lines, name, line_count, needed[name])
        for name, line_count in zip(needed, line_counts[1:4], strict=True)
    ]
    if any(line.strip() for line in lines):
        raise ValueError(f"it goes on after the {sum(line_counts[1:4])} lines that it promises")
    # Fortran applies a scale factor only to a number that has no exponent.
    if re.search("[1-9]P", formats.upper()) and sections[2].count("E") != count:
        raise ValueError(f"SciPy's reader lacks the scale factor in {formats.strip()!r}. {_ADVICE}")
    header = [  # SciPy goes by the spaces between numbers, so any format of the right type serves.
        " " * 80,
        f"{3:14}" + f"{1:14}" * 3,
        # A rectangular matrix is stored as an unsymmetric one is.
        f"{kind[0] + kind[1].replace('R', 'U') + kind[2]:14}{rows:14}{cols:14}{count:14}{0:14}",
        f"(1I9) (1I9) {'(1I9)' if kind[0] == 'I' else '(1E9.1)'}",
    ]
    try:
        with warnings.catch_warnings():
            # Before NumPy 2.3, text that is no number only gives this warning.
            warnings.filterwarnings("error", "string or file could not", DeprecationWarning)
            text = io.StringIO("\n".join([*header, *sections]))
            matrix = scipy.io.hb_read(text, spmatrix=False)
        if matrix.nnz != count or (np.diff(matrix.indptr) < 0).any():
            raise ValueError(f"its column pointers do not rise from 1 to {count + 1}")
        matrix.check_format(full_check=True)
    except (ValueError, DeprecationWarning) as error:
        raise ValueError(f"its Harwell-Boeing data is damaged: {error}") from None
    return from_stored(matrix, dtype)

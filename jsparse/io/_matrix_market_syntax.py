"""The lines of a Matrix Market file: its header, and its entries a block at a time.

SciPy turns digits into numbers, and sees only lines that were checked: it would read `1,5` as 1.
"""

import decimal
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.io

from jsparse._core.limits import require_index

_DIGITS = rb"\+?\d++"
_REAL = rb"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:[ed][-+]?\d++)?|inf(?:inity)?|nan)"
_NUMBER = re.compile(_REAL)
_NOT_ZERO = re.compile(rb"[-+0.]*+[1-9]")
_TINY_EXPONENT = re.compile(rb"e-\d{3}")
_COMMENTS = re.compile(rb"%[^\n]*+(?:[ \n]*+%[^\n]*+)*+")
_BLANK_LINES = re.compile(rb"\n\s+")
_TO_BLANKS = bytes.maketrans(b"\t\x0c\x1a", b"   ")


class _Field(NamedTuple):
    dtype: type
    columns: dict[str, bytes]  # What each holds, and the spelling that SciPy reads correctly.


_FIELDS = {
    "real": _Field(np.float64, {"value": _REAL}),
    "double": _Field(np.float64, {"value": _REAL}),
    "complex": _Field(np.complex128, {"real part": _REAL, "imaginary part": _REAL}),
    "integer": _Field(np.int64, {"value": rb"[-+]?\d++"}),
    "unsigned-integer": _Field(np.uint64, {"value": _DIGITS}),
    "pattern": _Field(np.float64, {}),
}
_BANNER_WORDS = {
    "object": ("matrix",),
    "format": ("coordinate", "array"),
    "field": tuple(_FIELDS),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}


class Header(NamedTuple):
    format: str
    field: str
    symmetry: str
    shape: tuple[int, int]
    promised: int
    size_line: str  # Quoted in errors: where it is missing, the first entry is taken for it.

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(_FIELDS[self.field].dtype)

    @property
    def columns(self) -> dict[str, bytes]:
        indices = {"row": _DIGITS, "column": _DIGITS} if self.format == "coordinate" else {}
        return indices | _FIELDS[self.field].columns


def quoted(text: bytes) -> str:
    text = text.strip()
    return repr(text[:80].decode(errors="replace") + "..." * (len(text) > 80))


def _whole(number: bytes) -> decimal.Decimal | None:
    """The exact value of `12`, `12.0` or `1.2e+01`, and None if it is not a whole number."""
    if not _NUMBER.fullmatch(number):
        return None
    value = decimal.Decimal(number.replace(b"d", b"e").decode(), decimal.Context(traps=[]))
    return value if value.is_finite() and value == value.to_integral_value() else None


def _banner_words(banner: bytes) -> list[str]:
    mark, *words = banner[:1000].lower().decode(errors="replace").split() or [""]
    if mark not in ("%%matrixmarket", "%matrixmarket"):
        start = f"starts with {quoted(banner[:30])}" if banner else "is empty"
        raise ValueError(
            f"it {start}, so it is neither an .npz nor Matrix Market, "
            "which starts with %%MatrixMarket and may be gzipped, nor Harwell-Boeing. "
            "For a plain list of entries, call load_edges or load_tns."
        )
    for (role, known), word in zip(_BANNER_WORDS.items(), [*words, *[""] * 4], strict=False):
        if word not in known:
            found = f"has the {role} {word!r}" if word else f"lacks the {role}"
            raise ValueError(f"its banner {found}, which must be {' or '.join(known)}")
    if words[1:3] == ["array", "pattern"]:
        raise ValueError("its banner says array pattern, but a pattern needs the coordinate format")
    return words[1:4]


def _header(format: str, field: str, symmetry: str, line: bytes) -> Header:
    names = ["rows", "columns", "entries"][: 3 if format == "coordinate" else 2]
    sizes: list[Any] = [_whole(word) for word in line.split(maxsplit=len(names))]
    if len(sizes) != len(names) or not all(n is not None and 0 <= n < 2**63 for n in sizes):
        raise ValueError(
            f"its size line is missing or malformed: the {format} format needs the counts of "
            f"{', '.join(names)} before the first entry, but has {quoted(line)}"
        )
    rows, cols, *entries = map(int, sizes)
    size_line = f"its size line {quoted(line)}"
    require_index(size_line, "a size", max(rows, cols))
    if symmetry != "general" and rows != cols:
        raise ValueError(f"it is {symmetry}, but {size_line} is not that of a square matrix")
    if format == "coordinate":
        promised = entries[0]
    elif symmetry == "general":
        promised = rows * cols
    else:
        promised = rows * (rows + 1) // 2 - rows * (symmetry == "skew-symmetric")
    return Header(format, field, symmetry, (rows, cols), promised, size_line)


def _tidy(block: bytes) -> bytes:
    lines = block.translate(_TO_BLANKS)
    lines = _COMMENTS.sub(b"", lines) if b"%" in lines else lines
    return _BLANK_LINES.sub(b"\n", lines).lstrip().lower()


def _first_line(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    line, _, rest = next(filter(None, map(bytes.lstrip, blocks)), b"").partition(b"\n")
    return line, itertools.chain([rest], blocks)


def split_header(blocks: Iterator[bytes]) -> tuple[Header, Iterator[bytes]]:
    """The header, and blocks that hold one entry on each line and nothing else."""
    banner, blocks = _first_line(blocks)
    format, field, symmetry = _banner_words(banner)
    size_line, blocks = _first_line(map(_tidy, blocks))
    if not size_line:
        raise ValueError("it is cut off before its size line")
    return _header(format, field, symmetry, size_line), filter(None, blocks)


def _plain_number(header: Header, column: str, number: bytes) -> bytes:
    if not _NUMBER.fullmatch(number):
        raise ValueError(f"its {column} is not a plain number")
    if header.columns[column] == _REAL:
        return number
    if column == "value":
        least, most = np.iinfo(header.dtype).min, np.iinfo(header.dtype).max
        reason = f"the field {header.field} is read as {header.dtype}"
    else:
        least, most = 1, header.shape[column == "column"]
        reason = f"indices count from 1, and {header.size_line} bounds them"
    if (value := _whole(number)) is None:
        raise ValueError(f"its {column} is not a whole number, but {reason}")
    if not least <= value <= most:
        raise ValueError(f"its {column} is out of the range {least} to {most}: {reason}")
    return b"%d" % int(value)


def _stops_early(numbers: list[bytes], needed: int) -> bool:
    """Whether more digits or more numbers are all that an entry lacks."""
    if len(numbers) > needed or not all(map(_NUMBER.fullmatch, numbers[:-1])):
        return False
    if _NUMBER.fullmatch(numbers[-1]):
        return len(numbers) < needed
    return bool(_NUMBER.fullmatch(numbers[-1] + b"0"))


def _plain_entry(header: Header, line: bytes, ordinal: int) -> bytes:
    """`line` as SciPy can read it, or else an error that says what is wrong with it."""
    columns = header.columns
    numbers = line.split(maxsplit=len(columns))
    if not line.endswith(b"\n") and _stops_early(numbers, len(columns)):
        raise ValueError(f"it is cut off in entry {ordinal}, {quoted(line)}")
    try:
        if len(numbers) != len(columns):
            raise ValueError(
                f"by the banner, {header.format} {header.field}, an entry is these numbers "
                f"with blanks between: {', '.join(columns)}"
            )
        pairs = zip(columns, numbers, strict=True)
        return b" ".join(_plain_number(header, *pair) for pair in pairs) + b"\n"
    except ValueError as error:
        raise ValueError(f"it has a malformed entry {ordinal}, {quoted(line)}: {error}") from None


def plain_entries(header: Header, lines: bytes, before: int) -> tuple[bytes, int]:
    """`lines` as SciPy can read them, and their count. `before` entries came earlier."""
    plain_run = re.compile(rb"(?:%s *+\n)*+" % b" ++".join(header.columns.values()))
    pieces, start, count = [], 0, 0
    while start < len(lines):
        run = plain_run.match(lines, start)
        end = run.end() if run else start
        pieces.append(lines[start:end])
        count += lines.count(b"\n", start, end)
        start = lines.find(b"\n", end) + 1 or len(lines)
        if end < start:
            count += 1
            pieces.append(_plain_entry(header, lines[end:start], before + count))
    # Fortran writes 1.5D+03. SciPy reads neither its D nor a leading plus.
    return b"".join(pieces).replace(b"d", b"e").replace(b"+", b""), count


def parse(header: Header, lines: bytes, count: int, before: int) -> Any:
    """Plain entries as a COO array, or as a column of values if the format is array."""
    sizes = f"{count} 1" if header.format == "array" else "{} {} {}".format(*header.shape, count)
    start = f"%%MatrixMarket matrix {header.format} {header.field} general\n{sizes}\n"
    try:
        return scipy.io.mmread(io.BytesIO(start.encode() + lines), spmatrix=False)
    except (ValueError, OverflowError):
        # A number is out of range, and SciPy does not say which.
        for ordinal, line in enumerate(lines.splitlines(keepends=True), before + 1):
            _plain_entry(header, line, ordinal)
        raise


def lost_to_float64(header: Header, lines: bytes, values: np.ndarray) -> list[bytes]:
    """The numbers in `lines` that became 0 in `values`. One that became infinite is an error."""
    if header.dtype.kind in "iu":
        return []
    parts = values.view(np.float64)
    overflowed = np.isinf(parts).any() and np.isinf(parts).sum() > lines.count(b"inf")
    # Below 1e-323 a number needs a long exponent or a long run of zeros.
    may_underflow = not parts.all() and (_TINY_EXPONENT.search(lines) or b"0" * 200 in lines)
    if not (overflowed or may_underflow):
        return []
    table = np.array(lines.split(), object).reshape(len(values), -1)
    numbers = table[:, 2 * (header.format == "coordinate") :].ravel()
    for number in filter(_NOT_ZERO.match, numbers[np.isinf(parts)]):
        raise ValueError(f"it holds {quoted(number)}, which is too large for float64")
    return list(filter(_NOT_ZERO.match, numbers[parts == 0]))

"""Text with one entry on each line: its indices, and then perhaps a value."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jsparse._core.limits import MAX_INDEX
from jsparse.io._text import blocks_of_lines

_BLANKS = " \t,;\x0c\x1a"  # A spreadsheet writes an empty row as its separators alone.
_TWO_INDICES = re.compile(r'[\s"]*\d+[\s,;"]+\d')


def _quoted(line: str) -> str:
    return repr(line[:80] + "..." * (len(line) > 80))


@dataclasses.dataclass
class Table:
    """A file's rows of numbers. An error names the line that caused it."""

    path: Path
    skiprows: int
    for_further_columns: str = ""  # The advice if the first line has indices and then other text.
    place: tuple[int, str] = (0, "")  # The line that was read last, and its number.

    def _lines(self) -> Iterator[str]:
        with self.path.open("rb") as file, blocks_of_lines(file) as blocks:
            lines = (line for b in blocks for line in b.decode().removesuffix("\n").split("\n"))
            for self.place in itertools.islice(enumerate(lines, 1), self.skiprows, None):  # noqa: B020
                if (start := self.place[1].lstrip(_BLANKS)) and start[0] not in "#%":
                    yield self.place[1].rstrip(_BLANKS)
                elif start.lstrip("%")[:12].lower() == "matrixmarket":
                    raise ValueError("it is Matrix Market, which jsparse.io.load reads")

    def _fault(self, row: int, problem: str) -> ValueError:
        line = next(itertools.islice(self._lines(), row, None))
        return ValueError(f"line {self.place[0]}, {_quoted(line)}, {problem}")

    def numbers(self, columns: int | None = None) -> np.ndarray:
        """The first `columns` of each row, or all. Float64 holds every index exactly."""
        lines = self._lines()
        if (first := next(lines, None)) is None:
            return np.zeros((0, 0))
        start, data = self.place[0], first.partition("#")[0]
        delimiter = next((mark for mark in ";," if mark in data and "\t" not in data), None)
        try:
            table = np.loadtxt(
                itertools.chain([first], lines),
                delimiter=delimiter,
                quotechar='"',
                usecols=None if columns is None else range(columns),
                ndmin=2,
            )
        except ValueError as error:
            if lines.gi_frame is None:  # type: ignore[attr-defined]
                raise  # The file failed, and not one of its lines.
            number, line = self.place
            cause = str(error).partition(" at row")[0]
            is_header = number == start and not _TWO_INDICES.match(line)
            advice = f" If it is a header, pass skiprows={number}." if is_header else ""
            if columns is None and number == start and not is_header:
                advice = self.for_further_columns
            raise ValueError(f"line {number}, {_quoted(line)}: {cause}.{advice}") from None
        return table

    def indices(self, numbers: np.ndarray, base: int, extents: Sequence[int] | None) -> np.ndarray:
        """Columns of indices, as rows that count from 0."""
        indices = numbers - base
        problems = {
            "an index that is not a whole number": indices != np.floor(indices),
            f"an index below base={base}": indices < 0,
            f"an index past the limit of {MAX_INDEX - 1 + base}, so renumber the ids, for example "
            "with np.unique(ids, return_inverse=True)": indices >= MAX_INDEX,
        }
        if extents is not None:
            problem = f"an index outside shape {tuple(extents)}, counting from base={base}"
            problems[problem] = indices >= np.array(extents)
        for problem, is_wrong in problems.items():
            if is_wrong.any():
                raise self._fault(int(is_wrong.any(1).argmax()), f"has {problem}")
        return indices.T.astype(np.int32, order="C")

    def require_exact(self, values: np.ndarray, dtype: np.dtype) -> None:
        """Refuse values that reading them as float64 has changed by more than `dtype` would."""
        if dtype.kind in "iu" and (is_rounded := np.abs(values) >= 2.0**53).any():
            raise self._fault(int(is_rounded.argmax()), "has an integer value of 2**53 or more")
        if (is_infinite := np.isinf(values)).any():
            for row, line in itertools.compress(enumerate(self._lines()), is_infinite):
                if "inf" not in line.lower():
                    raise self._fault(row, "has a value that overflows float64")

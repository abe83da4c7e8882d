"""Finds the frozen square patterns whose entries fill a few diagonals, as those of grids do."""

import dataclasses

import jax
import numpy as np
from jax import Array

from jsparse._core.host import to_device
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows
from jsparse._patterns.index_op import index_op

_MOST_DIAGONALS = 32
_LEAST_FILL = 0.6


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Bands:
    """`source[d * n + row]` is the entry in column `row + offsets[d]`, or -1."""

    source: Array
    offsets: tuple[int, ...] = dataclasses.field(metadata={"static": True})


def bands_of(pattern: Pattern) -> Bands | None:
    """The diagonals of a matrix, or of a batch as one block diagonal matrix, if they suit it."""
    return _bands_of(pattern) if pattern.frozen else None


@index_op(jit=False)
def _bands_of(pattern: Pattern) -> Bands | None:
    rows = as_rows("solve", pattern, tuple(range(len(pattern.shape) - 2)))
    n, lengths = rows.n_rows, np.diff(np.asarray(rows.offsets))
    if not 0 < lengths.max(initial=0) <= _MOST_DIAGONALS:
        return None
    row = np.repeat(np.arange(n, dtype=np.int32), lengths)
    offset = np.asarray(rows.cols)[: len(row)] - row
    offsets = np.unique(offset)
    size = len(offsets) * n
    if len(offsets) > _MOST_DIAGONALS or len(row) < _LEAST_FILL * size or size >= 2**31:
        return None
    source = np.full((len(offsets), n), -1, np.int32)
    source[np.searchsorted(offsets, offset), row] = np.arange(len(row), dtype=np.int32)
    return Bands(to_device(source.ravel()), tuple(offsets.tolist()))

"""Edge lists and FROSTT tensors."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jax.typing import DTypeLike

from jsparse._arrays import CooArray
from jsparse._core.inputs import as_dtype, as_int, converted
from jsparse._ops import construct_checks as checks
from jsparse._ops.construct import sparse_coo_tensor
from jsparse._ops.construct_edges import Duplicates, from_edges, given_extents, require_duplicates
from jsparse.io._errors import naming_the_file
from jsparse.io._tables import Table


def _options(
    op: str, path: Any, skiprows: Any, base: Any, dtype: Any
) -> tuple[Table, int, np.dtype]:
    if (skiprows := as_int(op, "skiprows", skiprows)) < 0:
        raise ValueError(f"{op}: skiprows must not be negative, got {skiprows}")
    wanted = as_dtype(op, "dtype", float if dtype is None else dtype)
    return Table(Path(path).expanduser(), skiprows), as_int(op, "base", base), wanted


def _values(op: str, table: Table, column: np.ndarray, dtype: np.dtype) -> np.ndarray:
    table.require_exact(column, dtype)
    return converted(op, "the file", np.ascontiguousarray(column), dtype)


def load_edges(
    path: str | os.PathLike[str],
    num_nodes: int | None = None,
    *,
    shape: Sequence[int] | None = None,
    base: int = 0,
    weighted: bool | None = None,
    duplicates: Duplicates = "sum",
    skiprows: int = 0,
    dtype: DTypeLike | None = None,
) -> CooArray:
    """Read an edge list, such as SNAP's, as the COO matrix that `from_edges` would build.

    Each line holds a source, a target and perhaps a weight, with spaces, tabs, commas or semicolons
    between them. Blank lines and lines that start with `#` or `%` are skipped. The file may be
    gzipped.

    Args:
      path: The file.
      num_nodes, shape, duplicates: These are as for `from_edges`.
      base: The number that the file gives to the first node.
      weighted: True takes the third column for the weight, and False gives every edge the weight
        1. Both ignore any further columns. By default a third column is the weight, and a fourth
        is an error.
      skiprows: The number of lines to skip at the start, such as a header.
      dtype: The dtype of the weights, by default JAX's default floating-point type.

    Example:
      >>> np.savetxt("ring.txt", [[1, 2], [2, 3], [3, 1]], "%d", header="From To")
      >>> jsparse.io.load_edges("ring.txt", base=1)
      CooArray(float32[3, 3], nnz=3, capacity=3, {(0, 1): 1.0, (1, 2): 1.0, (2, 0): 1.0})
    """
    op = "load_edges"
    require_duplicates(op, duplicates)
    extents = given_extents(op, num_nodes, shape)
    table, base, wanted = _options(op, path, skiprows, base, dtype)
    table.for_further_columns = " To ignore further columns, pass weighted=True or weighted=False."
    with naming_the_file(path):
        numbers = table.numbers(None if weighted is None else 2 + bool(weighted))
        if not len(numbers):
            if extents is None:
                raise ValueError("it holds no edges. For a graph without any, pass num_nodes=.")
            numbers = np.zeros((0, 2))
        if (width := numbers.shape[1]) not in (2, 3):
            advice = table.for_further_columns * (width > 3)
            raise ValueError(
                f"its lines have {width} columns, where an edge has a source, a target and "
                f"perhaps a weight.{advice}"
            )
        edges = table.indices(numbers[:, :2], base, extents)
        weights = _values(op, table, numbers[:, 2] if width == 3 else np.ones(len(numbers)), wanted)
        return from_edges(edges, weights, shape=extents, duplicates=duplicates)


def load_tns(
    path: str | os.PathLike[str],
    shape: Sequence[int] | None = None,
    *,
    base: int = 1,
    skiprows: int = 0,
    dtype: DTypeLike | None = None,
) -> CooArray:
    """Read a tensor in FROSTT's `.tns` format as a COO array.

    Each line holds one index for each axis, and then a value. Duplicates are summed. Separators,
    comments and compression are as for `load_edges`.

    Args:
      path: The file.
      shape: By default each axis ends at its largest index, because the format holds no shape.
      base: The first index of each axis, which is 1 in FROSTT's files.
      skiprows, dtype: These are as for `load_edges`.

    Example:
      >>> np.savetxt("small.tns", [[1, 1, 2, 0.5], [2, 3, 1, 4.0]], "%g")
      >>> jsparse.io.load_tns("small.tns")
      CooArray(float32[2, 3, 2], nnz=2, capacity=2, {(0, 0, 1): 0.5, (1, 2, 0): 4.0})
    """
    op = "load_tns"
    extents = None if shape is None else checks.as_shape(op, shape)
    table, base, wanted = _options(op, path, skiprows, base, dtype)
    with naming_the_file(path):
        numbers = table.numbers()
        if not len(numbers):
            if extents is None:
                raise ValueError("it holds no entries. For a tensor without any, pass shape=.")
            numbers = np.zeros((0, len(extents) + 1))
        if (rank := numbers.shape[1] - 1) == 0:
            raise ValueError("its lines have 1 column, where an entry has indices and a value")
        if extents is not None and len(extents) != rank:
            raise ValueError(f"its lines have {rank} indices and a value, but shape is {extents}")
        indices = table.indices(numbers[:, :-1], base, extents)
        return sparse_coo_tensor(indices, _values(op, table, numbers[:, -1], wanted), extents)

"""A pattern seen as a matrix of compressed rows: the operand of every row-wise primitive."""

import dataclasses
from typing import Any

import jax
from jax import Array

from jsparse._core.infer_meta import require, require_indices, require_status
from jsparse.kernels.blocks import Blocks
from jsparse.kernels.mosaic.row_reduction import SortedRows
from jsparse.primitives import indexing_patterns


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Rows:
    """Row `r` holds the entries from `offsets[r]` up to `offsets[r + 1]`.

    The fields from `row_of` on follow from the rest. They are given where they cost nothing.
    """

    offsets: Array
    cols: Array
    status: Array | None
    n_cols: int = dataclasses.field(metadata={"static": True})
    row_of: Array | None = None
    cached_transpose: tuple[Array, Array, Array] | None = None  # Offsets, columns and sources.
    transposed_row_of: Array | None = None
    # For the native products, of the rows and of their transpose. Very long rows suit none.
    schedules: tuple[Array | None, Array] | None = None
    # For attention. If the blocks were sought and there are none, the pattern does not suit them.
    blocks: Blocks | None = None
    were_blocks_sought: bool = dataclasses.field(default=False, metadata={"static": True})

    @property
    def n_rows(self) -> int:
        return self.offsets.shape[0] - 1

    @property
    def capacity(self) -> int:
        return self.cols.shape[0]

    def as_keyed(self) -> "Rows":
        """The tuning cache knows a frozen pattern by the transpose that schedules replace."""
        if self.schedules is None:
            return self
        offsets: Any = jax.ShapeDtypeStruct((self.n_cols + 1,), self.offsets.dtype)
        mirror = offsets, self.cols, self.cols
        return dataclasses.replace(self, row_of=self.cols, cached_transpose=mirror, schedules=None)

    def entry_rows(self) -> Array:
        """The row of each entry; `n_rows` for padding."""
        if self.row_of is not None:
            return self.row_of
        return indexing_patterns.entry_rows(self.offsets, capacity=self.capacity)

    def sorted_rows(self) -> SortedRows:
        """What the Mosaic kernels read of the rows."""
        return SortedRows(self.offsets, self.entry_rows(), self.status)

    def transposed(self) -> tuple["Rows", Array]:
        """The transpose, and for each of its entries the one here that it comes from."""
        if self.cached_transpose is None:
            offsets, cols, source, row_of = indexing_patterns.transpose_rows(
                self.offsets, self.cols, n_cols=self.n_cols
            )
        else:
            (offsets, cols, source), row_of = self.cached_transpose, self.transposed_row_of
        return Rows(offsets, cols, self.status, self.n_rows, row_of), source


def require_rows(op: str, rows: Any) -> None:
    require_status(op, rows.status)
    require_indices(op, "offsets", rows.offsets)
    require_indices(op, "cols", rows.cols)
    require(rows.n_rows >= 0, op, "offsets must hold at least a leading 0")

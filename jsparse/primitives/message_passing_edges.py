"""A graph's edges, sorted by each of their ends: the operand of the message primitives."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._core.infer_meta import require, require_indices, require_status
from jsparse.kernels.mosaic.row_reduction import SortedRows
from jsparse.primitives import indexing_patterns
from jsparse.primitives.indexing_masked import gather_or_zero
from jsparse.primitives.indexing_rows import Rows
from jsparse.primitives.indexing_slots import Segments, Slots


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Side:
    """One end of every edge. Edge `e` is at node `index[e]`, which is `size` for padding.

    Node `n` has the *places* from `offsets[n]` up to `offsets[n + 1]`. Place `k` holds the edge
    `order[k]`, whose other end is `others[k]`. A node's edges keep the order that they came in.
    """

    index: Array
    size: int = dataclasses.field(metadata={"static": True})
    offsets: Any = None  # None, with `others`, where the edges have not been sorted.
    others: Any = None
    order: Array | None = None  # None stands for `k` itself. Padding is -1.

    def node_of_places(self) -> Array:
        if self.order is None:
            return self.index
        return jnp.where(self.order >= 0, gather_or_zero(self.index, self.order), self.size)

    def slots(self) -> Slots:
        """Each edge belongs to its node."""
        if self.offsets is None:
            return Slots(self.index)
        segments = Segments(self.offsets, self.node_of_places(), self.order)
        return Slots(self.index, "rising" if self.order is None else "any", segments)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Edges:
    """The receivers are always sorted. The senders of a matrix are sorted only when needed."""

    status: Array | None
    receivers: Side
    senders: Side

    @classmethod
    def of_rows(cls, rows: Rows) -> Self:
        """Each entry of a matrix is an edge from its column to its row."""
        receivers = Side(rows.entry_rows(), rows.n_rows, rows.offsets, rows.cols)
        senders = Side(rows.cols, rows.n_cols, *rows.cached_transpose or ())
        return cls(rows.status, receivers, senders)

    @property
    def capacity(self) -> int:
        return self.receivers.index.shape[0]

    def reversed(self) -> "Edges":
        """The same edges, each going the other way."""
        senders, receivers = self.senders, self.receivers
        if senders.offsets is None:
            offsets, others, order, _ = indexing_patterns.transpose_rows(
                receivers.offsets, receivers.others, n_cols=senders.size
            )
            senders = Side(senders.index, senders.size, offsets, others, order)
        return Edges(self.status, senders, receivers)

    def rows(self) -> Rows:
        """The matrix with a row for each receiver, and an entry for each place."""
        side = self.receivers
        return Rows(
            side.offsets, side.others, self.status, self.senders.size, side.node_of_places()
        )

    def sorted_rows(self) -> SortedRows:
        return self.rows().sorted_rows()


def require_edges(op: str, edges: Any) -> None:
    require_status(op, edges.status)
    sides = edges.receivers, edges.senders
    by_edge = [x for side in sides for x in (side.index, side.others, side.order) if x is not None]
    require_indices(op, "the edges", *by_edge)
    for side in sides:
        if side.offsets is not None:
            require_indices(op, "offsets", side.offsets)
            fits = side.offsets.shape[0] == side.size + 1
            require(fits, op, f"offsets {side.offsets.shape} do not fit {side.size} nodes")

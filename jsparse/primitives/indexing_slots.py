"""Where each entry goes to or comes from: the index operand of `scatter_add` and `gather`."""

import dataclasses
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsparse.primitives import indexing_patterns
from jsparse.primitives.indexing_masked import gather_or_zero


class Segments(NamedTuple):
    """Slot `r` gets the entries `order[k]`, for `k` from `offsets[r]` up to `offsets[r + 1]`."""

    offsets: Array
    row_of: Array  # The slot of each `k`. For the entries that are dropped, the number of slots.
    order: Array | None  # None stands for `k` itself. A dropped entry may be -1.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Slots:
    """Entry `k` belongs to slot `index[k]`, or is dropped if that is out of range.

    In the arrangement "rising", slots never fall and the dropped entries come last. In "distinct",
    no slot has two entries, so a plain scatter is repeatable and needs no segments.
    """

    index: Array
    arrangement: Literal["any", "rising", "distinct"] = dataclasses.field(
        default="any", metadata={"static": True}
    )
    cached_segments: Segments | None = None
    # If `index` is the columns of compressed rows, their offsets. XLA then merges the sort with
    # that of their transpose.
    row_offsets: Array | None = None

    @classmethod
    def of(cls, index: "Slots | Array") -> "Slots":
        """A bare index stands for slots of which nothing is known."""
        return index if isinstance(index, Slots) else cls(index)

    @classmethod
    def distinct(cls, index: Array) -> "Slots":
        return cls(index, "distinct")

    @classmethod
    def of_rows(cls, offsets: Array, row_of: Array) -> "Slots":
        """Each entry of compressed rows belongs to its row."""
        return cls(row_of, "rising", Segments(offsets, row_of, None))

    @classmethod
    def in_order(cls, index: Array, order: Array, size: int) -> "Slots":
        """Slots that rise along `order`, which ends with -1 for the dropped entries."""
        rising = cls(jnp.where(order >= 0, gather_or_zero(index, order), size), "rising")
        return cls(index, cached_segments=rising.segments(size)._replace(order=order))

    @classmethod
    def of_groups(cls, index: Array, order: Array, starts: Array, size: int) -> "Slots":
        """The first `size` slots of `group_coordinates`."""
        padding = (0, size + 1 - starts.shape[0], 0)  # Negative padding cuts.
        offsets = lax.pad(starts, starts[-1], [padding])
        row_of = indexing_patterns.entry_rows(offsets, capacity=index.shape[0])
        return cls(index, cached_segments=Segments(offsets, row_of, order))

    def segments(self, size: int) -> Segments:
        """The entries of each of `size` slots, in the order in which they are given."""
        if self.cached_segments is not None:
            return self.cached_segments
        if self.row_offsets is not None:
            offsets, _, order, row_of = indexing_patterns.transpose_rows(
                self.row_offsets, self.index, n_cols=size
            )
            return Segments(offsets, row_of, order)
        keys = (self.index,)
        if self.arrangement == "rising":
            is_kept = indexing_patterns.within(keys, (size,))
            order, row_of = None, jnp.where(is_kept, self.index, size)
        else:
            order, _, (row_of,) = indexing_patterns.sort_coordinates(keys, extents=(size,))
        return Segments(indexing_patterns.row_offsets(row_of, n_rows=size), row_of, order)

    def with_segments(self, size: int) -> "Slots":
        return dataclasses.replace(self, cached_segments=self.segments(size))

"""What all reductions share: which axes go, how entries are grouped, and the result's layout."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, Self

from jax import Array

from jsparse._arrays import SparseArray
from jsparse._core.inputs import as_axes, as_capacity
from jsparse._ops.construct_conversion import resized
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import to_csr
from jsparse._patterns.guards import raise_if_invalid
from jsparse._patterns.regroup import projected
from jsparse.primitives.indexing_slots import Slots

Axis = int | Sequence[int] | None


@dataclasses.dataclass(frozen=True)
class Reduction:
    """One call of a reduction. A *group* is the entries that go into one entry of the result."""

    op: str
    x: SparseArray
    axes: tuple[int, ...]  # In rising order.
    keepdims: bool
    capacity: int | None

    @classmethod
    def of(cls, op: str, x: SparseArray, axis: Axis, keepdims: bool, capacity: Any) -> Self:
        axes = as_axes(op, "axis", range(x.ndim) if axis is None else axis, x.ndim)
        return cls(op, x, tuple(sorted(axes)), bool(keepdims), as_capacity(op, capacity))

    @property
    def sparse_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in self.axes if axis < self.x.sparse_dim())

    @property
    def block_axes(self) -> tuple[int, ...]:
        """The dense axes that go, as axes of the values."""
        rank = self.x.sparse_dim()
        return tuple(axis - rank + 1 for axis in self.axes if axis >= rank)

    @property
    def kept(self) -> tuple[int | None, ...]:
        """The sparse axes of the result. None is one that stays with size 1."""
        axes = range(self.x.sparse_dim())
        return tuple(
            None if a in self.axes else a for a in axes if self.keepdims or a not in self.axes
        )

    @property
    def group_size(self) -> int:
        """The number of entries in a group that lacks none."""
        return math.prod(self.x.shape[axis] for axis in self.sparse_axes)

    @property
    def block_size(self) -> int:
        """The number of values that one entry gives to one value of the result."""
        return math.prod(self.x.data.shape[axis] for axis in self.block_axes)

    def require_terms(self) -> None:
        for axis in self.axes:
            if self.x.shape[axis] == 0:
                raise ValueError(
                    f"{self.op}: axis {axis} of x {self.x.shape} has length 0, so there is "
                    "nothing to reduce"
                )

    @functools.cached_property
    def groups(self) -> tuple[Pattern, Slots]:
        """The result's pattern, and each entry's slot in it. A dense result has one slot."""
        axes, capacity = (self.kept, self.capacity) if self.kept else ((None,), 1)
        return projected(self.x.pattern, op=self.op, axes=axes, capacity=capacity)

    def result(self, pattern: Pattern, data: Array) -> Any:
        """The array of `data`, which has values for each entry of `pattern` and 0 for padding."""
        sizes = enumerate(self.x.data.shape[1:], 1)
        block = [
            1 if a in self.block_axes else n
            for a, n in sizes
            if self.keepdims or a not in self.block_axes
        ]
        if not self.kept:
            raise_if_invalid(self.op, self.x.pattern, data.dtype)
            return data.reshape(block)
        data = data.reshape(pattern.capacity, *block)
        if not self.sparse_axes:
            return resized(self.x._on(pattern, data), self.capacity)
        is_csr = self.x.pattern.layout == "csr" and len(self.kept) > 1
        return self.x._on(to_csr(self.op, pattern) if is_csr else pattern, data)


def for_each_column(per_entry: Array, like: Array) -> Array:
    """A vector with a number for each entry, in a shape that broadcasts to the values `like`."""
    return per_entry.reshape(per_entry.shape + (1,) * (like.ndim - 1))

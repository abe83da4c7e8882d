"""Which axes a list of indices picks along, and where its own axis goes."""

import dataclasses
from collections.abc import Sequence
from typing import TypeVar

from jsparse._patterns.base import Pattern

Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class Picking:
    """Each pick has an index along all of `axes`. They give way to one new axis, number `at`."""

    axes: tuple[int, ...]
    at: int

    @property
    def is_leading(self) -> bool:
        """Then each pick is one run of entries, and the runs need no sorting."""
        return self.axes == tuple(range(len(self.axes)))

    def is_of_columns(self, pattern: Pattern) -> bool:
        return pattern.layout == "csr" and self.axes == (self.at,) == (len(pattern.shape) - 1,)

    def picked(self, items: Sequence[Item]) -> tuple[Item, ...]:
        return tuple(items[axis] for axis in self.axes)

    def arranged(self, items: Sequence[Item], new: Item) -> tuple[Item, ...]:
        """From one item for each old axis, one for each of the result's."""
        rest = [item for axis, item in enumerate(items) if axis not in self.axes]
        return (*rest[: self.at], new, *rest[self.at :])

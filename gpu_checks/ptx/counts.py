"""What a launch asked of the GPU. These are counts of PTX, which ptxas rewrites, and not times."""

import collections
import dataclasses
from collections.abc import Iterable

import numpy as np

WARP, SECTOR_BYTES, _BANKS = 32, 32, 32


@dataclasses.dataclass
class Counts:
    """The counts of a launch.

    Attributes:
      instructions: For each block, the instructions that its warps issued.
      lanes: Over those instructions, the lanes that were active and had a true predicate.
      global_instructions: As `instructions`, in all, for the accesses to global memory alone.
      global_lanes: As `lanes`, for those accesses.
      sectors_loaded: For each buffer, the distinct 32-byte sectors of each warp's load, summed.
      sectors_stored: The same for stores.
      shared_wavefronts: The passes over shared memory's banks.
      shared_conflicts: How many of those passes are owed to bank conflicts.
    """

    instructions: np.ndarray
    lanes: int = 0
    global_instructions: int = 0
    global_lanes: int = 0
    sectors_loaded: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter
    )
    sectors_stored: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter
    )
    shared_wavefronts: int = 0
    shared_conflicts: int = 0

    @classmethod
    def total(cls, launches: Iterable["Counts"]) -> "Counts":
        """Several launches as one, which has the blocks of all."""
        launches = list(launches)
        total = cls(np.concatenate([counts.instructions for counts in launches]))
        for field in dataclasses.fields(cls)[1:]:
            parts = (getattr(counts, field.name) for counts in launches)
            setattr(total, field.name, sum(parts, getattr(total, field.name)))
        return total

    @property
    def bytes_requested(self) -> int:
        return SECTOR_BYTES * (self.sectors_loaded.total() + self.sectors_stored.total())

    @property
    def lane_share(self) -> float:
        return self.lanes / (WARP * int(self.instructions.sum()))

    @property
    def global_lane_share(self) -> float:
        return self.global_lanes / (WARP * max(self.global_instructions, 1))

    @property
    def imbalance(self) -> float:
        """The instructions of the busiest block over the mean."""
        return float(self.instructions.max() / self.instructions.mean())

    def add_shared_access(self, offsets: np.ndarray, live: np.ndarray, size: int) -> None:
        """The banks serve 128 bytes a pass, so wide accesses go by half or quarter warps."""
        unit = max(size, 4)
        group = _BANKS * 4 // unit
        units, is_new = _distinct(offsets // unit, live, group)
        slots = np.arange(len(units))[:, None] * group + units % group
        passes = np.bincount(slots[is_new], minlength=units.size).reshape(-1, group).max(axis=1)
        self.shared_wavefronts += int(passes.sum())
        self.shared_conflicts += int(passes.sum()) - np.count_nonzero(passes)


def sectors(offsets: np.ndarray, live: np.ndarray) -> int:
    """Each lane's access is aligned and at most 32 bytes long, so it lies in one sector."""
    return int(np.count_nonzero(_distinct(offsets // SECTOR_BYTES, live, WARP)[1]))


def _distinct(values: np.ndarray, live: np.ndarray, group: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted values of each group of lanes, and where each live one first appears."""
    ordered = np.sort(np.where(live, values, -1).astype(np.int32).reshape(-1, group), axis=1)
    is_new = ordered >= 0
    is_new[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    return ordered, is_new

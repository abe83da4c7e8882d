"""The registers of a batch of blocks, and the threads among them that run an instruction."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from gpu_checks.ptx.counts import WARP, Counts
from gpu_checks.ptx.faults import Fault

if TYPE_CHECKING:
    from gpu_checks.ptx.global_memory import GlobalMemory
    from gpu_checks.ptx.shared_memory import SharedMemory

SPECIAL_REGISTERS = (
    "%laneid",
    *(f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"),
)


def junk(shape: int | tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """What is read where nothing was written. All bits are set, which is NaN in any float."""
    return np.invert(np.zeros(shape, dtype))


class Batch:
    """Consecutive blocks that run together. A register is an array of warps by lanes."""

    def __init__(
        self,
        blocks: range,
        grid: tuple[int, int, int],
        block_size: int,
        memory: "GlobalMemory",
        shared: "SharedMemory",
        counts: Counts,
    ) -> None:
        self.blocks, self.grid, self.block_size = blocks, grid, block_size
        self.memory, self.shared, self.counts = memory, shared, counts
        self.warps = len(blocks) * block_size // WARP
        block, thread = np.divmod(np.arange(self.warps * WARP), block_size)
        coordinates = np.unravel_index(block + blocks.start, grid, order="F")
        special = thread % WARP, thread, 0, 0, block_size, 1, 1, *coordinates, *grid
        self.registers = {
            name: np.full(thread.shape, value, np.uint32).reshape(-1, WARP)
            for name, value in zip(SPECIAL_REGISTERS, special, strict=True)
        }


class Threads:
    """The warps of a batch that have a lane in a basic block, as flat arrays of all their lanes.

    Results are computed for idle lanes too. They are dropped in `keep`, once for each basic block.
    """

    def __init__(self, batch: Batch, warps: np.ndarray, active: np.ndarray) -> None:
        self.batch, self.warps, self.active = batch, warps, active.ravel()
        self.size = self.active.size
        self.guard: np.ndarray | None = None  # The predicate of the current instruction.
        self._rows = slice(None) if len(warps) == batch.warps else warps
        self._values: dict[str, np.ndarray] = {}

    @property
    def live(self) -> np.ndarray:
        """The lanes on which the current instruction takes effect."""
        return self.active if self.guard is None else self.active & self.guard

    @contextlib.contextmanager
    def only(self, lanes: np.ndarray) -> Iterator[None]:
        """Narrow the current instruction to some of its lanes."""
        guard, self.guard = self.guard, self.live & lanes
        yield
        self.guard = guard

    @functools.cached_property
    def index(self) -> np.ndarray:
        """Each thread's place in the batch."""
        return (self.warps[:, None] * WARP + np.arange(WARP)).ravel()

    @functools.cached_property
    def block(self) -> np.ndarray:
        """Each thread's block, counted from the batch's first."""
        return self.index // self.batch.block_size

    @functools.cached_property
    def thread(self) -> np.ndarray:
        """Each thread's place in its block."""
        return (self.index % self.batch.block_size).astype(np.int16)

    @functools.cached_property
    def lane(self) -> np.ndarray:
        return self.index % WARP

    def get(self, name: str, bits: np.dtype) -> np.ndarray:
        if (value := self._values.get(name)) is None:
            stored = self.batch.registers.get(name)
            value = junk(self.size, bits) if stored is None else stored[self._rows].ravel().copy()
            self._values[name] = value
        return value

    def set(self, name: str, value: np.ndarray) -> None:
        if self.guard is not None:
            value = np.where(self.guard, value, self.get(name, value.dtype))
        self._values[name] = value if value.ndim else np.full(self.size, value)

    def keep(self, names: Iterable[str]) -> None:
        """Store the active lanes of the registers that other basic blocks read."""
        registers, is_whole = self.batch.registers, self.active.all()
        active = self.active.reshape(-1, WARP)
        for name in names:
            value = self._values[name].reshape(-1, WARP)
            if (stored := registers.get(name)) is None:
                stored = registers[name] = junk((self.batch.warps, WARP), value.dtype)
            stored[self._rows] = value if is_whole else np.where(active, value, stored[self._rows])

    def forbid(self, wrong: np.ndarray, problem: str | Callable[[int], str]) -> None:
        """Fail at the first lane that is `wrong`. `problem` may be a function of that lane."""
        if wrong.any():
            lane = int(wrong.argmax())
            number = self.batch.blocks[self.block[lane]]
            block = tuple(map(int, np.unravel_index(number, self.batch.grid, order="F")))
            what = problem if isinstance(problem, str) else problem(lane)
            raise Fault(f"block {block}, thread {self.thread[lane]}: {what}")

"""The shared memory of a batch of blocks, which detects races whatever order the threads run in.

Each cell knows the range of threads that may read it, and the range that may write it. An access
narrows those to its own thread, a warp's barrier widens them to the warp, and a block's to all.
"""

from typing import NamedTuple

import numpy as np

from gpu_checks.ptx.counts import WARP
from gpu_checks.ptx.parser import SHARED_START
from gpu_checks.ptx.threads import Threads

_UNWRITTEN, _IN_FLIGHT, _READY = range(3)
_WIDEST_ACCESS = 16


class _Permission:
    """For each cell, the first and last thread that may access it. None may if first > last."""

    def __init__(self, blocks: int, cells: int, block_size: int) -> None:
        self._shape, self._block_size = (blocks, cells), block_size
        self._first = np.zeros(blocks * cells, np.int16)
        self._last = np.full(blocks * cells, block_size - 1, np.int16)

    def allows(self, cells: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        return (self._first[cells] <= first) & (last <= self._last[cells])

    def give(self, cells: np.ndarray, first: np.ndarray, last: np.ndarray) -> None:
        """Only a thread that is both `first` and `last` keeps access."""
        self._first[cells], self._last[cells] = last, first

    def narrow(self, cells: np.ndarray, first: np.ndarray, last: np.ndarray) -> None:
        np.maximum.at(self._first, cells.ravel(), np.repeat(last, cells.shape[1]))
        np.minimum.at(self._last, cells.ravel(), np.repeat(first, cells.shape[1]))

    def widen_to_blocks(self, blocks: np.ndarray) -> None:
        self._first.reshape(self._shape)[blocks] = 0
        self._last.reshape(self._shape)[blocks] = self._block_size - 1

    def widen_to_warps(self, has_synced: np.ndarray) -> None:
        """`has_synced` is a mask of blocks by warps."""
        warp = self._first // WARP
        synced = np.take_along_axis(has_synced, warp.reshape(self._shape), axis=1).ravel()
        cells = np.flatnonzero(synced & (warp == self._last // WARP))
        self._first[cells], self._last[cells] = warp[cells] * WARP, warp[cells] * WARP + WARP - 1


class _Access(NamedTuple):
    """The live lanes' part of an instruction. Each has a row of `cells`."""

    lanes: np.ndarray
    offsets: np.ndarray  # Of every lane, within its block.
    slots: np.ndarray  # Counted in accesses of this size, through the batch.
    cells: np.ndarray
    first: np.ndarray  # The threads that take part in each access.
    last: np.ndarray


class _Copies(NamedTuple):
    """Asynchronous copies that nobody has waited for."""

    owners: np.ndarray
    groups: np.ndarray
    cells: np.ndarray


class SharedMemory:
    def __init__(self, blocks: int, block_size: int, size: int, cell_size: int) -> None:
        """`cell_size` is the kernel's narrowest access, in bytes."""
        self._size, self._cell_size, self._block_size = size, cell_size, block_size
        self._stride = (size // _WIDEST_ACCESS + 1) * _WIDEST_ACCESS
        self._bytes = np.full(blocks * self._stride, 0xFF, np.uint8)
        cells = self._stride // cell_size
        self._state = np.full(blocks * cells, _UNWRITTEN, np.uint8)
        self._may_read = _Permission(blocks, cells, block_size)
        self._may_write = _Permission(blocks, cells, block_size)
        self._open_group = np.zeros(blocks * block_size, np.int32)
        self._copies: list[_Copies] = []

    def load(
        self, threads: Threads, addresses: np.ndarray, size: int, warp_wide: bool = False
    ) -> np.ndarray:
        """`size` bytes for each lane. If `warp_wide`, the whole warp counts as their reader."""
        access = self._locate(threads, addresses, size, warp_wide)
        unwritten = self._state[access.cells] == _UNWRITTEN
        self._forbid(threads, access, unwritten, "read of shared memory that nobody wrote")
        allowed = self._may_read.allows(access.cells, access.first, access.last)
        self._forbid(threads, access, ~allowed, "race: no barrier since another thread wrote")
        self._may_write.narrow(access.cells, access.first, access.last)
        data = np.zeros((threads.size, size), np.uint8)
        data[access.lanes] = self._bytes.reshape(-1, size).take(access.slots, axis=0)
        return data

    def store(
        self, threads: Threads, addresses: np.ndarray, data: np.ndarray, warp_wide: bool = False
    ) -> None:
        self._write(threads, self._locate(threads, addresses, data.shape[1], warp_wide), data)

    def start_copy(self, threads: Threads, addresses: np.ndarray, data: np.ndarray) -> None:
        access = self._locate(threads, addresses, data.shape[1], False)
        self._write(threads, access, data)
        self._state[access.cells] = _IN_FLIGHT
        owners = threads.index[access.lanes]
        self._copies.append(_Copies(owners, self._open_group[owners], access.cells))

    def commit_copies(self, threads: Threads) -> None:
        self._open_group[threads.index[threads.live]] += 1

    def await_copies(self, threads: Threads, groups_left: int) -> None:
        """Finish each thread's committed groups of copies, but for its last `groups_left`."""
        finished_below = np.zeros_like(self._open_group)
        waiting = threads.index[threads.live]
        finished_below[waiting] = self._open_group[waiting] - groups_left
        copies, self._copies = self._copies, []
        for owners, groups, cells in copies:
            done = groups < finished_below[owners]
            self._state[cells[done]] = _READY
            owner = (owners[done] % self._block_size)[:, None]
            for permission in (self._may_read, self._may_write):
                permission.give(cells[done], owner, owner)
            if not done.all():
                self._copies.append(_Copies(owners[~done], groups[~done], cells[~done]))

    def sync_blocks(self, blocks: np.ndarray) -> None:
        for permission in (self._may_read, self._may_write):
            permission.widen_to_blocks(blocks)

    def sync_warps(self, warps: np.ndarray) -> None:
        has_synced = np.zeros(self._open_group.size // WARP, bool)
        has_synced[warps] = True
        for permission in (self._may_read, self._may_write):
            permission.widen_to_warps(has_synced.reshape(-1, self._block_size // WARP))

    def _write(self, threads: Threads, access: _Access, data: np.ndarray) -> None:
        allowed = self._may_write.allows(access.cells, access.first, access.last)
        self._forbid(threads, access, ~allowed, "race: no barrier since another thread accessed")
        memory, data = self._bytes.reshape(-1, data.shape[1]), data[access.lanes]
        memory[access.slots] = data
        # Threads that hold copies of a value may all store it at once.
        lost = memory[access.slots] != data
        self._forbid(threads, access, lost, "race: another thread writes a different value")
        self._state[access.cells] = _READY
        for permission in (self._may_read, self._may_write):
            permission.give(access.cells, access.first, access.last)

    def _locate(
        self, threads: Threads, addresses: np.ndarray, size: int, warp_wide: bool
    ) -> _Access:
        live, offsets = threads.live, addresses - SHARED_START

        def place(lane: int) -> str:
            return f"{size} bytes at byte {offsets[lane]} of shared memory, which has {self._size}"

        outside = (offsets < 0) | (offsets > self._size - size)
        threads.forbid(live & outside, lambda lane: f"out of bounds: {place(lane)}")
        threads.forbid(live & (offsets & size - 1 != 0), lambda lane: f"misaligned: {place(lane)}")
        threads.batch.counts.add_shared_access(offsets, live, size)
        lanes = np.flatnonzero(live)
        starts = threads.block[lanes] * self._stride + offsets[lanes]
        cells = (starts // self._cell_size)[:, None] + np.arange(size // self._cell_size)
        first = last = threads.thread[lanes, None]
        if warp_wide:
            first, last = first & -WARP, last | WARP - 1
        access = _Access(lanes, offsets, starts // size, cells, first, last)
        in_flight = self._state[cells] == _IN_FLIGHT
        self._forbid(threads, access, in_flight, "race: nobody has waited for the copy")
        return access

    @staticmethod
    def _forbid(threads: Threads, access: _Access, wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            lanes = np.zeros(threads.size, bool)
            lanes[access.lanes] = wrong.any(axis=1)
            threads.forbid(lanes, lambda lane: f"{problem}, at shared byte {access.offsets[lane]}")

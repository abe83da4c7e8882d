"""A launch's buffers. Each access is in bounds and aligned, and each result has one writer."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from gpu_checks.ptx import counts
from gpu_checks.ptx.faults import Fault
from gpu_checks.ptx.threads import Threads

# Buffers lie this many bits apart, so that no wrong 32-bit index reaches from one into another.
_SPACING = 48
_NOBODY = -1


@dataclasses.dataclass(eq=False)
class Buffer:
    """An array that a kernel gets a pointer to.

    Attributes:
      name: Its name in faults and counts.
      array: An input's contents, or the array that receives an output.
      is_output: Whether the kernel writes it.
      is_initialised: Whether an output starts with `array`'s contents, as one that is aliased does.
      may_stay_unwritten: The elements of an output that the kernel need not write.
      may_be_rewritten: Whether an output's elements may have several writers.
    """

    name: str
    array: np.ndarray
    is_output: bool = False
    is_initialised: bool = False
    may_stay_unwritten: np.ndarray | bool = False
    may_be_rewritten: bool = False


class _Allocation:
    """A buffer's bytes, padded so that they can be viewed as vectors, and the writer of each."""

    def __init__(self, buffer: Buffer) -> None:
        self.buffer, self.size = buffer, buffer.array.nbytes
        self.bytes = np.full(self.size // 32 * 32 + 32, 0xFF, np.uint8)
        if buffer.is_initialised or not buffer.is_output:
            self.bytes[: self.size] = np.frombuffer(buffer.array.tobytes(), np.uint8)
        self.writers = np.full(self.bytes.size * buffer.is_output, _NOBODY, np.int32)

    def place(self, offset: int) -> str:
        array = self.buffer.array
        return f"element {offset // array.itemsize} of {self.buffer.name}, which has {array.size}"


class GlobalMemory:
    def __init__(self, buffers: Sequence[Buffer]) -> None:
        distinct = {buffer: _Allocation(buffer) for buffer in set(buffers)}
        self._allocations = [distinct[buffer] for buffer in buffers]

    @staticmethod
    def pointer(position: int) -> int:
        return (position + 1) << _SPACING

    def load(
        self, threads: Threads, addresses: np.ndarray, size: int, lengths: np.ndarray | None = None
    ) -> np.ndarray:
        """`size` bytes for each lane. With `lengths`, only so many are read, and the rest are 0."""
        live = threads.live if lengths is None else threads.live & (lengths > 0)
        data = np.zeros((threads.size, size), np.uint8)
        for allocation, offsets, lanes in self._resolve(threads, addresses, live, size, lengths):
            if allocation.buffer.is_output:
                self._check_read_of_output(threads, allocation, offsets, lanes, size)
            found = allocation.bytes.reshape(-1, size).take(offsets // size, axis=0)
            data = found if lanes is live else np.where(lanes[:, None], found, data)
            sectors = counts.sectors(offsets, lanes)
            threads.batch.counts.sectors_loaded[allocation.buffer.name] += sectors
        return data if lengths is None else data * (np.arange(size) < lengths[:, None])

    def store(self, threads: Threads, addresses: np.ndarray, data: np.ndarray) -> None:
        size = data.shape[1]
        for allocation, offsets, lanes in self._resolve(threads, addresses, threads.live, size):
            self._claim(threads, allocation, offsets, lanes, size)
            allocation.bytes.reshape(-1, size)[offsets[lanes] // size] = data[lanes]
            sectors = counts.sectors(offsets, lanes)
            threads.batch.counts.sectors_stored[allocation.buffer.name] += sectors

    def finish(self) -> None:
        """Check that the outputs are whole, and copy them to their arrays."""
        for allocation in self._allocations:
            buffer, array = allocation.buffer, allocation.buffer.array
            if not buffer.is_output:
                continue
            array[...] = allocation.bytes[: allocation.size].view(array.dtype).reshape(array.shape)
            writers = allocation.writers[: allocation.size].reshape(*array.shape, array.itemsize)
            missing = (writers == _NOBODY).any(axis=-1) & ~np.asarray(buffer.may_stay_unwritten)
            if missing.any() and not buffer.is_initialised:
                first = allocation.place(int(missing.argmax()) * array.itemsize)
                raise Fault(f"unwritten output: {missing.sum()} elements, from {first}")

    def _resolve(
        self,
        threads: Threads,
        addresses: np.ndarray,
        live: np.ndarray,
        size: int,
        lengths: np.ndarray | None = None,
    ) -> Iterator[tuple[_Allocation, np.ndarray, np.ndarray]]:
        """Each buffer that is reached, with the offsets into it and the lanes that reach it."""
        threads.batch.counts.global_instructions += len(threads.warps)
        threads.batch.counts.global_lanes += int(np.count_nonzero(threads.live))
        nearest = ((addresses + (1 << _SPACING - 1)) >> _SPACING) - 1
        reached = nearest[live]
        is_one = reached.size and reached.min() == reached.max()
        for position in reached[:1] if is_one else np.unique(reached):
            lanes = live if is_one else live & (nearest == position)
            if not 0 <= position < len(self._allocations):
                threads.forbid(lanes, lambda i: f"out of bounds: no buffer is at {addresses[i]:#x}")
            allocation = self._allocations[position]
            offsets = (addresses - self.pointer(int(position))) * lanes
            ends = offsets + (size if lengths is None else lengths)
            self._check_range(threads, allocation, offsets, ends * lanes, size)
            yield allocation, offsets, lanes

    @staticmethod
    def _check_range(
        threads: Threads, allocation: _Allocation, offsets: np.ndarray, ends: np.ndarray, size: int
    ) -> None:
        def access(lane: int) -> str:
            return f"{size} bytes at {allocation.place(offsets[lane])}"

        outside = (offsets < 0) | (ends > allocation.size)
        threads.forbid(outside, lambda lane: f"out of bounds: {access(lane)}")
        threads.forbid(offsets & size - 1 != 0, lambda lane: f"misaligned: {access(lane)}")

    @staticmethod
    def _claim(
        threads: Threads, allocation: _Allocation, offsets: np.ndarray, lanes: np.ndarray, size: int
    ) -> None:
        """Make these lanes the writers of their bytes, which must have had none."""
        if not allocation.buffer.is_output:
            threads.forbid(lanes, lambda i: f"write to an input: {allocation.place(offsets[i])}")
        writers, slots, own = allocation.writers.reshape(-1, size), offsets // size, _ids(threads)

        def twice(lane: int) -> str:
            block, thread = divmod(int(writers[slots[lane]].max()), threads.batch.block_size)
            place = allocation.place(offsets[lane])
            return f"written twice: {place}; also by thread {thread} of block number {block}"

        checked = lanes & (not allocation.buffer.may_be_rewritten)
        threads.forbid(checked & (writers[slots] != _NOBODY).any(axis=1), twice)
        writers[slots[lanes]] = own[lanes, None]
        threads.forbid(checked & (writers[slots, 0] != own), twice)

    @staticmethod
    def _check_read_of_output(
        threads: Threads, allocation: _Allocation, offsets: np.ndarray, lanes: np.ndarray, size: int
    ) -> None:
        writers = allocation.writers.reshape(-1, size)[offsets // size]
        is_safe = writers == _ids(threads)[:, None]
        is_safe |= (writers == _NOBODY) & allocation.buffer.is_initialised
        threads.forbid(
            lanes & ~is_safe.all(axis=1),
            lambda i: f"read of an output that it did not write: {allocation.place(offsets[i])}",
        )


def _ids(threads: Threads) -> np.ndarray:
    """Each thread's place in the launch."""
    return threads.index + threads.batch.blocks.start * threads.batch.block_size

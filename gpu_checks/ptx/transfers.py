"""Loads, stores and asynchronous copies."""

import numpy as np

from gpu_checks.ptx.decoding import FLOATS, INTEGERS, TYPES, Decoder, Step, decodes
from gpu_checks.ptx.faults import Fault
from gpu_checks.ptx.global_memory import GlobalMemory
from gpu_checks.ptx.shared_memory import SharedMemory
from gpu_checks.ptx.threads import Threads

_SHARED = "shared", "shared::cta"
_CACHE_HINTS = "L1::", "L2::evict", "L2::64B", "L2::128B", "L2::256B"


def _memory(threads: Threads, op: Decoder) -> GlobalMemory | SharedMemory:
    return threads.batch.shared if op.shared_access_size else threads.batch.memory


def _layout(op: Decoder, registers: str | tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    """The registers of a load or store, and their type. With no space named, it is global."""
    registers = registers if isinstance(registers, tuple) else (registers,)
    kind = op.need(*INTEGERS, *FLOATS)
    if len(registers) > 1:
        op.need(f"v{len(registers)}")
    if op.take("global", *_SHARED) in _SHARED:
        op.shared_access_size = len(registers) * TYPES[kind].itemsize
    op.take("ca", "cg", "cs", "wb")
    op.ignore(*_CACHE_HINTS)
    return registers, kind


@decodes("ld")
def _load(op: Decoder) -> Step:
    if op.take("param", "param::entry"):
        return _load_parameter(op)
    op.take("nc")
    registers, kind = _layout(op, op.operands[0])
    writers, addresses = [op.writer(name, kind) for name in registers], op.address(op.operands[1])
    size = len(registers) * TYPES[kind].itemsize

    def load(threads: Threads) -> None:
        data = _memory(threads, op).load(threads, addresses(threads), size)
        for write, column in zip(writers, data.view(TYPES[kind]).T, strict=True):
            write(threads, np.ascontiguousarray(column))

    return load


def _load_parameter(op: Decoder) -> Step:
    target, name = op.operands[0], op.operands[1][1:-1]
    if name not in op.kernel.parameters:
        raise Fault(f"unknown parameter {name}")
    write = op.writer(target, op.need("b64", "u64"))
    pointer = np.array(GlobalMemory.pointer(op.kernel.parameters.index(name)))
    return lambda threads: write(threads, pointer)


@decodes("st")
def _store(op: Decoder) -> Step:
    registers, kind = _layout(op, op.operands[1])
    readers, addresses = (
        [op.each_lane(name, kind) for name in registers],
        op.address(op.operands[0]),
    )

    def store(threads: Threads) -> None:
        data = np.stack([read(threads) for read in readers], axis=1).view(np.uint8)
        _memory(threads, op).store(threads, addresses(threads), data)

    return store


@decodes("cp")
def _copy(op: Decoder) -> Step:
    op.need("async")
    if op.take("commit_group"):
        return lambda threads: threads.batch.shared.commit_copies(threads)
    if op.take("wait_group"):
        groups_left = int(op.operands[0], 0)
        return lambda threads: threads.batch.shared.await_copies(threads, groups_left)
    if op.take("wait_all"):
        return _await_all
    sizes = (4, 8, 16) if op.need("ca", "cg") == "ca" else (16,)
    op.need(*_SHARED)
    op.need("global")
    op.ignore(*_CACHE_HINTS)
    target, source, size_text, *length = op.operands
    if (size := int(size_text, 0)) not in sizes or len(length) > 1:
        raise Fault(f"unknown form: it copies {sizes} bytes")
    op.shared_access_size = size
    targets, sources = op.address(target), op.address(source)
    read_lengths = op.each_lane(length[0] if length else size_text, "u32")

    def copy(threads: Threads) -> None:
        lengths = read_lengths(threads)
        threads.forbid(threads.live & (lengths > size), "its source is longer than its target")
        data = threads.batch.memory.load(threads, sources(threads), size, lengths)
        threads.batch.shared.start_copy(threads, targets(threads), data)

    return copy


def _await_all(threads: Threads) -> None:
    threads.batch.shared.commit_copies(threads)
    threads.batch.shared.await_copies(threads, 0)

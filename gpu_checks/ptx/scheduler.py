"""Runs a launch: many blocks at once, with divergent lanes meeting again at post-dominators.

All the warps of a batch share one stack of paths. Seen from any one warp, that is the stack that it
would have alone, so it issues the same instructions with the same lanes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpu_checks.ptx.counts import WARP, Counts
from gpu_checks.ptx.faults import Fault
from gpu_checks.ptx.global_memory import Buffer, GlobalMemory
from gpu_checks.ptx.program import BasicBlock, Program
from gpu_checks.ptx.shared_memory import SharedMemory
from gpu_checks.ptx.threads import Batch, Threads

# Enough for NumPy to spend its time on numbers, and few enough for a register to stay in cache.
_THREADS_IN_A_BATCH = 1 << 14


class _Path(NamedTuple):
    """Lanes of some warps, which run from one basic block until they reach another."""

    at: int
    until: int
    warps: np.ndarray
    active: np.ndarray


def execute(
    program: Program,
    grid: Sequence[int],
    buffers: Sequence[Buffer],
    shared_bytes: int = 0,
    most_instructions: int = 2_000_000,
) -> Counts:
    """Run a kernel, which fills the arrays of its output buffers.

    Args:
      grid: The numbers of blocks along x, y and z.
      buffers: One for each parameter. Parameters that are aliases have the same one.
      shared_bytes: The launch's dynamic shared memory.
      most_instructions: A warp that issues more than this is taken to run for ever.
    """
    kernel, shape = program.kernel, (*grid, 1, 1)[:3]
    if len(buffers) != len(kernel.parameters):
        raise Fault(f"{kernel.name} takes {len(kernel.parameters)} buffers, not {len(buffers)}")
    memory, counts = GlobalMemory(buffers), Counts(np.zeros(math.prod(shape), np.int64))
    cell_size = program.narrowest_shared_access
    shared_bytes = shared_bytes + kernel.static_shared_bytes if cell_size else 0
    at_once = max(_THREADS_IN_A_BATCH // kernel.threads, 1)
    try:
        for start in range(0, math.prod(shape), at_once):
            blocks = range(start, min(start + at_once, math.prod(shape)))
            shared = SharedMemory(len(blocks), kernel.threads, shared_bytes, cell_size or 1)
            batch = Batch(blocks, shape, kernel.threads, memory, shared, counts)
            with np.errstate(all="ignore"):
                issued = _run_batch(program, batch, most_instructions)
            counts.instructions[start : blocks.stop] = issued.reshape(len(blocks), -1).sum(axis=1)
        memory.finish()
    except Fault as fault:
        raise Fault(f"{kernel.name}: {fault}") from None
    return counts


def _run_batch(program: Program, batch: Batch, most_instructions: int) -> np.ndarray:
    """Returns the number of instructions that each warp issued."""
    issued = np.zeros(batch.warps, np.int64)
    everyone = np.arange(batch.warps), np.ones((batch.warps, WARP), bool)
    paths = [_Path(0, len(program.blocks), *everyone)]
    while paths:
        path = paths.pop()
        if path.at == path.until:
            continue
        block, threads = program.blocks[path.at], Threads(batch, path.warps, path.active)
        _run_block(block, threads)
        issued[path.warps] += len(block.code)
        if issued[path.warps].max() > most_instructions:
            is_late = np.repeat(issued[path.warps] > most_instructions, WARP) & threads.active
            threads.forbid(is_late, f"it does not end, and is at {block.code[-1].instruction}")
        paths += _onward(path, block, threads.live.reshape(-1, WARP))
    return issued


def _run_block(block: BasicBlock, threads: Threads) -> None:
    active, counts = int(np.count_nonzero(threads.active)), threads.batch.counts
    for instruction, guard, step in block.code:
        threads.guard = guard(threads) if guard else None
        counts.lanes += int(np.count_nonzero(threads.live)) if guard else active
        try:
            step(threads)
        except Fault as fault:
            raise Fault(f"{instruction}: {fault}") from None
    threads.keep(block.kept)


def _onward(path: _Path, block: BasicBlock, jumping: np.ndarray) -> list[_Path]:
    """The paths that follow a block. The last runs first."""
    staying = path.active & ~jumping
    if block.target == block.following or not staying.any():
        return [path._replace(at=block.target)]
    if not jumping.any():
        return [path._replace(at=block.following)]
    paths = [path._replace(at=block.meeting)] if block.meeting != path.until else []
    for at, lanes in ((block.target, jumping), (block.following, staying)):
        has_lanes = lanes.any(axis=1)
        paths.append(_Path(at, block.meeting, path.warps[has_lanes], lanes[has_lanes]))
    return paths

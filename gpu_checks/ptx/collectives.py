"""Instructions that the threads of a warp or a block run together. None of them may be missing."""

from typing import Any

import numpy as np

from gpu_checks.ptx.counts import WARP
from gpu_checks.ptx.decoding import TYPES, Decoder, Reader, Step, decodes
from gpu_checks.ptx.threads import Threads

WHOLE_WARP = np.uint32(0xFFFFFFFF)
_REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def _ballot(flags: np.ndarray) -> np.ndarray:
    """For each lane, its warp's flags as the bits of a number."""
    return np.repeat(np.packbits(flags, bitorder="little").view(np.uint32), WARP)


def require_together(threads: Threads, members: Any = WHOLE_WARP) -> None:
    """Each live lane must be among its `members`, and all of those must be live."""
    live = threads.live
    if members.ndim == 0 and members == WHOLE_WARP and live.all():
        return
    is_outsider = members >> threads.lane & 1 == 0
    wrong = live & ((members & ~_ballot(live) != 0) | is_outsider)
    threads.forbid(wrong, "divergent: the lanes that run it are not those that it names")


def _members(op: Decoder, operand: Any) -> Reader:
    """Reads a mask of lanes, and checks that they are together."""
    read = op.reader(operand, "b32")

    def members(threads: Threads) -> np.ndarray:
        require_together(threads, mask := read(threads))
        return mask

    return members


@decodes("shfl")
def _shuffle(op: Decoder) -> Step:
    op.need("sync")
    mode, kind = op.need("up", "down", "bfly", "idx"), op.need("b32")
    targets, source, distance, limits, mask = op.operands
    value_target, _, flag_target = targets.partition("|")
    write, write_flag = op.writer(value_target, kind), op.writer(flag_target or "_", "pred")
    read, members = op.each_lane(source, kind), _members(op, mask)
    read_distance, read_limits = op.reader(distance, "s32"), op.reader(limits, "s32")

    def shuffle(threads: Threads) -> None:
        lane, by, packed = threads.lane, read_distance(threads) & 31, read_limits(threads)
        segment = packed >> 8 & 31
        bound = lane & segment | packed & 31 & ~segment
        match mode:
            case "up":
                other = lane - by
            case "down":
                other = lane + by
            case "bfly":
                other = lane ^ by
            case _:
                other = lane & segment | by & ~segment
        is_inside = other >= bound if mode == "up" else other <= bound
        other = np.where(is_inside, other, lane)
        is_absent = threads.live & (members(threads) >> other & 1 == 0)
        threads.forbid(is_absent, "divergent: it reads a lane that takes no part")
        write(threads, read(threads)[np.arange(threads.size) - lane + other])
        write_flag(threads, is_inside)

    return shuffle


@decodes("vote")
def _vote(op: Decoder) -> Step:
    op.need("sync")
    mode, (target, source, mask) = op.need("all", "any", "uni", "ballot"), op.operands
    write = op.writer(target, op.need("b32" if mode == "ballot" else "pred"))
    read, members = op.each_lane(source, "pred"), _members(op, mask)

    def vote(threads: Threads) -> None:
        voters = members(threads)
        ayes = _ballot(read(threads)) & voters
        everyone, anyone = ayes == voters, ayes != 0
        outcomes = {"ballot": ayes, "all": everyone, "any": anyone, "uni": everyone | ~anyone}
        write(threads, outcomes[mode])

    return vote


@decodes("redux")
def _reduce(op: Decoder) -> Step:
    op.need("sync")
    name, kind = op.need(*_REDUCTIONS), op.need("s32", "u32", "b32")
    (target, source, mask), function = op.operands, _REDUCTIONS[name]
    write, read, members = op.writer(target, kind), op.each_lane(source, kind), _members(op, mask)
    limits = np.iinfo(TYPES[kind])
    neutral = {"min": limits.max, "max": limits.min, "and": limits.max}.get(name, 0)

    def reduce(threads: Threads) -> None:
        lanes, values = members(threads), read(threads).reshape(-1, WARP)
        is_member = lanes[..., None] >> np.arange(WARP) & 1 == 1
        rows = np.repeat(values, WARP, axis=0) if lanes.ndim else values
        totals = function.reduce(rows, 1, values.dtype, where=is_member, initial=neutral)
        write(threads, totals if lanes.ndim else np.repeat(totals, WARP))

    return reduce


@decodes("elect")
def _elect(op: Decoder) -> Step:
    op.need("sync")
    lane_target, flag_target = op.operands[0].split("|")
    write_lane, write_flag = op.writer(lane_target, "u32"), op.writer(flag_target, "pred")
    members = _members(op, op.operands[1])

    def elect(threads: Threads) -> None:
        mask = members(threads)
        lowest = np.bitwise_count(~mask & mask - np.uint32(1))
        write_lane(threads, lowest)
        write_flag(threads, threads.lane == lowest)

    return elect


@decodes("activemask")
def _active_mask(op: Decoder) -> Step:
    write = op.writer(op.operands[0], op.need("b32"))
    return lambda threads: write(threads, _ballot(threads.live))


@decodes("bar", "barrier")
def _barrier(op: Decoder) -> Step:
    op.need("sync")
    if op.take("warp"):
        return _warp_barrier(op)
    op.ignore("cta", "aligned")
    expected = op.reader(op.operands[1] if op.operands[1:] else str(op.kernel.threads), "u32")

    def wait(threads: Threads) -> None:
        live, size = threads.live, threads.batch.block_size
        threads.forbid(live & (expected(threads) != size), "unknown: a barrier for part of a block")
        arrived = np.bincount(threads.block[live], minlength=len(threads.batch.blocks))
        threads.forbid(
            live & (arrived[threads.block] != size),
            lambda lane: f"divergent: {arrived[threads.block[lane]]} of {size} threads reach it",
        )
        threads.batch.shared.sync_blocks(np.flatnonzero(arrived))

    return wait


def _warp_barrier(op: Decoder) -> Step:
    members = _members(op, op.operands[0])

    def wait(threads: Threads) -> None:
        is_partial = threads.live & (members(threads) != WHOLE_WARP)
        threads.forbid(is_partial, "unknown: a barrier for part of a warp")
        threads.batch.shared.sync_warps(threads.warps[threads.live[::WARP]])

    return wait


@decodes("fence", "griddepcontrol")
def _order(op: Decoder) -> Step:
    """Launches run one after another here, and only a barrier orders the threads of one."""
    op.ignore("wait", "launch_dependents", "mbarrier_init", "release", "cluster")
    op.ignore("proxy", "async", "shared::cta")
    return lambda threads: None


@decodes("trap")
def _trap(op: Decoder) -> Step:
    return lambda threads: threads.forbid(threads.live, "it traps")

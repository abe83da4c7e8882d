"""Helpers for writing a GPU kernel as the code of one thread, in Pallas's Mosaic GPU dialect."""

from jsparse.pallas._launch import launch
from jsparse.pallas._machine import THREADS, WARP, Buffer
from jsparse.pallas._memory import barrier, copy_to_shared, load, store
from jsparse.pallas._threads import block, full, loop, stack, thread, transpose, unstack, when
from jsparse.pallas._warps import mma, shuffle, team_reduce

__all__ = [
    "THREADS",
    "WARP",
    "Buffer",
    "barrier",
    "block",
    "copy_to_shared",
    "full",
    "launch",
    "load",
    "loop",
    "mma",
    "shuffle",
    "stack",
    "store",
    "team_reduce",
    "thread",
    "transpose",
    "unstack",
    "when",
]

"""Times calls. It does not import JAX, so that a peer's own process can use it."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

TICK = 0.01  # Other threads' CPU time may be counted no more often than this.
LONGEST_WAIT = 0.3
ATTEMPTS = 4
CROWDED = 0.5  # The share of a turn that threads may spend waiting for a core.


def wait_until_idle() -> None:
    """OpenMP workers spin after a call, and would take the next library's cores."""
    for _ in range(round(LONGEST_WAIT / TICK)):
        before = time.process_time()
        time.sleep(TICK)
        if time.process_time() - before < TICK / 10:
            return


def _seconds_waiting_for_a_core() -> float:
    """Summed over this process's threads. It is 0 where the system does not tell."""
    nanoseconds = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):  # The thread has ended.
            nanoseconds += int(path.read_text().split()[1])
    return nanoseconds / 1e9


def _move_to_core(turn: int) -> None:
    """Moves the calling thread alone, and leaves it free to move again."""
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[turn % len(cores)]])
    os.sched_setaffinity(0, cores)


def sample(run: Callable[[], Any], seconds: float) -> list[float]:
    """The times of one call or more. Of several, the first is dropped, as it wakes the threads.

    Two OpenMP threads that land on one core spin for each other, and a call then takes up to fifty
    times as long. So a turn is repeated if its threads had to wait for a core.
    """
    wait_until_idle()
    for attempt in range(ATTEMPTS):
        times: list[float] = []
        waited, deadline = _seconds_waiting_for_a_core(), time.perf_counter() + seconds
        while (start := time.perf_counter()) < deadline or not times:
            run()
            times.append(time.perf_counter() - start)
        if not seconds or _seconds_waiting_for_a_core() - waited <= CROWDED * sum(times):
            break
        _move_to_core(attempt)
    else:
        print("Threads kept waiting for a core, so the next line may be off.", file=sys.stderr)
    return times[1:] or times

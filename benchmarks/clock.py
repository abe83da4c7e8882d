"""Times calls. It does not import JAX, so that a peer's own process can use it."""

import time
from collections.abc import Callable
from typing import Any

TICK = 0.01  # Other threads' CPU time may be counted no more often than this.
LONGEST_WAIT = 0.3


def wait_until_idle() -> None:
    """OpenMP workers spin after a call, and would take the next library's cores."""
    for _ in range(round(LONGEST_WAIT / TICK)):
        before = time.process_time()
        time.sleep(TICK)
        if time.process_time() - before < TICK / 10:
            return


def sample(run: Callable[[], Any], seconds: float) -> list[float]:
    """The times of one call or more. Of several, the first is dropped, as it wakes the threads."""
    wait_until_idle()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or not times:
        run()
        times.append(time.perf_counter() - start)
    return times[1:] or times

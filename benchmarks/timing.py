"""Times contenders at one piece of work, after checking that they agree."""

import dataclasses
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

PAUSE = 0.05  # OpenMP workers spin after a call, and would take the next library's cores.


@dataclasses.dataclass
class Contender:
    """One way to do the work. Of several with one name, the fastest stands for it."""

    name: str
    run: Callable[[], Any]
    read: Callable[[Any], Any] = lambda result: result  # Makes results comparable. Not timed.
    operands: tuple[Any, ...] = ()  # With `flops`, what its floor is worked out from.
    flops: int = 0


@dataclasses.dataclass
class Race:
    """The first contender is jsparse's, and the others' times are given as ratios to it."""

    work: str
    case: str
    contenders: list[Contender]
    tolerance: float = 1e-4


def jitted(name: str, function: Callable[..., Any], *args: Any, **options: Any) -> Contender:
    """A JAX contender. Its inputs are arguments, so XLA cannot precompute anything from them."""
    compiled = jax.jit(function)

    def run() -> Any:
        out = compiled(*args)
        return out.block_until_ready() if type(out) is not tuple else jax.block_until_ready(out)

    return Contender(name, run, operands=args, **options)


def _arrays(contender: Contender) -> list[np.ndarray]:
    leaves = jax.tree.leaves(contender.read(contender.run()))
    return [np.asarray(leaf.detach() if hasattr(leaf, "detach") else leaf) for leaf in leaves]


def _check_agreement(race: Race) -> None:
    ours = _arrays(race.contenders[0])
    for contender in race.contenders[1:]:
        for expected, actual in zip(ours, _arrays(contender), strict=True):
            error = np.abs(actual - expected).max(initial=0) / np.abs(expected).max(initial=1e-30)
            if not error <= race.tolerance:
                raise AssertionError(f"{race.work} on {race.case}: {contender.name} is {error} off")


def _sample(run: Callable[[], Any], seconds: float) -> list[float]:
    time.sleep(PAUSE)
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < 2:
        run()
        times.append(time.perf_counter() - start)
    return times[1:] if len(times) > 2 else times


def median_time(run: Callable[[], Any], seconds: float) -> float:
    run()
    return statistics.median(_sample(run, seconds))


def run_race(race: Race, seconds: float, rounds: int = 2) -> dict[str, float]:
    """Each name's median time. Contenders take turns, so that a noisy moment is shared."""
    _check_agreement(race)
    samples: list[list[float]] = [[] for _ in race.contenders]
    for _ in range(rounds):
        for contender, times in zip(race.contenders, samples, strict=True):
            times += _sample(contender.run, seconds / rounds)
    best: dict[str, float] = {}
    for contender, times in zip(race.contenders, samples, strict=True):
        best[contender.name] = min(statistics.median(times), best.get(contender.name, np.inf))
    return best

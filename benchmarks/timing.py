"""Times contenders at one piece of work, after checking that they agree."""

import dataclasses
import statistics
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks import clock

# jsparse's own forms, and times that are not those of the same work.
NOT_PEERS = {"jsparse", "frozen", "coo", "preparing", "mkl kept"}
ROUNDS = 3
HOPELESS = 2  # A peer that takes this many times as long as the fastest gets no more rounds.
BLOCK = 1 << 16  # Results are compared in pieces that stay in the cache.


@dataclasses.dataclass
class Contender:
    """One way to do the work. Of several with one name, the fastest stands for it."""

    name: str
    run: Callable[[], Any]
    read: Callable[[Any], Any] = lambda result: result  # Makes results comparable. Not timed.
    operands: tuple[Any, ...] = ()  # With `flops`, what its floor is worked out from.
    flops: int = 0
    sample: Callable[[float], list[float]] | None = None  # For one that times itself.


@dataclasses.dataclass
class Race:
    """The first contender is jsparse's, and the others' times are given as ratios to it."""

    work: str
    case: str
    contenders: list[Contender]
    tolerance: float = 1e-4
    width: int | None = None  # Of the dense operand, where the summary is to go by it.
    followed: str | None = None  # A peer that has a headline of its own, even if it loses.
    effort: int = 1  # Multiplies the time that each contender gets.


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


def _largest_difference(expected: np.ndarray, actual: np.ndarray) -> float:
    one, other = (array.ravel() for array in np.broadcast_arrays(expected, actual))
    blocks = (slice(start, start + BLOCK) for start in range(0, one.size, BLOCK))
    return np.max([np.abs(one[block] - other[block]).max() for block in blocks], initial=0)


def _check_agreement(race: Race) -> None:
    ours = _arrays(race.contenders[0])
    scales = [max(float(x.max(initial=1e-30)), -float(x.min(initial=0))) for x in ours]
    for contender in race.contenders[1:]:
        for expected, scale, actual in zip(ours, scales, _arrays(contender), strict=True):
            error = _largest_difference(expected, actual) / scale
            if not error <= race.tolerance:
                raise AssertionError(f"{race.work} on {race.case}: {contender.name} is {error} off")


def median_time(run: Callable[[], Any], seconds: float) -> float:
    run()
    return statistics.median(t for _ in range(ROUNDS) for t in clock.sample(run, seconds / ROUNDS))


def best_peer(times: dict[str, float]) -> str | None:
    return min((name for name in times if name not in NOT_PEERS), key=times.get, default=None)


def run_race(race: Race, seconds: float) -> dict[str, float]:
    """Each name's median time. Contenders take turns, so that a noisy moment is shared."""
    _check_agreement(race)  # It also warms them up.
    entrants: list[tuple[Contender, list[float]]] = [(one, []) for one in race.contenders]
    share, best = race.effort * seconds / ROUNDS, {}
    for _ in range(ROUNDS):
        for one, times in entrants:
            rival = one.name if one.name in {*NOT_PEERS, race.followed} else best_peer(best)
            if not times or min(times) <= HOPELESS * best[rival]:
                times += one.sample(share) if one.sample else clock.sample(one.run, share)
        best = {}
        for one, times in entrants:
            best[one.name] = min(statistics.median(times), best.get(one.name, np.inf))
    return best

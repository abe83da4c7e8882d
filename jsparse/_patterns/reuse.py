"""Checks that index work done ahead is used with the patterns that it was done for."""

import functools

import jax.numpy as jnp
from jax import Array

from jsparse._patterns.base import Pattern
from jsparse._patterns.derive import compiled, derived
from jsparse._patterns.tally import STALE_PLAN, raise_if_marked, tally_of


def outline(pattern: Pattern) -> str:
    kind = type(pattern).__name__.removesuffix("Pattern").upper()
    return f"{kind} {pattern.extents} with capacity {pattern.capacity}"


@derived
@compiled
def _mismatch(planned: Pattern, given: Pattern) -> Array:
    """A tally with the given pattern's mark, or else with one for any difference."""
    pairs = zip(planned.buffers, given.buffers, strict=True)
    differs = functools.reduce(jnp.logical_or, (jnp.any(a != b) for a, b in pairs))
    return tally_of(0, given.tally[1], STALE_PLAN * differs)


def checked_against(
    op: str, what: str, result: Pattern, planned: Pattern, given: Pattern
) -> Pattern:
    """`result`, if `given` is the pattern it was planned for. If not, `jit` marks it."""
    if planned.is_same(given):
        return result
    if outline(planned) != outline(given):
        raise ValueError(f"{op}: {what} was made for {outline(planned)}, but got {outline(given)}")
    mismatch = _mismatch(planned, given)
    if not (planned.is_known and given.is_known):
        tally = tally_of(result.tally[0], result.tally[1], mismatch[1])
        return type(result)(result.buffers, tally, result.extents)
    if mismatch.tolist()[1] == STALE_PLAN:
        raise ValueError(f"{op}: {what} was made for another pattern of the same shape")
    raise_if_marked(op, mismatch)
    return result

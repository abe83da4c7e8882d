"""Checks that index work done ahead is used with the patterns that it was done for."""

import functools

import jax.numpy as jnp
from jax import Array

from jsparse._patterns.base import Pattern
from jsparse._patterns.derive import compiled, derived, with_mark_of
from jsparse._patterns.tally import STALE_PLAN, mark_of, raise_if_marked, tally_of


def outline(pattern: Pattern) -> str:
    kind = type(pattern).__name__.removesuffix("Pattern").upper()
    return f"{kind} {pattern.extents} with capacity {pattern.capacity}"


@derived
@compiled
def _mismatch(planned: Pattern, given: Pattern) -> Array:
    """A tally with the given pattern's mark, or else with one for any difference."""
    pairs = zip(planned.buffers, given.buffers, strict=True)
    differs = functools.reduce(jnp.logical_or, (jnp.any(a != b) for a, b in pairs))
    return tally_of(0, given.mark, STALE_PLAN * differs)


def checked_against(
    op: str, what: str, result: Pattern, planned: Pattern, given: Pattern
) -> Pattern:
    """`result`, if `given` is the pattern it was planned for. If not, `jit` marks it."""
    if planned.has_entries_of(given):
        return with_mark_of(op, result, given)
    if outline(planned) != outline(given):
        raise ValueError(f"{op}: {what} was made for {outline(planned)}, but got {outline(given)}")
    mismatch = _mismatch(planned, given)
    if not (planned.is_known and given.is_known):
        return result.marked_by(mark_of(mismatch))
    if mismatch.tolist()[1] == STALE_PLAN:
        raise ValueError(f"{op}: {what} was made for another pattern of the same shape")
    raise_if_marked(op, mismatch)
    return result

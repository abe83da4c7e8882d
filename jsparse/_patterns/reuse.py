"""Checks that index work done ahead is used with the patterns that it was done for."""

import functools

import jax.numpy as jnp
from jax import Array

from jsparse._core.status import STALE_PLAN, error_of, make_status, raise_on_error
from jsparse._patterns.base import Pattern
from jsparse._patterns.index_op import index_op, with_error_of


def outline(pattern: Pattern) -> str:
    kind = type(pattern).__name__.removesuffix("Pattern").upper()
    return f"{kind} {pattern.shape} with capacity {pattern.capacity}"


@index_op()
def _mismatch(planned: Pattern, given: Pattern) -> Array:
    """A status with the given pattern's error, or else with one for any difference."""
    pairs = zip(planned.buffers, given.buffers, strict=True)
    differs = functools.reduce(jnp.logical_or, (jnp.any(a != b) for a, b in pairs))
    return make_status(0, given.error, STALE_PLAN * differs)


def checked_against(
    op: str, what: str, result: Pattern, planned: Pattern, given: Pattern
) -> Pattern:
    """`result`, if `given` is the pattern it was planned for. If not, `jit` makes it invalid."""
    if planned.has_entries_of(given):
        return with_error_of(op, result, given)
    if outline(planned) != outline(given):
        raise ValueError(f"{op}: {what} was made for {outline(planned)}, but got {outline(given)}")
    mismatch = _mismatch(planned, given)
    if not (planned.is_known and given.is_known):
        return result.with_error(error_of(mismatch))
    if mismatch.tolist()[1] == STALE_PLAN:
        raise ValueError(f"{op}: {what} was made for another pattern of the same shape")
    raise_on_error(op, mismatch)
    return result

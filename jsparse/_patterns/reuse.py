"""Checks that two patterns are the same, where a plan or the user says that they are."""

import functools

import jax.numpy as jnp
from jax import Array

from jsparse._core.status import OTHER_PATTERN, STALE_PLAN, error_of, make_status, raise_on_error
from jsparse._patterns.base import Pattern
from jsparse._patterns.index_op import index_op, with_error_of


def outline(pattern: Pattern) -> str:
    kind = type(pattern).__name__.removesuffix("Pattern").upper()
    return f"{kind} {pattern.shape} with capacity {pattern.capacity}"


@index_op()
def _mismatch(planned: Pattern, given: Pattern, *, fault: int) -> Array:
    """A status with the given pattern's error, or else with `fault` for any difference."""
    pairs = zip(planned.buffers, given.buffers, strict=True)
    differs = functools.reduce(jnp.logical_or, (jnp.any(a != b) for a, b in pairs))
    return make_status(0, given.error, fault * differs)


def checked_against(
    op: str, what: str, result: Pattern, planned: Pattern, given: Pattern
) -> Pattern:
    """`result`, if `given` is the pattern it was planned for. If not, `jit` makes it invalid."""
    if planned.has_entries_of(given):
        return with_error_of(op, result, given)
    if outline(planned) != outline(given):
        raise ValueError(f"{op}: {what} was made for {outline(planned)}, but got {outline(given)}")
    mismatch = _mismatch(planned, given, fault=STALE_PLAN)
    if not (planned.is_known and given.is_known):
        return result.with_error(error_of(mismatch))
    if mismatch.tolist()[1] == STALE_PLAN:
        raise ValueError(f"{op}: {what} was made for another pattern of the same shape")
    raise_on_error(op, mismatch)
    return result


def shared(op: str, first: Pattern, other: Pattern) -> Pattern:
    """`first`, which `other` is said to equal. If it does not, `jit` makes the result invalid."""
    if first.has_entries_of(other):
        return with_error_of(op, first, other)
    if outline(first) != outline(other):
        raise ValueError(
            f"{op}: same_pattern=True, but one operand is {outline(first)} and another is "
            f"{outline(other)}"
        )
    mismatch = _mismatch(first, other, fault=OTHER_PATTERN)
    if not (first.is_known and other.is_known):
        return first.with_error(error_of(mismatch))
    raise_on_error(op, [first.host_status, other.host_status])
    if mismatch.tolist()[1] == OTHER_PATTERN:
        raise ValueError(
            f"{op}: same_pattern=True, but the operands store different positions. They have "
            f"{first.host_status[0]} and {other.host_status[0]} entries."
        )
    return first

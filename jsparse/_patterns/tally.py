"""A pattern's count of stored entries, and the mark that it gets when `jit` cannot raise.

A positive mark is the capacity that was needed. The first mark is the one that travels on.
No mark is stored as -1, so that arithmetic on all of an array's leaves, which ruins its indices,
also marks it.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._errors import CapacityError
from jsparse.kernels import UNMARKED

FREEZE_ADVICE = (
    "probably by a gradient, an optimiser or a tree.map over all leaves. Call .freeze() on "
    "trainable arrays, which leaves only their values."
)

OVERWRITTEN, BAD_INDICES, BAD_CROWS, BAD_COUNT, STALE_PLAN, BAD_POINTS = -2, *range(-1005, -1000)
_FAULTS = {
    BAD_INDICES: "an index was negative or out of range. For padding, pass nnz=",
    BAD_CROWS: "crows did not rise from 0 to the number of entries. For padding, pass nnz=",
    BAD_COUNT: "nnz was negative or more than the entries given",
    STALE_PLAN: "a plan was used with other patterns than it was made for",
    BAD_POINTS: "a point was NaN, infinite or outside the grid",
}


def mark_of(tally: Any) -> Any:
    """The mark, or 0, of JAX or NumPy tallies."""
    stored = tally[..., 1]
    is_set, is_zero = (flag.astype(stored.dtype) for flag in (stored != UNMARKED, stored == 0))
    return stored * is_set + OVERWRITTEN * is_zero


def tally_of(count: Any, *marks: Any) -> Array:
    """A tally with the first of `marks` that is set."""
    mark = jnp.int32(UNMARKED)
    for earlier in reversed(marks):
        mark = jnp.where(earlier != 0, earlier, mark)
    return jnp.stack([jnp.asarray(count, jnp.int32), mark.astype(jnp.int32)])


def limited(tally: Array, capacity: int) -> Array:
    """The tally of the same entries in buffers of `capacity`."""
    count = tally[0]
    return tally_of(
        jnp.minimum(count, capacity), mark_of(tally), jnp.where(count > capacity, count, 0)
    )


def require_int32(op: str, name: str, tally: Any) -> None:
    """Refuse an array whose index leaves were dropped or converted."""
    dtype = getattr(tally, "dtype", None)
    if dtype is None or dtype != np.int32:
        raise TypeError(f"{op}: the indices of {name} have become {dtype}, {FREEZE_ADVICE}")


def _worst(marks: Any) -> Any:
    """Of NumPy or JAX marks: a fault, or else the largest need, or else 0."""
    least = marks.min(initial=0)
    return least + (least == 0).astype(least.dtype) * marks.max(initial=0)


def _raise_for(op: str, worst: Any) -> None:
    if (mark := int(worst)) > 0:
        raise CapacityError(
            f"{op}: the array overflowed under jit, where an op had {mark} entries to store and "
            f"less room. Give that op capacity={mark} or more.",
            mark,
        )
    if mark in _FAULTS:
        raise ValueError(f"{op}: the array comes from bad input under jit, where {_FAULTS[mark]}")
    if mark:
        raise ValueError(f"{op}: the array's indices were overwritten, {FREEZE_ADVICE}")


def raise_if_marked(op: str, tallies: Any) -> None:
    """Raise the error that one of these concrete tallies has been carrying."""
    _raise_for(op, _worst(mark_of(np.asarray(tallies))))


def raise_when_run(op: str, tallies: Array) -> None:
    """The same for traced tallies. The host is called only if one is marked."""
    # Every device raises. If one alone did, the others would wait for it until XLA aborts.
    report = functools.partial(
        jax.debug.callback, functools.partial(_raise_for, op), partitioned=True
    )
    worst = _worst(mark_of(tallies))
    jax.lax.cond(worst != 0, report, lambda _: None, worst)

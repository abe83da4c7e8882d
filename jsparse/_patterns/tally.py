"""A pattern's count of stored entries, and the mark that it gets when `jit` cannot raise.

A positive mark is the capacity that was needed. The first mark is the one that travels on.
No mark is stored as -1, so that arithmetic on all of an array's leaves, which ruins its indices,
also marks it.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._errors import CapacityError
from jsparse.kernels import UNMARKED

FREEZE_ADVICE = (
    "probably by an optimiser or a tree.map over all leaves. Call .freeze() on trainable arrays, "
    "which leaves only their values."
)

OVERWRITTEN, BAD_INDICES, BAD_CROWS, BAD_COUNT, STALE_PLAN, BAD_POINTS = -2, *range(-1005, -1000)
_FAULTS = {
    BAD_INDICES: "an index was negative or out of range",
    BAD_CROWS: "crows did not rise from 0 to the number of entries",
    BAD_COUNT: "nnz was negative or more than the entries given",
    STALE_PLAN: "a plan was used with other patterns than it was made for",
    BAD_POINTS: "a point was NaN, infinite or outside the grid",
}


def mark_of(tally: Any) -> Any:
    """The mark, or 0, of JAX or NumPy tallies."""
    stored = tally[..., 1]
    return stored * (stored != UNMARKED) + OVERWRITTEN * (stored == 0)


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


def raise_if_marked(op: str, tallies: Any) -> None:
    """Raise the error that one of these concrete tallies has been carrying."""
    marks = mark_of(np.asarray(tallies))
    if not marks.any():
        return
    if marks.min() < 0:
        if (fault := _FAULTS.get(int(marks.min()))) is None:
            raise ValueError(f"{op}: the array's indices were overwritten, {FREEZE_ADVICE}")
        raise ValueError(f"{op}: the array comes from bad input under jit, where {fault}")
    needed = int(marks.max())
    raise CapacityError(
        f"{op}: the array overflowed under jit, where an op had {needed} entries to store and "
        f"less room. Give that op capacity={needed} or more.",
        needed,
    )

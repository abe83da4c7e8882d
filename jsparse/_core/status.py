"""A pattern's status: its count of stored entries, and the error that `jit` could not raise.

A status is two int32s, `[nnz, error]`. A positive error is the capacity that was needed, a negative
one names a fault, and the first is the one that later ops pass on. "No error" is stored as -1, so
that arithmetic on all of an array's leaves, which ruins its indices, also makes it invalid.
Primitives take None for a status that is known to be valid and to have no padding.
"""

import abc
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core.errors import CapacityError

NO_ERROR = -1
FREEZE_ADVICE = (
    "probably by a gradient, an optimiser or a tree.map over all leaves. Call .freeze() on "
    "trainable arrays, which leaves only their values."
)

OVERWRITTEN, BAD_INDICES, BAD_CROWS, BAD_COUNT, STALE_PLAN, BAD_POINTS = -2, *range(-1005, -1000)
# Checkpoints hold these numbers, so a new fault takes a new one.
REPEATED_EDGE, BAD_PICK, OTHER_PATTERN, BAD_REWIRE_COUNT = -1006, -1007, -1008, -1009
BAD_NODE, BAD_EDGE_COUNT, BAD_EDGE_FEATURES = -1020, -1021, -1022
BAD_RATE, REPEATED_NODE, BAD_NODE_COUNT, TOO_MANY_NODES = -1023, -1024, -1025, -1026
BAD_POSITION, BAD_CELL, BAD_SYSTEM, BAD_CUTOFF = -1027, -1028, -1029, -1030
_FAULTS = {
    BAD_INDICES: "an index was negative or out of range. For padding, pass nnz=",
    BAD_CROWS: "crows did not rise from 0 to the number of entries. For padding, pass nnz=",
    BAD_COUNT: "nnz or count was negative or more than the entries given",
    STALE_PLAN: "a plan was used with other patterns than it was made for",
    BAD_POINTS: "a point was NaN, infinite or outside the grid",
    REPEATED_EDGE: 'an edge was given twice to from_edges with duplicates="error"',
    BAD_PICK: "an index into an array was out of range",
    OTHER_PATTERN: "an op was given same_pattern=True, but its operands' patterns differed",
    BAD_REWIRE_COUNT: "the count of rewire was negative or more than the stored entries",
    BAD_NODE: "a graph's node was negative or out of range. For padding, pass count=",
    BAD_EDGE_COUNT: "a graph's count was negative or more than the edges given",
    BAD_EDGE_FEATURES: "edge features had a row neither for each edge nor for the whole capacity",
    BAD_RATE: "the rate of drop_edges was not from 0 to 1",
    REPEATED_NODE: "a node was given twice to subgraph. For padding, pass count=",
    BAD_NODE_COUNT: "a subgraph's count was negative or more than the nodes given",
    TOO_MANY_NODES: "a subgraph had more nodes than its num_nodes",
    BAD_POSITION: "a position was NaN, infinite or too far away. For padding, pass mask=",
    BAD_CELL: "a periodic cell was not finite, was flat, or was far thinner than the cutoff",
    BAD_SYSTEM: "a point's system was negative or had no cell. For padding, pass mask=",
    BAD_CUTOFF: "the cutoff of radius_graph was not positive and finite",
}


class Checkable(abc.ABC):
    """A pytree other than a pattern that has a status, which `check` then finds."""

    @abc.abstractmethod
    def _raise_if_invalid(self, op: str) -> None: ...


def error_of(status: Any) -> Any:
    """The error, or 0, of JAX or NumPy statuses."""
    stored = status[..., 1]
    is_set, is_zero = (flag.astype(stored.dtype) for flag in (stored != NO_ERROR, stored == 0))
    return stored * is_set + OVERWRITTEN * is_zero


def make_status(count: Any, *errors: Any) -> Array:
    """A status with the first of `errors` that is set."""
    error = jnp.int32(NO_ERROR)
    for earlier in reversed(errors):
        error = jnp.where(earlier != 0, earlier, error)
    return jnp.stack([jnp.asarray(count, jnp.int32), error.astype(jnp.int32)])


def limited(status: Array, capacity: int) -> Array:
    """The status of the same entries in buffers of `capacity`."""
    count = status[0]
    return make_status(
        jnp.minimum(count, capacity), error_of(status), jnp.where(count > capacity, count, 0)
    )


def require_int32(op: str, name: str, status: Any) -> None:
    """Refuse an array whose index leaves were dropped or converted."""
    dtype = getattr(status, "dtype", None)
    if dtype is None or dtype != np.int32:
        raise TypeError(f"{op}: the indices of {name} have become {dtype}, {FREEZE_ADVICE}")


def _worst(errors: Any) -> Any:
    """Of NumPy or JAX errors: a fault, or else the largest need, or else 0."""
    least = errors.min(initial=0)
    return least + (least == 0).astype(least.dtype) * errors.max(initial=0)


def _raise_for(op: str, worst: Any) -> None:
    if (error := int(worst)) > 0:
        raise CapacityError(
            f"{op}: the array overflowed under jit, where an op had {error} entries to store and "
            f"less room. Give that op capacity={error} or more.",
            error,
        )
    if error in _FAULTS:
        raise ValueError(f"{op}: the array comes from bad input under jit, where {_FAULTS[error]}")
    if error:
        raise ValueError(f"{op}: the array's indices were overwritten, {FREEZE_ADVICE}")


def raise_on_error(op: str, statuses: Any) -> None:
    """Raise the error that one of these concrete statuses has been carrying."""
    _raise_for(op, _worst(error_of(np.asarray(statuses))))


def raise_when_run(op: str, statuses: Array) -> None:
    """The same for traced statuses. The host is called only if one is invalid."""
    # Every device raises. If one alone did, the others would wait for it until XLA aborts.
    report = functools.partial(
        jax.debug.callback, functools.partial(_raise_for, op), partitioned=True
    )
    worst = _worst(error_of(statuses))
    jax.lax.cond(worst != 0, report, lambda _: None, worst)


def filler(status: Array | None, dtype: Any) -> Array:
    """What a position without an entry reads: 0, or NaN once the pattern is invalid."""
    if status is None or not jnp.issubdtype(dtype, jnp.inexact):
        return jnp.zeros((), dtype)
    nan = complex("nan+nanj") if jnp.issubdtype(dtype, jnp.complexfloating) else jnp.nan
    return jnp.where(status[1] == NO_ERROR, jnp.zeros((), dtype), np.asarray(nan, dtype))


def nan_if_invalid(status: Array | None, values: Array) -> Array:
    """`values`, or NaN if the pattern is invalid. Unlike a mask, a product does so transposed."""
    if status is None:
        return values
    real = jnp.finfo(values.dtype).dtype
    factor = 1 + filler(status, real)
    if real == values.dtype:
        return values * factor
    return lax.complex(values.real * factor, values.imag * factor)


def fill_padding(status: Array | None, values: Array, fill: Any) -> Array:
    """`values` with `fill` for padding. All of an invalid pattern counts as padding."""
    if status is None:
        return values
    count = jnp.where(status[1] == NO_ERROR, status[0], 0)
    stored = lax.broadcasted_iota(jnp.int32, values.shape, 0) < count
    return jnp.where(stored, values, jnp.asarray(fill, values.dtype))


def mask_padding(status: Array | None, values: Array) -> Array:
    """`values` with 0 for padding, or all NaN if the pattern is invalid."""
    return fill_padding(status, values, filler(status, values.dtype))

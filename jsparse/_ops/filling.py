"""Puts the values that a constructor was given on its new pattern."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jsparse._arrays import assemble
from jsparse._host import padded, suits_numpy, to_device
from jsparse._inputs import as_dense, as_host_values, narrow
from jsparse._patterns.base import resize
from jsparse._patterns.build import Built
from jsparse._patterns.derive import capacity_for
from jsparse._patterns.host_build import Merged
from jsparse._patterns.marks import watched
from jsparse.primitives import elementwise
from jsparse.primitives.base import SparsePrimitive


def as_values(op: str, name: str, value: Any, dtype: np.dtype | None = None) -> Any:
    """`as_dense`, except that host data stays in NumPy."""
    if suits_numpy(value) and not isinstance(value, jax.Array):
        return as_host_values(op, name, value, dtype)
    return as_dense(op, name, value, dtype)


def with_host_values(
    op: str, merged: Merged, values: np.ndarray, capacity: int | None, beside: Any = None
) -> Any:
    """The array that has one of `values` at each site, on any device that `beside` is kept on."""
    room = capacity_for(op, merged.count, capacity)
    return assemble(merged.pattern(room), to_device(padded(values, room), beside))


def filled_when_known(
    primitive: SparsePrimitive, merged: Merged, values: Any, capacity: int | None
) -> Any:
    """The array of known indices. Values that are known too are summed here, and checked."""
    op = primitive.spec.name
    if suits_numpy(values):
        sums = merged.sums(op, np.asarray(values))
        sums = narrow(op, "a sum of duplicates", sums, values.dtype)
        return with_host_values(op, merged, sums, capacity, values)
    slots = None if merged.order is None else to_device(merged.slots(len(values)))
    pattern = merged.pattern(capacity_for(op, merged.count, capacity))
    return filled(primitive, (pattern, slots), values)


def filled(primitive: SparsePrimitive, built: Built, values: Array) -> Any:
    pattern, slots = built
    values = watched(pattern, values)
    if slots is None:
        data = resize(values, pattern.capacity)
    else:
        data = primitive(slots, values, size=pattern.capacity)
    return assemble(pattern, elementwise.values(pattern.tally, data))

"""Puts the values that a constructor was given on its new pattern."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jsparse._arrays import assemble
from jsparse._core.host import padded, suits_numpy, to_device
from jsparse._core.inputs import as_dense, as_host_values, narrow
from jsparse._core.settings import expects_gpu_kernels
from jsparse._patterns.base import resize
from jsparse._patterns.build import Built
from jsparse._patterns.guards import nan_grad_if_invalid
from jsparse._patterns.host_build import Merged
from jsparse._patterns.index_op import capacity_for
from jsparse.primitives import elementwise
from jsparse.primitives.indexing import scatter_add
from jsparse.primitives.indexing_slots import Segments, Slots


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


def filled_when_known(op: str, merged: Merged, values: Any, capacity: int | None) -> Any:
    """The array of known indices. Values that are known too are summed here, and checked."""
    if suits_numpy(values):
        sums = merged.sums(op, np.asarray(values))
        sums = narrow(op, "a sum of duplicates", sums, values.dtype)
        return with_host_values(op, merged, sums, capacity, values)
    pattern = merged.pattern(capacity_for(op, merged.count, capacity))
    slots = None if merged.order is None else known_slots(merged, len(values), pattern.capacity)
    return filled(op, (pattern, slots), values)


def known_slots(merged: Merged, given: int, capacity: int) -> Slots:
    """The slot of each of `given` entries, with the sort that merged them."""
    index = merged.slots(given)
    if merged.order is None or merged.starts is None:
        return Slots.distinct(to_device(index))
    if not expects_gpu_kernels():
        return Slots(to_device(index))
    order, row_of = merged.order.astype(np.int32), index[merged.order]
    offsets = padded(merged.starts.astype(np.int32), capacity + 1, len(order))
    segments = to_device((offsets, padded(row_of, given, capacity), padded(order, given, -1)))
    return Slots(to_device(index), cached_segments=Segments(*segments))


def filled(op: str, built: Built, values: Array) -> Any:
    pattern, slots = built
    values = nan_grad_if_invalid(pattern, values)
    if slots is None:
        data = elementwise.values.as_op[op](pattern.status, resize(values, pattern.capacity))
    else:
        sums = scatter_add.as_op[op](slots, values, size=pattern.capacity)
        data = elementwise.values(pattern.status, sums)
    return assemble(pattern, data)

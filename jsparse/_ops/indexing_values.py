"""Moves values onto a pattern that was made from their own."""

from typing import Any

import numpy as np
from jax import Array

from jsparse._core.host import suits_numpy, to_device, with_padding
from jsparse._patterns.base import Pattern
from jsparse.primitives.indexing_picks import picked_values
from jsparse.primitives.indexing_slots import Slots


def taken_in_numpy(pattern: Pattern, source: Array, data: Any) -> np.ndarray:
    """The padded values of a known pattern."""
    count = pattern.host_status[0]
    values = with_padding(count, (pattern.capacity, *data.shape[1:]), data.dtype)
    # With the default mode, NumPy would fill a buffer of its own first.
    np.asarray(data).take(np.asarray(source)[:count], 0, values[:count], mode="clip")
    return values


def at_sources(op: str, pattern: Pattern, source: Slots, data: Array) -> Array:
    """The value of each entry of `pattern`, which is that of its source in `data`."""
    if pattern.is_known and suits_numpy(data):
        return to_device(taken_in_numpy(pattern, source.index, data), data)
    return picked_values.as_op[op](pattern.padding_status, source, data)

"""Picks slices and single positions by arrays of indices, which may be traced."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.host import is_known, padded, suits_numpy, to_device
from jsparse._core.inputs import as_axes, as_capacity, as_host_array, as_int, unwrapped
from jsparse._core.limits import require_index
from jsparse._core.status import nan_if_invalid
from jsparse._ops.construct_conversion import resized
from jsparse._ops.elementwise import Sparse
from jsparse._ops.indexing_values import at_sources
from jsparse._ops.shape import with_shape
from jsparse._patterns import host_find
from jsparse._patterns.base import Pattern
from jsparse._patterns.find import find_entries
from jsparse._patterns.guards import nan_grad_if_invalid, raise_if_invalid
from jsparse._patterns.picking import Picking
from jsparse._patterns.take import fault_of, most_repeats, taken
from jsparse.primitives import elementwise, indexing
from jsparse.primitives.indexing_picks import picked_values, wrap_indices
from jsparse.primitives.indexing_slots import Slots

_OP = "take"


def as_index_array(op: str, name: str, given: Any) -> Any:
    """Integers or booleans, in NumPy unless they are traced."""
    given = unwrapped(given)
    array = as_host_array(op, name, given) if is_known(given) else jnp.asarray(given)
    if array.dtype.kind not in "biu" and array.size:
        raise TypeError(f"{op}: {name} must hold integers, got {array.dtype}")
    return array if array.dtype.kind in "biu" else array.astype(np.int32)


def as_picks(op: str, name: str, indices: Any, axis: int, size: int) -> Any:
    """Integers as int32 that are not negative. A traced one that is out of range becomes -1."""
    require_index(op, f"the length of {name}", indices.size)
    if isinstance(indices, np.ndarray):
        if (outside := (indices < -size) | (indices >= size)).any():
            raise IndexError(
                f"{op}: {name} holds {indices[outside][0]}, which is out of range for axis {axis} "
                f"of size {size}"
            )
        indices = indices.astype(np.int32)
        return np.where(indices < 0, indices + np.int32(size), indices)
    narrow = indices.astype(jnp.int32)
    if indices.dtype != np.int32:
        is_kept = (narrow.astype(indices.dtype) == indices) & ((narrow < 0) == (indices < 0))
        narrow = jnp.where(is_kept, narrow, size)
    return wrap_indices(narrow.ravel(), extent=size).reshape(indices.shape)


def _marked(pattern: Pattern, picks: tuple[Any, ...]) -> Pattern:
    """The pattern, invalid if a traced index was out of range."""
    return pattern if is_known(picks) else pattern.with_error(fault_of(picks))


def along_sparse_axes(
    x: SparseArray, picks: Mapping[int, Any], at: int, capacity: int | None = None
) -> Any:
    """The slices at equally long vectors of indices, one for each of some sparse axes."""
    how, vectors = Picking(tuple(picks), at), tuple(picks.values())
    pattern, source = taken(_OP, x.pattern, vectors, how, capacity)
    slots = Slots(source)
    if not is_known(x.data) and most_repeats(x.pattern, vectors, how) == 1:
        slots = dataclasses.replace(slots, arrangement="distinct")
    return x._on(pattern, at_sources(_OP, pattern, slots, x.data))


def along_dense_axis(x: SparseArray, picks: Any, axis: int) -> Any:
    """The slices at indices of any shape."""
    axis, pattern = axis - x.sparse_dim() + 1, _marked(x.pattern, (picks,))
    if is_known(picks) and suits_numpy(x.data):
        return x._on(pattern, to_device(np.asarray(x.data).take(picks, axis), x.data))
    pattern = pattern.copy() if x.is_frozen and not is_known(picks) else pattern
    rows = jnp.moveaxis(nan_grad_if_invalid(pattern, x.data), axis, 0)
    values = jnp.moveaxis(picked_values.as_op[_OP](None, Slots(jnp.ravel(picks)), rows), 0, axis)
    values = values.reshape(x.data.shape[:axis] + picks.shape + x.data.shape[axis + 1 :])
    return x._on(pattern, elementwise.values(pattern.padding_status, values))


def at_positions(x: SparseArray, picks: tuple[Any, ...]) -> Array:
    """The dense values at equally long vectors of indices, one for each sparse axis."""
    pattern = _marked(x.pattern, picks)
    raise_if_invalid(_OP, pattern, x.dtype)
    if not pattern.is_known:
        values = indexing.gather(
            find_entries(x.pattern, picks), nan_grad_if_invalid(pattern, x.data)
        )
        is_inexact = jnp.issubdtype(x.dtype, jnp.inexact)
        return nan_if_invalid(pattern.status, values) if is_inexact else values
    entries = host_find.find_entries(pattern, picks)
    if not suits_numpy(x.data):
        return indexing.gather(to_device(entries), x.data)
    found = padded(np.zeros((0, *x.data.shape[1:]), x.dtype), len(entries))
    found[entries >= 0] = np.asarray(x.data)[entries[entries >= 0]]
    return to_device(found, x.data)


@public_op
def take(x: Sparse, indices: Any, axis: int, *, capacity: int | None = None) -> Any:
    """Pick the slices at `indices` along `axis`, as `np.take` does.

    The indices may have any shape and order, may repeat, and may be traced. A negative one counts
    from the end. One that is out of range is an error, or makes the result invalid if it is traced.

    Under `jit` the default capacity holds any result of distinct indices, so it may be as large as
    that of `x`. Pass `capacity=` to make the cost follow the size of the result.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.take(x, [1, 0, 1], axis=0).to_dense().tolist()
      [[0.0, 3.0, 0.0], [1.0, 0.0, 2.0], [0.0, 3.0, 0.0]]
    """
    op, capacity = _OP, as_capacity(_OP, capacity)
    (axis,) = as_axes(op, "axis", as_int(op, "axis", axis), x.ndim)
    indices = as_index_array(op, "indices", indices)
    if indices.dtype == np.bool_:
        raise TypeError(f"{op}: indices must hold integers, got bool. Index with a mask: x[mask].")
    picks = as_picks(op, "indices", indices, axis, x.shape[axis])
    if axis >= x.sparse_dim():
        return resized(along_dense_axis(x, picks, axis), capacity)
    shape = x.shape[:axis] + picks.shape + x.shape[axis + 1 :]
    if x.sparse_dim() == 1 and picks.ndim == 0:
        return at_positions(x, (picks.ravel(),)).reshape(shape)
    return with_shape(op, along_sparse_axes(x, {axis: picks.ravel()}, axis, capacity), shape)

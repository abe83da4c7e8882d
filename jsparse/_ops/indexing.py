"""Slices, by Paddle's function and by basic indexing."""

import builtins
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.host import padded, suits_numpy, to_device
from jsparse._core.inputs import as_axes, as_capacity, as_int, as_ints
from jsparse._ops.construct_conversion import resized
from jsparse._ops.elementwise import Sparse, shown_as
from jsparse._ops.reduction import sum as sum_over
from jsparse._ops.shape import sparse_dim_after, with_shape
from jsparse._patterns import host_select
from jsparse._patterns.guards import nan_grad_if_invalid, raise_if_invalid
from jsparse._patterns.select import sliced
from jsparse.primitives import elementwise, indexing
from jsparse.primitives.indexing_slots import Slots

_ALL = builtins.slice(None)


def _ranges(shape: tuple[int, ...], slices: Sequence[builtins.slice]) -> tuple[range, ...]:
    return tuple(range(size)[part] for size, part in zip(shape, slices, strict=False))


def _drops_sites(x: SparseArray, slices: Sequence[builtins.slice]) -> bool:
    return _ranges(x.pattern.shape, slices) != tuple(map(range, x.pattern.shape))


def _is_in_numpy(x: SparseArray) -> bool:
    """Then no index compiles anything, and the time is in step with the result."""
    return x.pattern.suits_numpy and suits_numpy(x.data)


def _taken_in_numpy(
    x: SparseArray, slices: Sequence[builtins.slice], source: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """The values of the `source` entries, sliced along the dense axes and padded to `shape`."""
    values = np.asarray(x.data)[(_ALL, *slices[x.sparse_dim() :])][source]
    return padded(values.reshape(len(source), *shape[1:]), shape[0])


def _cut(x: Sparse, slices: Sequence[builtins.slice], capacity: int | None) -> Sparse:
    rank, every = x.sparse_dim(), _ranges(x.shape, slices)
    sizes, source = tuple(map(len, every)), None
    if not _drops_sites(x, slices):
        pattern = x.pattern
        if sizes != x.shape and _is_in_numpy(x):
            values = padded(np.asarray(x.data)[(_ALL, *slices[rank:])], x.capacity)
            return resized(x._on(pattern, to_device(values, x.data)), capacity)
    elif x.pattern.suits_numpy:
        pattern, found = host_select.sliced(
            "slice", x.pattern, every[:rank], sizes[:rank], capacity
        )
        if _is_in_numpy(x):
            shape = (pattern.capacity, *sizes[rank:])
            return x._on(pattern, to_device(_taken_in_numpy(x, slices, found, shape), x.data))
        source = to_device(padded(found, pattern.capacity, -1))
    else:
        pattern, source = sliced(x.pattern, ranges=every[:rank], capacity=capacity)
    data = nan_grad_if_invalid(pattern, x.data)
    if any(part != _ALL for part in slices[rank:]):
        data = data[(_ALL, *slices[rank:])]
    if source is None:
        return resized(shown_as("slice", x._on(pattern, data)), capacity)
    data = indexing.gather.as_op["slice"](Slots.distinct(source), data)
    return x._on(pattern, elementwise.values(pattern.padding_status, data))


@public_op
def slice(
    x: Sparse,
    axes: Sequence[int],
    starts: Sequence[int],
    ends: Sequence[int],
    *,
    capacity: int | None = None,
) -> Sparse:
    """Take the range `start:end` along each of `axes`.

    A negative bound counts from the end of its axis, and all bounds are clamped to the axis.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.slice(x, axes=[1], starts=[-2], ends=[100]).to_dense().tolist()
      [[0.0, 2.0], [3.0, 0.0]]
    """
    op = "slice"
    axes = as_axes(op, "axes", axes, x.ndim)
    starts, ends = as_ints(op, "starts", starts), as_ints(op, "ends", ends)
    if not len(axes) == len(starts) == len(ends):
        counts = f"{len(axes)}, {len(starts)} and {len(ends)}"
        raise ValueError(f"{op}: axes, starts and ends must be equally long, got lengths {counts}")
    parts = dict(zip(axes, map(builtins.slice, starts, ends), strict=True))
    return _cut(x, [parts.get(axis, _ALL) for axis in range(x.ndim)], as_capacity(op, capacity))


def as_slice(item: Any, axis: int, size: int) -> builtins.slice:
    """A known integer or a slice, as a slice of Python integers."""
    op = "indexing"
    if isinstance(item, builtins.slice):
        bounds = (item.start, item.stop, item.step)
        if any(isinstance(bound, jax.core.Tracer) for bound in bounds):
            raise TypeError(
                f"{op}: the slice for axis {axis} sets a shape, so it cannot be traced. For a "
                "window that moves, index with start + jnp.arange(length)."
            )
        part = builtins.slice(*(b if b is None else as_int(op, "a slice", b) for b in bounds))
        if part.step == 0:
            raise ValueError(f"{op}: the slice for axis {axis} has a step of 0")
        return part
    if not -size <= (position := as_int(op, "an index", item)) < size:
        raise IndexError(f"{op}: index {position} is out of range for axis {axis} of size {size}")
    return builtins.slice(position % size, position % size + 1)


def basic_index(x: SparseArray, items: Sequence[Any]) -> Any:
    """Indexing by a known integer or a slice for each axis, and None for each new one.

    The result is dense if integers index all sparse axes.
    """
    op = "indexing"
    indices = [item for item in items if item is not None]
    slices = list(map(as_slice, indices, range(x.ndim), x.shape))
    ranges, rank = _ranges(x.shape, slices), x.sparse_dim()
    sizes = map(len, ranges)
    every = [(item, 1 if item is None else next(sizes)) for item in items]
    shape = tuple(size for item, size in every if item is None or isinstance(item, builtins.slice))
    if not any(isinstance(item, builtins.slice) for item in indices[:rank]):
        if not _is_in_numpy(x):
            return sum_over(_cut(x, slices, None), range(rank), x.dtype).reshape(shape)
        raise_if_invalid(op, x.pattern)
        source = host_select.entries_within(x.pattern, ranges[:rank])[1]
        return to_device(_taken_in_numpy(x, slices, source, (1, *shape)).reshape(shape), x.data)
    if not (_is_in_numpy(x) and _drops_sites(x, slices)) or 0 in shape:
        return with_shape(op, _cut(x, slices, None), shape)
    new_rank = sparse_dim_after(tuple(map(len, ranges[rank:])), shape)
    pattern, source = host_select.sliced(op, x.pattern, ranges[:rank], shape[:new_rank], None)
    values = _taken_in_numpy(x, slices, source, (len(source), *shape[new_rank:]))
    return x._on(pattern, to_device(values, x.data))

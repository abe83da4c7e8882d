"""Slices, by Paddle's function and by indexing."""

import builtins
from collections.abc import Sequence
from typing import Any

from jsparse._arrays import SparseArray, require_unstacked
from jsparse._inputs import as_axes, as_capacity, as_int, as_ints
from jsparse._ops.convert import resized
from jsparse._ops.dispatch import public_op
from jsparse._ops.elementwise import Sparse
from jsparse._ops.reduction import sum as sum_over
from jsparse._ops.shape import with_shape
from jsparse._patterns.select import sliced
from jsparse.primitives import elementwise, moves

_ALL = builtins.slice(None)


def _cut(x: Sparse, slices: Sequence[builtins.slice], capacity: int | None) -> Sparse:
    rank, data = x.sparse_dim(), x.data
    if any(part != _ALL for part in slices[rank:]):
        data = data[(_ALL, *slices[rank:])]
    ranges = tuple(range(size)[part] for size, part in zip(x.shape[:rank], slices, strict=False))
    if ranges == tuple(map(range, x.shape[:rank])):
        return resized(x._on(x.pattern, data), capacity)
    pattern, source = sliced(x.pattern, ranges=ranges, capacity=capacity)
    return x._on(pattern, elementwise.values(pattern.padding_tally, moves.slice(source, data)))


@public_op
def slice(
    x: Sparse,
    axes: Sequence[int],
    starts: Sequence[int],
    ends: Sequence[int],
    *,
    capacity: int | None = None,
) -> Sparse:
    """`x[start:end]` along each of `axes`. Negative bounds wrap, and all are clamped."""
    op = "slice"
    axes = as_axes(op, "axes", axes, x.ndim)
    starts, ends = as_ints(op, "starts", starts), as_ints(op, "ends", ends)
    if not len(axes) == len(starts) == len(ends):
        counts = f"{len(axes)}, {len(starts)} and {len(ends)}"
        raise ValueError(f"{op}: axes, starts and ends must be equally long, got lengths {counts}")
    parts = dict(zip(axes, map(builtins.slice, starts, ends), strict=True))
    return _cut(x, [parts.get(axis, _ALL) for axis in range(x.ndim)], as_capacity(op, capacity))


def _one_per_axis(shape: tuple[int, ...], key: Any) -> list[Any]:
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [i for i, item in enumerate(items) if item is ...]
    missing = len(shape) - sum(item is not None and item is not ... for item in items)
    if missing < 0 or len(ellipses) > 1:
        raise IndexError(
            f"an array of shape {shape} takes {len(shape)} indices and one ... at most, got {key}"
        )
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[_ALL] * missing, *items[at + 1 :]]


def _as_slice(item: Any, axis: int, size: int) -> builtins.slice:
    if isinstance(item, builtins.slice):
        bounds = (item.start, item.stop, item.step)
        return builtins.slice(
            *(b if b is None else as_int("indexing", "a slice", b) for b in bounds)
        )
    if isinstance(item, list | tuple | SparseArray) or getattr(item, "ndim", 0) > 0:
        raise TypeError(
            "indexing: a sparse array takes integers, slices, None and ..., but no arrays"
        )
    if not -size <= (position := as_int("indexing", "an index", item)) < size:
        raise IndexError(f"index {position} is out of range for axis {axis} of size {size}")
    return builtins.slice(position % size, position % size + 1)


def getitem(x: SparseArray, key: Any) -> Any:
    """NumPy's basic indexing. The result is dense if integers index all sparse axes."""
    require_unstacked("indexing", "x", x)
    items = _one_per_axis(x.shape, key)
    indices = [item for item in items if item is not None]
    out = _cut(x, list(map(_as_slice, indices, range(x.ndim), x.shape)), None)
    sizes = iter(out.shape)
    every = [(item, 1 if item is None else next(sizes)) for item in items]
    shape = tuple(size for item, size in every if item is None or isinstance(item, builtins.slice))
    if any(isinstance(item, builtins.slice) for item in indices[: x.sparse_dim()]):
        return with_shape("indexing", out, shape)
    return sum_over(out, range(x.sparse_dim()), x.dtype).reshape(shape)

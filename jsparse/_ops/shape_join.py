"""Ops that put several arrays together."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.host import suits_numpy, to_device
from jsparse._core.inputs import as_axes, as_capacity, as_int
from jsparse._ops.binary import on_one_pattern
from jsparse._ops.construct_conversion import resized, with_sparse_dim
from jsparse._ops.indexing_values import at_sources
from jsparse._ops.shape_operands import as_sparse_operands, in_common_dtype
from jsparse._patterns import combine
from jsparse._patterns.concatenate import Tiling, concatenated, with_unit_axis
from jsparse._patterns.guards import nan_grad_if_invalid
from jsparse._patterns.index_op import with_error_of
from jsparse.primitives import elementwise, indexing
from jsparse.primitives.indexing_slots import Slots
from jsparse.primitives.shape_joins import join_values

_Parts = Sequence[SparseArray]


def _end_to_end(values: Sequence[Any], axis: int) -> Any:
    if suits_numpy(values):
        return to_device(np.concatenate(values, axis), values[0])
    return jnp.concatenate(values, axis)


def _tiled(op: str, parts: _Parts, tiling: Tiling, capacity: int | None) -> Any:
    patterns, values = [x.pattern for x in parts], in_common_dtype(parts)
    pattern, runs, source = concatenated(*patterns, op=op, tiling=tiling, capacity=capacity)
    if source is not None:
        data = at_sources(op, pattern, Slots.distinct(source), _end_to_end(values, 0))
    else:
        data = join_values.as_op[op](
            pattern.status,
            runs,
            tuple(nan_grad_if_invalid(pattern, part) for part in values),
            capacities=tuple(x.capacity for x in parts),
            size=pattern.capacity,
        )
    return parts[0]._on(pattern, data)


def _along_sparse_axis(op: str, parts: _Parts, axis: int, capacity: int | None) -> Any:
    *starts, total = itertools.accumulate((x.shape[axis] for x in parts), initial=0)
    before, after = parts[0].pattern.shape[:axis], parts[0].pattern.shape[axis + 1 :]
    corners = tuple((*[0] * len(before), start, *[0] * len(after)) for start in starts)
    return _tiled(op, parts, Tiling((*before, total, *after), axis, corners), capacity)


def _along_dense_axis(op: str, parts: _Parts, axis: int, capacity: int | None) -> Any:
    pattern, values = parts[0].pattern, in_common_dtype(parts)
    if all(pattern.has_entries_of(x.pattern) for x in parts):
        for x in parts:
            pattern = with_error_of(op, pattern, x.pattern)
    else:
        pattern, slots = combine.union_of_all([x.pattern for x in parts], op, capacity)
        values = [
            indexing.scatter_add(
                Slots.distinct(where), nan_grad_if_invalid(pattern, part), size=pattern.capacity
            )
            for where, part in zip(slots, values, strict=True)
        ]
    data = _end_to_end(values, axis - len(pattern.shape) + 1)
    if not (pattern.is_known and suits_numpy(data)):
        data = elementwise.values.as_op[op](pattern.padding_status, data)
    return resized(parts[0]._on(pattern, data), capacity)


def _concatenated(op: str, parts: _Parts, axis: int, capacity: int | None) -> Any:
    along = _along_sparse_axis if axis < parts[0].sparse_dim() else _along_dense_axis
    return along(op, parts, axis, as_capacity(op, capacity))


def _operands(op: str, arrays: Sequence[Any]) -> list[SparseArray]:
    if not arrays:
        raise ValueError(f"{op}: arrays is empty")
    return as_sparse_operands(op, {f"arrays[{i}]": x for i, x in enumerate(arrays)})


def _require_alike(op: str, parts: _Parts, but: int | None) -> None:
    """All have one shape, but for one axis."""
    shapes = [[n for axis, n in enumerate(x.shape) if axis != but] for x in parts]
    for i, x in enumerate(parts):
        if shapes[i] != shapes[0] or x.ndim != parts[0].ndim:
            rule = "be equal" if but is None else f"differ only along axis {but}"
            raise ValueError(
                f"{op}: arrays[0] has shape {parts[0].shape} and arrays[{i}] has shape {x.shape}, "
                f"but they must {rule}"
            )


@public_op
def concatenate(
    arrays: Sequence[Any], axis: int = 0, *, capacity: int | None = None, same_pattern: bool = False
) -> Any:
    """Join arrays along an axis that they have.

    Along a dense axis, this joins the channels of hybrid arrays. If they share a pattern, the
    result has it too. Otherwise it stores the union, with zeros for the channels that a site lacks.
    `same_pattern=True` says that they share one where jsparse cannot see it, as for `add`.

    The result has the layout of the first sparse array. Dense arrays may be among the others.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0], [0.0, 2.0]])
      >>> jsparse.concatenate([x, 3 * x], axis=1).to_dense().tolist()
      [[1.0, 0.0, 3.0, 0.0], [0.0, 2.0, 0.0, 6.0]]
    """
    op = "concatenate"
    parts = _operands(op, on_one_pattern(op, *arrays) if same_pattern and arrays else arrays)
    (axis,) = as_axes(op, "axis", as_int(op, "axis", axis), parts[0].ndim)
    _require_alike(op, parts, but=axis)
    if same_pattern and axis < parts[0].sparse_dim():
        raise ValueError(
            f"{op}: same_pattern=True is for a dense axis, but axis {axis} is one of the "
            f"{parts[0].sparse_dim()} sparse axes of {parts[0].shape}"
        )
    return _concatenated(op, parts, axis, capacity)


def _with_new_axis(x: SparseArray, axis: int) -> Any:
    rank = x.sparse_dim()
    if axis > rank:
        return x._on(x.pattern, jnp.expand_dims(x.data, axis - rank + 1))
    return x._on(with_unit_axis(x.pattern, axis=axis), x.data)


@public_op
def stack(arrays: Sequence[Any], axis: int = 0, *, capacity: int | None = None) -> Any:
    """Join arrays of one shape along a new axis.

    CSR matrices give a batch of them, unless the new axis is the last. Other results are COO. The
    new axis is dense if it comes after a dense one.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0], [0.0, 2.0]])
      >>> batch = jsparse.stack([x, jsparse.eye(2, k=1)])
      >>> batch.layout, batch.to_dense().tolist()
      ('batched_csr', [[[1.0, 0.0], [0.0, 2.0]], [[0.0, 1.0], [0.0, 0.0]]])
    """
    parts = _operands(op := "stack", arrays)
    (axis,) = as_axes(op, "axis", as_int(op, "axis", axis), parts[0].ndim + 1)
    _require_alike(op, parts, but=None)
    return _concatenated(op, [_with_new_axis(x, axis) for x in parts], axis, capacity)


def _matrices(op: str, named: dict[str, Any]) -> list[SparseArray]:
    """Arrays with two sparse axes, and the same dense ones."""
    parts = as_sparse_operands(op, named)
    for name, x in zip(named, parts, strict=True):
        if x.ndim < 2 or x.sparse_dim() > 2 or x.shape[2:] != parts[0].shape[2:]:
            raise ValueError(
                f"{op}: {name} has shape {x.shape} with {x.sparse_dim()} sparse axes. All must be "
                "matrices, or have two sparse axes and the same dense axes."
            )
    return [with_sparse_dim(op, x, 2) for x in parts]


@public_op
def block_diag(arrays: Sequence[Any], *, capacity: int | None = None) -> Any:
    """Put matrices along the diagonal of a larger one, as when graphs are batched.

    The matrices may be sparse or dense. They may also be hybrid, with the same dense axes.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 2.0]])
      >>> jsparse.block_diag([x, [[3.0]]]).to_dense().tolist()
      [[1.0, 2.0, 0.0], [0.0, 0.0, 3.0]]
    """
    op = "block_diag"
    if not arrays:
        raise ValueError(f"{op}: arrays is empty")
    parts = _matrices(op, {f"arrays[{i}]": x for i, x in enumerate(arrays)})
    starts = [itertools.accumulate([x.shape[axis] for x in parts], initial=0) for axis in (0, 1)]
    *corners, extents = zip(*starts, strict=True)
    return _tiled(op, parts, Tiling(extents, 0, tuple(corners)), as_capacity(op, capacity))


def _block_sizes(op: str, grid: dict[tuple[int, int], SparseArray], axis: int) -> dict[int, int]:
    """The height of each row of blocks, or the width of each column."""
    first: dict[int, tuple[int, int]] = {}
    for place, block in grid.items():
        other = first.setdefault(place[axis], place)
        if block.shape[axis] != grid[other].shape[axis]:
            raise ValueError(
                f"{op}: blocks[{other[0]}][{other[1]}] has shape {grid[other].shape} and "
                f"blocks[{place[0]}][{place[1]}] has shape {block.shape}, but they must have as "
                f"many {('rows', 'columns')[axis]}"
            )
    return {line: grid[first[line]].shape[axis] for line in sorted(first)}


@public_op
def block_array(blocks: Sequence[Sequence[Any]], *, capacity: int | None = None) -> Any:
    """Assemble a matrix from rows of blocks. None stands for a block of zeros.

    The blocks may be sparse or dense. They may also be hybrid, with the same dense axes.

    Example:
      >>> a, b = jsparse.eye(2), jsparse.to_sparse_csr([[2.0, 3.0]])
      >>> jsparse.block_array([[a, b.T], [b, None]]).to_dense().tolist()
      [[1.0, 0.0, 2.0], [0.0, 1.0, 3.0], [2.0, 3.0, 0.0]]
    """
    op, capacity = "block_array", as_capacity("block_array", capacity)
    if len(set(lengths := [len(row) for row in blocks])) > 1:
        raise ValueError(f"{op}: the rows of blocks must be equally long, got lengths {lengths}")
    given = {(i, j): x for i, row in enumerate(blocks) for j, x in enumerate(row) if x is not None}
    if not given:
        raise ValueError(f"{op}: blocks holds no array")
    parts = _matrices(op, {f"blocks[{i}][{j}]": x for (i, j), x in given.items()})
    grid = dict(zip(given, parts, strict=True))
    heights, widths = _block_sizes(op, grid, 0), _block_sizes(op, grid, 1)
    *starts, n_cols = itertools.accumulate(widths.values(), initial=0)
    start_of, strips = dict(zip(widths, starts, strict=True)), []
    for i, height in heights.items():
        row = {j: x for (line, j), x in grid.items() if line == i}
        tiling = Tiling((height, n_cols), 1, tuple((0, start_of[j]) for j in row))
        strips.append(_tiled(op, list(row.values()), tiling, None))
    return _along_sparse_axis(op, strips, 0, capacity)

"""Ops that move entries without changing them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core._compat import current_trace
from jsparse._core.host import is_known
from jsparse._core.inputs import as_axes, as_ints
from jsparse._core.limits import require_index
from jsparse._ops.construct_conversion import resized, with_sparse_dim
from jsparse._ops.elementwise import Sparse, shown_as
from jsparse._patterns.convert import to_csr, with_full_axes
from jsparse._patterns.permute import permuted
from jsparse._patterns.regroup import reshaped
from jsparse.primitives import elementwise, indexing
from jsparse.primitives.indexing_slots import Slots


@public_op
def transpose(
    x: Sparse, perm: Sequence[int] | None = None, *, capacity: int | None = None
) -> Sparse:
    """Put the axes of `x` in the order `perm`, or by default reverse them.

    A dense axis that moves ahead of a sparse one becomes sparse, with all of its values stored.
    Under `jit`, the product of a transposed matrix with a dense array reads `x` itself.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.transpose(x).to_dense().tolist()
      [[1.0, 0.0], [0.0, 3.0], [2.0, 0.0]]
    """
    axes = as_axes("transpose", "perm", range(x.ndim)[::-1] if perm is None else perm, x.ndim)
    if len(axes) != x.ndim:
        raise ValueError(f"transpose: perm must name all {x.ndim} axes of {x.shape}, got {perm}")
    rank = x.sparse_dim()
    dense_axes = [axis for axis in axes if axis >= rank]
    if dense_axes != sorted(dense_axes):
        x = x._on(x.pattern, x.data.transpose(0, *(axis - rank + 1 for axis in dense_axes)))
        axes = tuple(axis if axis < rank else rank + dense_axes.index(axis) for axis in axes)
    rank = max(axes.index(axis) for axis in range(rank)) + 1
    x = with_sparse_dim("transpose", x, rank)
    if axes[:rank] != tuple(range(rank)):
        pattern, source = permuted(x.pattern, perm=axes[:rank])
        origin = x._with_data(x.data)
        x = x._on(pattern, indexing.gather.as_op["transpose"](Slots.distinct(source), x.data))
        if x.ndim == 2 and not is_known(x.data):
            x._transposed_from = x.data, current_trace(), origin
    else:
        x = shown_as("transpose", x)
    return resized(x, capacity)


def _resolve_shape(old: tuple[int, ...], shape: Any) -> tuple[int, ...]:
    given = as_ints("reshape", "shape", shape)
    if not given or given.count(-1) > 1 or min(given) < -1:
        raise ValueError(
            f"reshape: shape must have one or more sizes, each positive, 0 to keep the old size, "
            f"or -1 once to infer it, got {list(given)}"
        )
    if 0 in given[len(old) :] and 0 not in old:
        raise ValueError(
            f"reshape: 0 keeps the old size, but x {old} has no axis {given.index(0, len(old))}"
        )
    sizes = [
        old[axis] if size == 0 and axis < len(old) else size for axis, size in enumerate(given)
    ]
    total, rest = math.prod(old), math.prod(size for size in sizes if size != -1)
    if rest and -1 in sizes and total % rest == 0:
        sizes[sizes.index(-1)] = total // rest
    if -1 in sizes or math.prod(sizes) != total:
        raise ValueError(
            f"reshape: x {old} has {total} positions, so it cannot take shape {list(given)}"
        )
    return tuple(sizes)


def sparse_dim_after(block: tuple[int, ...], shape: tuple[int, ...]) -> int:
    """The new shape's dense axes are the old ones if it ends in them, else all that fit in them."""
    if len(shape) > len(block) and shape[len(shape) - len(block) :] == block:
        return len(shape) - len(block)
    sizes = {rank: math.prod(shape[rank:]) for rank in range(1, len(shape) + 1)}
    return min(rank for rank, size in sizes.items() if size and math.prod(block) % size == 0)


def with_shape(op: str, x: SparseArray, shape: tuple[int, ...]) -> Any:
    """`x` in a shape with as many positions. CSR stays CSR if the rank allows."""
    if shape == x.shape:
        return x
    block = x.shape[x.sparse_dim() :]
    rank = sparse_dim_after(block, shape)
    for size in shape[:rank]:
        require_index(op, "a sparse axis of shape", size)
    freed = 1 if block == shape[rank:] else math.prod(block) // math.prod(shape[rank:])
    pattern = x.pattern if freed == 1 else with_full_axes(op, x.pattern, (freed,))
    if pattern.shape != shape[:rank]:
        pattern = reshaped(pattern, extents=shape[:rank])
    if x.pattern.layout == "csr" and rank in (2, 3):
        pattern = to_csr(op, pattern)
    data = x.data.reshape(pattern.capacity, *shape[rank:])
    return x._on(pattern, elementwise.values.as_op["reshape"](pattern.padding_status, data))


@public_op
def reshape(x: Sparse, shape: Sequence[int], *, capacity: int | None = None) -> Sparse:
    """Give `x` another shape, keeping its entries in row-major order.

    One size may be -1, and is then inferred. A size of 0 keeps the old size of that axis. Dense
    axes stay dense as far as the new shape allows, and otherwise become sparse.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.reshape(x, (-1, 2)).to_dense().tolist()
      [[1.0, 0.0], [2.0, 0.0], [3.0, 0.0]]
    """
    sizes = _resolve_shape(x.shape, shape)
    if x.pattern.layout == "csr" and len(sizes) not in (2, 3):
        raise ValueError(
            f"reshape: CSR has rank 2 or 3, not shape {sizes}. Reshape x.to_sparse_coo()."
        )
    x = shown_as("reshape", x) if sizes == x.shape else with_shape("reshape", x, sizes)
    return resized(x, capacity)


@public_op
def is_same_shape(x: Any, y: Any) -> bool:
    """Return whether two arrays, each sparse or dense, have the same shape.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.is_same_shape(x, np.ones((2, 3))), jsparse.is_same_shape(x, x.T)
      (True, False)
    """
    return np.shape(x) == np.shape(y)

"""Ops that move entries without changing them."""

from collections.abc import Sequence

from jsparse._inputs import as_axes
from jsparse._ops.convert import with_sparse_dim
from jsparse._ops.dispatch import public_op
from jsparse._ops.elementwise import Sparse
from jsparse._patterns.permute import permuted
from jsparse.primitives import moves


@public_op
def transpose(
    x: Sparse, perm: Sequence[int] | None = None, *, capacity: int | None = None
) -> Sparse:
    """`x` with its axes in the order `perm`, reversed by default.

    A dense axis that moves ahead of a sparse one becomes sparse, with all its values stored.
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
        x = x._on(pattern, moves.transpose(source, x.data))
    return x if capacity is None else x.with_capacity(capacity)

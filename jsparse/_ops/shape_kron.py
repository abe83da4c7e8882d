"""The Kronecker product."""

from typing import Any

import numpy as np

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.host import suits_numpy, to_device
from jsparse._core.inputs import as_capacity
from jsparse._ops.construct_conversion import with_sparse_dim
from jsparse._ops.indexing_values import taken_in_numpy
from jsparse._ops.shape import with_shape
from jsparse._ops.shape_operands import as_sparse_operands, in_common_dtype
from jsparse._patterns.guards import nan_grad_if_invalid
from jsparse._patterns.kron import kron_pattern
from jsparse.primitives import binary, indexing


def _all_sparse(op: str, x: SparseArray, rank: int) -> SparseArray:
    return with_shape(op, with_sparse_dim(op, x, x.ndim), (1,) * (rank - x.ndim) + x.shape)


@public_op
def kron(x: Any, y: Any, *, capacity: int | None = None) -> Any:
    """Return the Kronecker product, in which each entry of `x` scales a copy of `y`.

    Either factor may be dense, and they may have any rank, as in `np.kron`. The result has the
    layout of the first sparse factor, and all of its axes are sparse.

    Example:
      >>> jsparse.kron(jsparse.eye(2), [[1.0, 2.0]]).to_dense().tolist()
      [[1.0, 2.0, 0.0, 0.0], [0.0, 0.0, 1.0, 2.0]]
    """
    op = "kron"
    factors = as_sparse_operands(op, {"x": x, "y": y})
    x, y = (_all_sparse(op, one, max(each.ndim for each in factors)) for one in factors)
    room, values = as_capacity(op, capacity), in_common_dtype([x, y])
    pattern, *sources = kron_pattern(x.pattern, y.pattern, op=op, capacity=room)
    pairs = zip(sources, values, strict=True)
    if pattern.is_known and suits_numpy(values):
        left, right = (taken_in_numpy(pattern, source, data) for source, data in pairs)
        with np.errstate(all="ignore"):
            return x._on(pattern, to_device(np.multiply(left, right, out=left), x.data))
    terms = (indexing.gather(source, nan_grad_if_invalid(pattern, data)) for source, data in pairs)
    return x._on(pattern, binary.multiply(pattern.padding_status, *terms))

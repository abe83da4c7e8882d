"""The logarithm of softmax over the stored entries."""

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.inputs import as_axes, as_int
from jsparse._ops.elementwise import Sparse, ordered_dtype, through_masks
from jsparse._patterns.convert import to_coo
from jsparse._patterns.permute import permuted
from jsparse._patterns.regroup import group_offsets
from jsparse.primitives import indexing, normalization
from jsparse.primitives.indexing_slots import Slots


def _within_blocks(values: Array, axis: int) -> Array:
    wide = in_dtype(values, accumulator(values.dtype))
    is_masked = jnp.all(wide == -jnp.inf, axis, keepdims=True)
    logs = jax.nn.log_softmax(jnp.where(is_masked, 0, wide), axis)
    return in_dtype(jnp.where(is_masked, wide, logs), values.dtype)


@public_op
def log_softmax(x: Sparse, axis: int = -1) -> Sparse:
    """Compute the logarithm of `softmax` along `axis`, over the stored entries alone.

    It stays accurate where the softmax itself underflows to 0. A position that is not stored takes
    no part, and reads as 0 in the result. A row that stores nothing but `-inf` keeps those values.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 1.0], [-500.0, 500.0, 0.0]])
      >>> [round(value, 3) for value in F.log_softmax(x).values().tolist()]
      [-0.693, -0.693, -1000.0, 0.0]
    """
    op, rank = "log_softmax", x.sparse_dim()
    (axis,) = as_axes(op, "axis", as_int(op, "axis", axis), x.ndim)
    x = x._with_data(in_dtype(x.data, floating(ordered_dtype(op, x))))
    if axis >= rank:
        return x._with_data(through_masks(op, x, lambda v: _within_blocks(v, axis - rank + 1)))
    status = x.pattern.padding_status
    if axis == rank - 1:
        return x._with_data(normalization.log_softmax(status, group_offsets(x.pattern), x.data))
    perm = (*range(axis), *range(axis + 1, rank), axis)
    pattern, source = permuted(to_coo(x.pattern), perm=perm)
    slots, offsets = Slots.distinct(source), group_offsets(pattern)

    def in_rows(values: Array) -> Array:
        logs = normalization.log_softmax(status, offsets, indexing.gather(slots, values))
        return indexing.scatter_add(slots, logs, size=x.capacity)

    return x._with_data(through_masks(op, x, in_rows))

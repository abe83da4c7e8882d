"""Pooling over windows, and over whole samples."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsparse._arrays import CooArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.status import nan_if_invalid
from jsparse._ops.convolution_windows import geometry_of, require_channels_last, table_for
from jsparse._patterns.guards import nan_grad_if_invalid, raise_if_invalid
from jsparse._patterns.neighbours import NeighbourTable
from jsparse._patterns.slots import sample_slots
from jsparse.primitives import indexing, indexing_patterns, pooling
from jsparse.primitives.indexing import scatter_add
from jsparse.primitives.indexing_slots import Slots


def _require_real(op: str, x: CooArray) -> None:
    if x.dtype.kind in "cb":
        raise TypeError(f"{op}: x must hold real numbers, got {x.dtype}")


@public_op
def max_pool3d(
    x: CooArray,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NDHWC",
    *,
    capacity: int | None = None,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Return each channel's largest stored value in each window of a sparse grid.

    Sites that are not stored take no part. `stride` is `kernel_size` by default, and `ceil_mode`
    keeps a last, partial window. If several entries tie for the maximum, the first gets the
    gradient. The other arguments are as for `conv3d`.

    Example:
      >>> row = np.array([1.0, 2.0, -3.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> F.max_pool3d(x, (1, 1, 2)).to_dense().ravel().tolist()  # The 0 is not stored.
      [2.0, -3.0]
    """
    op, stride = "max_pool3d", kernel_size if stride is None else stride
    require_channels_last(op, x, 3, data_format)
    _require_real(op, x)
    geometry = geometry_of(
        op, x.pattern.shape, kernel_size, stride, padding, 1, ceil_mode=bool(ceil_mode)
    )
    table, output = table_for(op, x.pattern, geometry, capacity, table)
    taps = table._taps_for(output)
    return x._on(output, pooling.max_pool3d(taps, pooling.pool_winners(taps, x.data), x.data))


def require_reduction(op: str, reduce: Any) -> None:
    if reduce not in ("mean", "max", "sum"):
        raise ValueError(f"{op}: reduce must be 'mean', 'max' or 'sum', got {reduce!r}")


def pool_groups(op: str, groups: Slots, values: Array, size: int, reduce: str) -> Array:
    """The mean, maximum or sum of the values in each of `size` groups, and 0 for an empty one."""
    require_reduction(op, reduce)
    group = groups.index
    if reduce == "mean":
        dtype = floating(values.dtype)
        totals = scatter_add.as_op[op](groups, in_dtype(values, accumulator(dtype)), size=size)
        counts = indexing.add_indices_at(group, jnp.ones_like(group), size=size)
        divisors = jnp.maximum(counts, 1).astype(totals.dtype)
        return (totals / divisors.reshape(-1, *[1] * (values.ndim - 1))).astype(dtype)
    if reduce == "max":
        wins = _is_first_maximum(group, lax.stop_gradient(values), size)
        values = jnp.where(wins, values, 0)
    return scatter_add.as_op[op](groups, values, size=size)


def _is_first_maximum(group: Array, values: Array, size: int) -> Array:
    group = jnp.where(indexing_patterns.within((group,), (size,)), group, size)
    entry = lax.broadcasted_iota(jnp.int32, values.shape, 0)
    peaks = jax.ops.segment_max(values, group, size + 1)[group]
    candidates = jnp.where((values == peaks) | jnp.isnan(values), entry, values.shape[0])
    return entry == jax.ops.segment_min(candidates, group, size + 1)[group]


@public_op
def global_pool(x: CooArray, reduce: Literal["mean", "max", "sum"] = "mean") -> Array:
    """Pool the stored sites of each sample into one vector of channels.

    An array of shape `(N, *spatial axes, C)` gives a dense array of shape `(N, C)`. `reduce` is
    "mean", "max" or "sum". A sample with nothing stored gives 0.

    Example:
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> F.global_pool(x).tolist()  # The mean of the two stored sites.
      [[1.5]]
    """
    op = "global_pool"
    if reduce == "max":
        _require_real(op, x)
    out = pool_groups(
        op, sample_slots(x.pattern), nan_grad_if_invalid(x.pattern, x.data), x.shape[0], reduce
    )
    raise_if_invalid(op, x.pattern, out.dtype)
    return (
        nan_if_invalid(x.pattern.padding_status, out)
        if jnp.issubdtype(out.dtype, jnp.inexact)
        else out
    )

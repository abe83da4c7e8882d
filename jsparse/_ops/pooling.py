"""Pooling over windows, and over whole samples."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsparse._arrays import CooArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.inputs import as_int
from jsparse._core.limits import require_index
from jsparse._core.status import nan_if_invalid
from jsparse._ops.convolution_windows import geometry_of, require_channels_last, table_for
from jsparse._patterns.base import Pattern
from jsparse._patterns.guards import nan_grad_if_invalid, raise_if_invalid
from jsparse._patterns.neighbours import NeighbourTable
from jsparse._patterns.slots import sample_slots
from jsparse.primitives import indexing, indexing_patterns, pooling
from jsparse.primitives.convolution_neighbours import Taps
from jsparse.primitives.indexing import scatter_add
from jsparse.primitives.indexing_slots import Slots


def _require_real(op: str, x: CooArray) -> None:
    if x.dtype.kind in "cb":
        raise TypeError(f"{op}: x must hold real numbers, got {x.dtype}")


def _windows(
    op: str,
    x: CooArray,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    capacity: int | None,
    table: NeighbourTable | None,
) -> tuple[Taps, Pattern]:
    """The taps of a pooling, and the pattern of its result."""
    stride = kernel_size if stride is None else stride
    geometry = geometry_of(
        op, x.pattern.shape, kernel_size, stride, padding, 1, ceil_mode=bool(ceil_mode)
    )
    table, output = table_for(op, x.pattern, geometry, capacity, table)
    return table._taps_for(output), output


def _max_pool(op: str, x: CooArray, *window: Any) -> CooArray:
    _require_real(op, x)
    taps, output = _windows(op, x, *window)
    return x._on(output, pooling.max_pool3d.as_op[op](taps, x.data, with_winners=False)[0])


def _avg_pool(op: str, x: CooArray, divisor: int | None, *window: Any) -> CooArray:
    if divisor is not None:
        if (divisor := as_int(op, "divisor_override", divisor)) < 1:
            raise ValueError(f"{op}: divisor_override must be None or positive, got {divisor}")
        require_index(op, "divisor_override", divisor)
    taps, output = _windows(op, x, *window)
    values = in_dtype(x.data, floating(x.dtype))
    return x._on(
        output, pooling.avg_pool3d.as_op[op](taps, values, divisor=divisor, to_inputs=False)
    )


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
    op, window = "max_pool3d", (kernel_size, stride, padding, ceil_mode, capacity, table)
    require_channels_last(op, x, 3, data_format)
    return _max_pool(op, x, *window)


@public_op
def max_pool2d(
    x: CooArray,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NHWC",
    *,
    capacity: int | None = None,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Do what `max_pool3d` does, on a grid of shape `(N, H, W, C)`.

    Example:
      >>> image = np.array([[1.0, 0.0], [4.0, 2.0]])
      >>> x = jsparse.to_sparse_coo(image.reshape(1, 2, 2, 1), sparse_dim=3)
      >>> F.max_pool2d(x, 2).values().tolist()
      [[4.0]]
    """
    op, window = "max_pool2d", (kernel_size, stride, padding, ceil_mode, capacity, table)
    require_channels_last(op, x, 2, data_format)
    return _max_pool(op, x, *window)


@public_op
def avg_pool3d(
    x: CooArray,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NDHWC",
    *,
    divisor_override: int | None = None,
    capacity: int | None = None,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Return the mean of the stored values in each window of a sparse grid.

    A window's sum is divided by the number of its stored sites, or by `divisor_override` if that
    is given. A divisor of 1 gives the sum, and the window's size gives the dense average, in which
    sites that are not stored count as 0. Integers give a floating-point result. The other
    arguments are as for `max_pool3d`.

    Example:
      >>> row = np.array([1.0, 2.0, -3.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> F.avg_pool3d(x, (1, 1, 2)).to_dense().ravel().tolist()  # The 0 is not stored.
      [1.5, -3.0]
      >>> F.avg_pool3d(x, (1, 1, 2), divisor_override=2).to_dense().ravel().tolist()
      [1.5, -1.5]
    """
    op, window = "avg_pool3d", (kernel_size, stride, padding, ceil_mode, capacity, table)
    require_channels_last(op, x, 3, data_format)
    return _avg_pool(op, x, divisor_override, *window)


@public_op
def avg_pool2d(
    x: CooArray,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NHWC",
    *,
    divisor_override: int | None = None,
    capacity: int | None = None,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Do what `avg_pool3d` does, on a grid of shape `(N, H, W, C)`.

    Example:
      >>> image = np.array([[1.0, 0.0], [6.0, 2.0]])
      >>> x = jsparse.to_sparse_coo(image.reshape(1, 2, 2, 1), sparse_dim=3)
      >>> F.avg_pool2d(x, 2).values().tolist()
      [[3.0]]
    """
    op, window = "avg_pool2d", (kernel_size, stride, padding, ceil_mode, capacity, table)
    require_channels_last(op, x, 2, data_format)
    return _avg_pool(op, x, divisor_override, *window)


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

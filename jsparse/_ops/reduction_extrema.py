"""The largest and smallest values along axes, and where they are."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._ops.reduction_axes import Axis, Reduction, for_each_column
from jsparse._patterns.guards import nan_grad_if_invalid
from jsparse._patterns.regroup import first_gaps, group_counts, positions_along
from jsparse.primitives import elementwise
from jsparse.primitives.indexing_slots import Slots
from jsparse.primitives.reduction_extrema import slot_extrema, take_winners


def _checked(op: str, x: SparseArray, axis: Axis, keepdims: bool, capacity: Any) -> Reduction:
    if x.dtype.kind == "c":
        raise TypeError(f"{op}: x must be real, got {x.dtype}. Use abs(x) to compare magnitudes.")
    call = Reduction.of(op, x, axis, keepdims, capacity)
    call.require_terms()
    return call


def _within_blocks(call: Reduction, data: Array, largest: bool) -> tuple[Array, Array | None]:
    """The best value over the dense axes that go, and its flat index there if there are any."""
    axes = call.block_axes
    if not axes:
        return data, None
    moved = jnp.moveaxis(data, axes, range(len(axes)))
    flat = moved.reshape(call.block_size, *moved.shape[len(axes) :])
    # `argmax` refuses float64 where 64 bits are off, and `checkify` fails on `take_along_axis`.
    keys = lax.stop_gradient(flat)
    peaks = (lax.reduce_max if largest else lax.reduce_min)(keys, (0,))
    places = lax.argmax((keys == peaks[None]) | jnp.isnan(keys), 0, jnp.int32)
    return take_winners(places[None], flat)[0], places


def _has_gap(call: Reduction, slots: Slots, best: Array) -> Array:
    """Whether each group has a position that is not stored."""
    if call.group_size > call.x.capacity:
        return jnp.ones((), bool)
    return for_each_column(group_counts(slots, best.shape[0]) < call.group_size, best)


def _loses_to_zero(best: Array, largest: bool) -> Array:
    return (jnp.less if largest else jnp.greater)(best, jnp.zeros_like(best))


def _extremum(call: Reduction, explicit: bool, largest: bool) -> Any:
    pattern = call.x.pattern
    best, _ = _within_blocks(call, nan_grad_if_invalid(pattern, call.x.data), largest)
    if call.sparse_axes:
        pattern, slots = call.groups
        best = nan_grad_if_invalid(pattern, best)
        best, _ = slot_extrema(slots, best, size=pattern.capacity, largest=largest)
        if not explicit:
            is_zero = _has_gap(call, slots, best) & _loses_to_zero(best, largest)
            best = jnp.where(is_zero, jnp.zeros_like(best), best)
    return call.result(pattern, elementwise.values.as_op[call.op](pattern.padding_status, best))


def _index_dtype(call: Reduction) -> np.dtype:
    last = call.group_size * call.block_size - 1
    for dtype in (call.x.index_dtype, jax.dtypes.canonicalize_dtype(np.int64)):
        if last <= np.iinfo(dtype).max:
            return dtype
    wider = ', or call jax.config.update("jax_enable_x64", True)' * (last < 2**63)
    raise ValueError(
        f"{call.op}: a flat index over the axes {call.axes} of x {call.x.shape} can reach {last}, "
        f"which {dtype} cannot hold. Reduce one axis at a time{wider}."
    )


def _position(call: Reduction, explicit: bool, largest: bool) -> Any:
    pattern, dtype, block_size = call.x.pattern, _index_dtype(call), call.block_size
    best, inner = _within_blocks(call, call.x.data, largest)
    places = jnp.zeros(best.shape, dtype) if inner is None else inner.astype(dtype)
    if call.sparse_axes:
        positions = positions_along(pattern, axes=call.sparse_axes, dtype=dtype)
        places += for_each_column(positions, best) * block_size
        pattern, slots = call.groups
        best, winners = slot_extrema(slots, best, size=pattern.capacity, largest=largest)
        places = take_winners(winners, places)
        if not explicit:
            gaps = for_each_column(first_gaps(slots, positions, pattern.capacity), best)
            gaps = gaps.astype(dtype) * block_size
            ties = (best == jnp.zeros_like(best)) & (gaps < places)
            is_gap = _has_gap(call, slots, best) & (_loses_to_zero(best, largest) | ties)
            places = jnp.where(is_gap, gaps, places)
    return call.result(pattern, elementwise.values.as_op[call.op](pattern.padding_status, places))


@public_op
def max(
    x: SparseArray,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    explicit: bool = False,
    capacity: int | None = None,
) -> Any:
    """Return the largest value along `axis`, or by default over all axes.

    Positions that are not stored count as 0. With `explicit=True` they take no part, and the result
    is 0 where nothing is stored. A NaN beats every number. If several entries tie, the first gets
    the gradient. The result has the layout and the pattern that `sum` would give.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, -3.0, 0.0]])
      >>> jsparse.max(x).item()
      2.0
      >>> jsparse.max(x, axis=1).to_dense().tolist()
      [2.0, 0.0]
      >>> jsparse.max(x, axis=1, explicit=True).to_dense().tolist()
      [2.0, -3.0]
    """
    return _extremum(_checked("max", x, axis, keepdims, capacity), explicit, largest=True)


@public_op
def min(
    x: SparseArray,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    explicit: bool = False,
    capacity: int | None = None,
) -> Any:
    """Return the smallest value along `axis`, or by default over all axes.

    The arguments, the result and the treatment of NaN and ties are as for `max`.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, -3.0, 0.0]])
      >>> jsparse.min(x, axis=1).to_dense().tolist()
      [0.0, -3.0]
      >>> jsparse.min(x, axis=1, explicit=True).to_dense().tolist()
      [1.0, -3.0]
    """
    return _extremum(_checked("min", x, axis, keepdims, capacity), explicit, largest=False)


@public_op
def argmax(
    x: SparseArray,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    explicit: bool = False,
    capacity: int | None = None,
) -> Any:
    """Return the index of the largest value along `axis`, or by default over all axes.

    The first of equal values wins, whether it is stored or not, and a NaN beats every number. With
    `explicit=True` only stored values take part, and the result is 0 where there are none. Over
    several axes the index is flat, in row-major order.

    The result has the layout and the pattern that `sum` would give, and its dtype is
    `x.index_dtype`. If that cannot hold every flat index it is int64, which needs 64 bits enabled.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, -3.0, 0.0]])
      >>> jsparse.argmax(x).item()
      2
      >>> jsparse.argmax(x, axis=1).to_dense().tolist()
      [2, 0]
      >>> jsparse.argmax(x, axis=1, explicit=True).to_dense().tolist()
      [2, 1]
    """
    return _position(_checked("argmax", x, axis, keepdims, capacity), explicit, largest=True)


@public_op
def argmin(
    x: SparseArray,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    explicit: bool = False,
    capacity: int | None = None,
) -> Any:
    """Return the index of the smallest value along `axis`, or by default over all axes.

    The arguments, the result and the treatment of NaN and ties are as for `argmax`.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, -3.0, 0.0]])
      >>> jsparse.argmin(x).item()
      4
      >>> jsparse.argmin(x, axis=1).to_dense().tolist()  # The first row's 0 is not stored.
      [1, 1]
    """
    return _position(_checked("argmin", x, axis, keepdims, capacity), explicit, largest=False)

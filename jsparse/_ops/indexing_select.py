"""Ops that keep some of an array's entries, in their places."""

import math
from typing import Any

import numpy as np
from jax import Array, lax

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.host import counts_as_nonzero, is_known
from jsparse._core.inputs import as_axes, as_capacity, as_dense, as_int
from jsparse._core.limits import MAX_INDEX
from jsparse._ops.construct_conversion import with_sparse_dim
from jsparse._ops.elementwise import Sparse
from jsparse._ops.indexing_values import at_sources
from jsparse._patterns import combine, host, host_find
from jsparse._patterns.base import Pattern
from jsparse._patterns.index_op import with_error_of
from jsparse._patterns.keep import band, is_among_largest, kept
from jsparse.primitives import indexing
from jsparse.primitives.indexing_slots import Slots


def _on_part(op: str, x: Sparse, part: tuple[Pattern, Array]) -> Sparse:
    pattern, source = part
    return x._on(pattern, at_sources(op, pattern, Slots.distinct(source), x.data))


def _flags_on(op: str, x: SparseArray, keep: SparseArray) -> Any:
    """The flag that `keep` has at each entry of `x`."""
    if keep.shape != x.pattern.shape or keep.dense_dim():
        advice = " Give each site one flag, as with keep.map_values(lambda v: v.any(-1))."
        advice *= keep.dense_dim() > 0
        raise ValueError(
            f"{op}: keep must have the shape {x.pattern.shape} of the sparse axes of x, and no "
            f"dense axes, got {keep.shape} with {keep.dense_dim()}.{advice}"
        )
    if x.pattern.has_entries_of(keep.pattern):
        return keep.data
    if not is_known((x.pattern, keep)):
        return indexing.gather(combine.locate(x.pattern, keep.pattern, op=op), keep.data)
    partners = host_find.find_entries(keep.pattern, host.stored_coordinates(x.pattern))
    return np.append(keep.data, False)[partners]


@public_op
def select(x: Sparse, keep: Any, *, capacity: int | None = None) -> Sparse:
    """Keep the entries of `x` that `keep` flags, and drop the others from the pattern.

    `keep` is a boolean vector with one flag for each item of `x.values()`, or a boolean sparse
    array such as `x > 0.5`. Such an array may have any pattern, and is False where it stores
    nothing. A hybrid array keeps or drops each site as a whole.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.select(x, x > 1.5)
      CsrArray(float32[2, 3], nnz=2, capacity=2, {(0, 2): 2.0, (1, 1): 3.0})
      >>> jsparse.select(x, [True, False, False]).to_dense().tolist()
      [[1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """
    op, pattern = "select", x.pattern
    keep = keep if isinstance(keep, SparseArray) else as_dense(op, "keep", keep)
    if keep.dtype != np.bool_ and keep.size:
        raise TypeError(f"{op}: keep must be boolean, such as x > 0, got {keep.dtype}")
    if isinstance(keep, SparseArray):
        pattern, keep = with_error_of(op, pattern, keep.pattern), _flags_on(op, x, keep)
    elif keep.shape != (x.capacity,):
        advice = " For a dense mask, pass jsparse.mask_as(keep, x)." * (keep.shape == x.shape)
        raise ValueError(
            f"{op}: keep must have shape ({x.capacity},), one flag for each item of x.values(), "
            f"got {keep.shape}.{advice}"
        )
    keep = keep if keep.size else np.zeros(0, bool)
    return _on_part(op, x, kept(op, pattern, keep, as_capacity(op, capacity)))


@public_op
def eliminate_zeros(x: Sparse, *, capacity: int | None = None) -> Sparse:
    """Drop the stored zeros from the pattern. A hybrid array drops the sites that are all zero.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.eliminate_zeros(x - jsparse.eye(2, 3))
      CsrArray(float32[2, 3], nnz=2, capacity=2, {(0, 2): 2.0, (1, 1): 2.0})
    """
    op = "eliminate_zeros"
    flags = counts_as_nonzero(np.asarray(x.data)) if is_known(x.data) else x.data != 0
    keep = flags.any(tuple(range(1, flags.ndim)))
    return _on_part(op, x, kept(op, x.pattern, keep, as_capacity(op, capacity)))


def _band(op: str, x: Sparse, lowest: int, highest: int, capacity: int | None) -> Sparse:
    if x.ndim < 2:
        raise ValueError(f"{op}: x must have rank 2 or more, got shape {x.shape}")
    x, room = with_sparse_dim(op, x, x.ndim), as_capacity(op, capacity)
    return _on_part(op, x, band(x.pattern, op=op, lowest=lowest, highest=highest, capacity=room))


@public_op
def triu(x: Sparse, k: int = 0, *, capacity: int | None = None) -> Sparse:
    """Keep the entries on and above diagonal `k` of the last two axes.

    The main diagonal is 0, and those above it are positive. Any dense axes become sparse.

    Example:
      >>> jsparse.triu(jsparse.to_sparse_csr([[1.0, 2.0], [3.0, 4.0]])).to_dense().tolist()
      [[1.0, 2.0], [0.0, 4.0]]
    """
    return _band("triu", x, as_int("triu", "k", k), MAX_INDEX, capacity)


@public_op
def tril(x: Sparse, k: int = 0, *, capacity: int | None = None) -> Sparse:
    """Keep the entries on and below diagonal `k` of the last two axes.

    The main diagonal is 0, and those below it are negative. Any dense axes become sparse.

    Example:
      >>> jsparse.tril(jsparse.to_sparse_csr([[1.0, 2.0], [3.0, 4.0]]), -1).to_dense().tolist()
      [[0.0, 0.0], [3.0, 0.0]]
    """
    return _band("tril", x, -MAX_INDEX, as_int("tril", "k", k), capacity)


@public_op
def top_k(
    x: Sparse,
    k: int,
    axis: int | None = None,
    *,
    magnitude: bool = False,
    capacity: int | None = None,
) -> Sparse:
    """Keep the `k` largest stored entries of the whole array, or of each slice along `axis`.

    With `axis=1`, each row of a matrix keeps `k` entries, or all if it has fewer. With `magnitude`,
    absolute values are compared. Of equal entries the first ones stay, and NaN counts as the
    largest. Any dense axes become sparse.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, -2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.top_k(x, 1, axis=1).to_dense().tolist()
      [[1.0, 0.0, 0.0], [0.0, 3.0, 0.0]]
      >>> jsparse.top_k(x, 2, magnitude=True).to_dense().tolist()
      [[0.0, 0.0, -2.0], [0.0, 3.0, 0.0]]
    """
    op = "top_k"
    if (k := as_int(op, "k", k)) < 0:
        raise ValueError(f"{op}: k must not be negative, got {k}")
    if x.dtype.kind == "c" and not magnitude:
        raise TypeError(f"{op}: x is {x.dtype}, which has no order. Pass magnitude=True.")
    along = range(x.ndim) if axis is None else as_axes(op, "axis", axis, x.ndim)
    x, groups = with_sparse_dim(op, x, x.ndim), tuple(a for a in range(x.ndim) if a not in along)
    values = x.data if is_known(x.data) else lax.stop_gradient(x.data)
    keep = is_among_largest(
        x.pattern, values, k=min(k, x.capacity), groups=groups, magnitude=bool(magnitude)
    )
    most = k * math.prod(x.shape[a] for a in groups)
    return _on_part(op, x, kept(op, x.pattern, keep, as_capacity(op, capacity), most))

"""Adjacency matrices from edge lists."""

from collections.abc import Sequence
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._arrays import CooArray, assemble
from jsparse._arrays.dispatch import public_op
from jsparse._core.host import suits_numpy, to_device
from jsparse._core.inputs import as_int
from jsparse._core.status import REPEATED_EDGE
from jsparse._ops import construct_checks as checks
from jsparse._ops.construct import as_entry_values, default_room
from jsparse._ops.construct_values import filled, filled_when_known, known_slots, with_host_values
from jsparse._ops.pooling import pool_groups
from jsparse._patterns import build
from jsparse._patterns.base import Pattern
from jsparse._patterns.guards import nan_grad_if_invalid
from jsparse._patterns.host_build import Merged, assembled, merge_coordinates
from jsparse._patterns.index_op import capacity_for
from jsparse.primitives import elementwise
from jsparse.primitives.indexing_slots import Slots

_OP = "from_edges"
Duplicates = Literal["sum", "max", "error"]


def require_duplicates(op: str, duplicates: Any) -> None:
    if duplicates not in ("sum", "max", "error"):
        raise ValueError(f'{op}: duplicates must be "sum", "max" or "error", got {duplicates!r}')


def given_extents(
    op: str, num_nodes: Any, shape: Any, block: tuple[int, ...] = ()
) -> tuple[int, ...] | None:
    """The numbers of sources and of targets, if they were stated."""
    if num_nodes is not None and shape is not None:
        raise ValueError(f"{op}: pass num_nodes or shape, not both, got {num_nodes} and {shape}")
    if num_nodes is not None:
        shape = (as_int(op, "num_nodes", num_nodes),) * 2
    if shape is None:
        return None
    sizes = checks.as_shape(op, shape, 2)
    if len(sizes) < 2 or sizes[2:] not in ((), block):
        rest = f", which {block} as in weights may follow" * bool(block)
        raise ValueError(
            f"{op}: shape must be the numbers of sources and targets{rest}, got {sizes}"
        )
    return sizes[:2]


def _require_distinct(edges: np.ndarray, merged: Merged) -> None:
    if merged.order is None or merged.starts is None:
        return
    start = merged.starts[np.argmax(merged.multiplicities() > 1)]
    first, second = merged.order[start : start + 2]
    raise ValueError(
        f'{_OP}: duplicates="error", but edges[:, {first}] and edges[:, {second}] both go from '
        f"{edges[0, first]} to {edges[1, first]}. The {edges.shape[1]} edges hold {merged.count} "
        "distinct ones."
    )


def _with_maxima(pattern: Pattern, slots: Slots, weights: Any) -> CooArray:
    weights = nan_grad_if_invalid(pattern, jnp.asarray(weights))
    maxima = pool_groups(_OP, slots, weights, pattern.capacity, "max")
    return assemble(pattern, elementwise.values(pattern.status, maxima))


def _of_known(merged: Merged, weights: Any, takes_max: bool, capacity: int | None) -> CooArray:
    if not takes_max:
        return filled_when_known(_OP, merged, weights, capacity)
    if suits_numpy(weights):
        maxima = merged.reduce(np.maximum, np.asarray(weights))
        return with_host_values(_OP, merged, maxima, capacity, weights)
    pattern = merged.pattern(capacity_for(_OP, merged.count, capacity))
    return _with_maxima(pattern, known_slots(merged, len(weights), pattern.capacity), weights)


def _of_traced(
    edges: Any, weights: Any, count: Any, duplicates: Duplicates, **how: Any
) -> tuple[CooArray, Array]:
    pattern, slots = build.from_indices(
        checks.to_int32(edges), count, op=_OP, canonical=False, **how
    )
    assert slots is not None
    if duplicates == "error":
        has_repeats = pattern.status[0] < build.narrowed(jnp.asarray(count))
        pattern = pattern.with_error(jnp.where(has_repeats, jnp.int32(REPEATED_EDGE), 0))
    if duplicates == "max":
        matrix = _with_maxima(pattern, slots, weights)
    else:
        matrix = filled(_OP, (pattern, slots), weights)
    # Every gather from an invalid array then reads its NaN.
    return matrix, jnp.where(pattern.error == 0, slots.index, 0)


@public_op
def from_edges(
    edges: Any,
    weights: Any = None,
    num_nodes: int | None = None,
    *,
    shape: Sequence[int] | None = None,
    nnz: Any = None,
    duplicates: Duplicates = "sum",
    capacity: int | None = None,
    return_entries: bool = False,
) -> Any:
    """Build the COO matrix that has each edge's weight at `[source, target]`.

    For the result `a`, the product `a.T @ x` sends features along the edges. If the weights have
    shape `(E, C)`, reverse the edges with `a.transpose((1, 0, 2))`, because `a.T` would move the
    feature axis too.

    Args:
      edges: An array of shape `(2, E)`, like PyG's `edge_index` or jraph's `(senders, receivers)`.
        Transpose a list of pairs first, with `np.array(pairs).T`.
      weights: An array of shape `(E, ...)`, which is differentiable. By default every weight is 1.
      num_nodes: The number of nodes, by default one more than the largest node in `edges`.
      shape: The numbers of sources and of targets, in place of `num_nodes`.
      nnz: If given, only the first `nnz` edges count, and the default capacity is `E`. It may be
        traced.
      duplicates: What becomes of a repeated edge. "sum" adds its weights. "max" keeps the largest
        in each channel, and of equal ones the first gets the gradient. "error" raises a
        `ValueError`, or makes the result invalid if the edges are traced.
      capacity: This is as for `sparse_coo_tensor`.
      return_entries: If true, the result is the matrix and an int32 vector of the entry that each
        edge went to, which is -1 for the edges past `nnz`.

    Example:
      >>> a = jsparse.from_edges([[0, 0, 1], [1, 2, 2]])  # 0 -> 1, 0 -> 2 and 1 -> 2.
      >>> (a.T @ jnp.array([1.0, 10.0, 100.0])).tolist()  # What each node receives.
      [0.0, 1.0, 11.0]
      >>> edges, weights = [[1, 0, 1], [0, 2, 0]], [3.0, 4.0, 5.0]
      >>> a, entries = jsparse.from_edges(edges, weights, duplicates="max", return_entries=True)
      >>> a.values().tolist(), entries.tolist()
      ([4.0, 5.0], [1, 0, 1])
    """
    require_duplicates(_OP, duplicates)
    edges = checks.as_indices(_OP, "edges", edges, 2)
    if len(edges) != 2:
        raise ValueError(
            f"{_OP}: edges must have shape (2, E), got {edges.shape}. Transpose a list of pairs."
        )
    size = edges.shape[1]
    if weights is None:
        weights = np.ones(size, np.float32)
    elif not isinstance(weights, list | tuple) and np.ndim(weights) == 0:
        raise TypeError(f"{_OP}: weights must have one item per edge. For a size, pass num_nodes=.")
    weights = as_entry_values(_OP, weights, None, size, "edges", "weights")
    if duplicates == "max" and weights.dtype.kind == "c":
        raise TypeError(f'{_OP}: duplicates="max" needs real weights, got {weights.dtype}')
    if duplicates == "max" and weights.dtype == bool:
        duplicates = "sum"  # Both are the logical or.
    count, room = checks.as_count(_OP, nnz, size), default_room(_OP, capacity, nnz, size)
    extents = given_extents(_OP, num_nodes, shape, weights.shape[1:])
    if (known := checks.known_entries(edges, count)) is None:
        if extents is None:
            raise TypeError(f"{_OP}: traced edges cannot set the size. Pass num_nodes= or shape=.")
        both = _of_traced(edges, weights, count, duplicates, extents=extents, capacity=room)
        return both if return_entries else both[0]
    extents = extents or checks.as_shape(_OP, (checks.infer_extent(_OP, known),) * 2)
    is_plain = duplicates == "sum" and not return_entries and suits_numpy(weights)
    if is_plain and (quick := assembled(_OP, known, np.asarray(weights), extents, room)):
        return assemble(quick[0], to_device(quick[1], weights))
    checks.require_coordinates(_OP, known, extents, "edges", _OP)
    merged = merge_coordinates(known, extents)
    if duplicates == "error":
        _require_distinct(known, merged)
    matrix = _of_known(merged, weights, duplicates == "max", room)
    return (matrix, to_device(merged.slots(size), weights)) if return_entries else matrix

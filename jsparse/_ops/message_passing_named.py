"""The built-in messages, `sender`, `sender * edge` and `sender + edge`, on their own primitives."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse.primitives.message_passing_edges import Edges
from jsparse.primitives.message_passing_extrema import extreme_messages
from jsparse.primitives.message_passing_sums import message_sums, weighted_message_sums

REDUCTIONS = ("sum", "mean", "max", "min")


def require_reduction(op: str, reduce: Any) -> None:
    if not isinstance(reduce, str) or reduce not in REDUCTIONS:
        raise ValueError(f'{op}: reduce must be "sum", "mean", "max" or "min", got {reduce!r}')


def working_dtype(op: str, dtype: np.dtype, reduce: str) -> np.dtype:
    """The dtype in which messages of `dtype` are reduced."""
    if reduce in ("max", "min"):
        if dtype.kind == "c":
            raise TypeError(f'{op}: reduce="{reduce}" needs real numbers, got {dtype}')
        return dtype
    if reduce == "mean":  # A sum in float16 may overflow where its mean does not.
        return accumulator(dtype) if dtype == np.float16 else floating(dtype)
    return np.dtype(np.int32) if dtype == np.bool_ else dtype


def mean_of(sums: Array, offsets: Array, dtype: np.dtype) -> Array:
    """The means of messages of `dtype`, from each node's sum of them."""
    wide = accumulator(sums.dtype)
    counts = jnp.maximum(jnp.diff(offsets), 1).astype(wide)
    return (sums.astype(wide) / jnp.expand_dims(counts, range(1, sums.ndim))).astype(
        floating(dtype)
    )


def heads_of(edge_row: tuple[int, ...], row: tuple[int, ...]) -> int | None:
    """How many runs of a message's numbers share one number of the edge, if it is as simple."""
    padded = (1,) * (len(row) - len(edge_row)) + edge_row
    leading = max((axis + 1 for axis, size in enumerate(padded) if size != 1), default=0)
    return math.prod(edge_row) if padded[:leading] == row[:leading] else None


def _columns(x: Array | None) -> Any:
    return None if x is None else x.reshape(x.shape[0], math.prod(x.shape[1:]))


def _sums(edges: Edges, sender: Any, edge: Any) -> Array:
    sums = message_sums(edges, None, _columns(sender), _columns(edge), solve_for="receiver")
    return sums.reshape(len(sums), *(edge if sender is None else sender).shape[1:])


def _summed(edges: Edges, sender: Any, edge: Any, adds: bool) -> Array:
    if adds:
        of_edges = _sums(edges, None, edge)
        ones = range(1, 1 + sender.ndim - edge.ndim)
        return _sums(edges, sender, None) + jnp.expand_dims(of_edges, ones)
    if sender is None or edge is None or _columns(edge).shape[1] == _columns(sender).shape[1]:
        return _sums(edges, sender, edge)
    heads, width = _columns(edge).shape[1], _columns(sender).shape[1]
    by_head = sender.reshape(len(sender), heads, width // heads)
    sums = weighted_message_sums(edges, None, by_head, _columns(edge), solve_for="receiver")
    return sums.reshape(len(sums), *sender.shape[1:])


def reduce_named(op: str, edges: Edges, sender: Any, edge: Any, *, adds: bool, reduce: str) -> Any:
    """Each receiver's reduced messages, or None if no primitive can do without edges x width.

    Either of `sender` and `edge` may be None. Their rows broadcast against each other.
    """
    given = [x for x in (sender, edge) if x is not None]
    dtype, row = jnp.result_type(*given), jnp.broadcast_shapes(*(x.shape[1:] for x in given))
    working, is_sum = working_dtype(op, dtype, reduce), reduce in ("sum", "mean")
    if adds and dtype == np.bool_:
        return None
    if edge is not None:
        heads, width = heads_of(edge.shape[1:], row), math.prod(row)
        fits = heads in (1, width) or (is_sum and (adds or heads is not None))
        if not fits or (edge.dtype != working and heads != 1):
            return None
        edge = in_dtype(edge, working)
    if sender is not None:
        sender = jnp.expand_dims(sender, range(1, 2 + len(row) - sender.ndim))
        sender = jnp.broadcast_to(in_dtype(sender, working), (len(sender), *row))
    if is_sum:
        sums = _summed(edges, sender, edge, adds)
        return sums if reduce == "sum" else mean_of(sums, edges.receivers.offsets, dtype)
    best, _ = extreme_messages(
        edges,
        _columns(sender),
        _columns(edge),
        adds=adds,
        largest=reduce == "max",
        with_winners=False,
    )
    return best.reshape(len(best), *row)

"""Chooses how a message is computed: by a built-in primitive, or by a loop over blocks of edges."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._core.status import raise_when_run
from jsparse._ops.message_passing_functions import EdgeFunction
from jsparse._ops.message_passing_named import reduce_named
from jsparse.primitives.message_passing_blocks import Ends
from jsparse.primitives.message_passing_edges import Edges

_COMBINE: dict[str, Callable[[Array, Array], Array]] = {"mul": jnp.multiply, "add": jnp.add}


def traced(op: str, function: Any, edges: Edges, src: Any, dst: Any, edge: Any) -> EdgeFunction:
    senders, receivers = edges.senders, edges.receivers
    assert edges.status is not None
    ends = Ends(edges.status, senders.index, receivers.index, senders.offsets, receivers.offsets)
    return EdgeFunction.trace(op, function, ends, src, dst, edge)


def guarded(op: str, edges: Edges, results: Any) -> Any:
    """`results`, which raise for an invalid traced graph if any of them cannot be NaN."""
    is_marked = all(jnp.issubdtype(x.dtype, jnp.inexact) for x in jax.tree.leaves(results))
    if not is_marked and isinstance(edges.status, jax.core.Tracer):
        raise_when_run(op, edges.status)
    return results


def _require_broadcast(op: str, message: str, sender: Array, edge: Array) -> None:
    try:
        jnp.broadcast_shapes(sender.shape[1:], edge.shape[1:])
    except ValueError:
        raise ValueError(
            f'{op}: "{message}" combines a row of src, of shape {sender.shape[1:]}, with a row of '
            f"edge, of shape {edge.shape[1:]}, and these do not broadcast. For a weight for each "
            "head, pass edge[..., None]."
        ) from None


def _one_named(op: str, message: str, edges: Edges, sender: Any, edge: Any, reduce: str) -> Array:
    def on_rows(s: Any, _: None, e: Any) -> Array:
        if message == "copy":
            return e if s is None else s
        return _COMBINE[message](
            *(x.reshape((1,) * (max(s.ndim, e.ndim) - x.ndim) + x.shape) for x in (s, e))
        )

    if message != "copy":
        _require_broadcast(op, message, sender, edge)
    result = reduce_named(op, edges, sender, edge, adds=message == "add", reduce=reduce)
    if result is None:
        return traced(op, on_rows, edges, sender, None, edge).reduced(op, reduce)
    return result


def _require_operands(op: str, message: str, src: Any, dst: Any, edge: Any) -> None:
    if message not in ("copy", *_COMBINE):
        raise ValueError(
            f'{op}: message must be a function, "copy", "mul" or "add", got {message!r}'
        )
    given = [name for name, x in (("src", src), ("dst", dst), ("edge", edge)) if x is not None]
    if given not in ([["src"], ["edge"]] if message == "copy" else [["src", "edge"]]):
        takes = "either src or edge" if message == "copy" else "src and edge"
        raise TypeError(
            f'{op}: the message "{message}" takes {takes}, got {" and ".join(given) or "nothing"}. '
            '"mul" is src * edge, "add" is src + edge, and a function may read all three.'
        )


def named(op: str, message: str, edges: Edges, src: Any, dst: Any, edge: Any, reduce: str) -> Any:
    """A built-in message, for each leaf. One array of edge features serves all leaves of `src`."""
    _require_operands(op, message, src, dst, edge)
    if src is None:
        return jax.tree.map(lambda e: _one_named(op, message, edges, None, e, reduce), edge)
    if edge is None or isinstance(edge, Array):
        return jax.tree.map(lambda s: _one_named(op, message, edges, s, edge, reduce), src)
    structures: list[Any] = [jax.tree.structure(src), jax.tree.structure(edge)]
    if structures[0] != structures[1]:
        raise ValueError(
            f'{op}: for "{message}", edge must be one array or have the structure of src, '
            f"{structures[0]}, got {structures[1]}"
        )
    return jax.tree.map(lambda s, e: _one_named(op, message, edges, s, e, reduce), src, edge)

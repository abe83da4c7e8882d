"""Primitives for the largest or smallest message that each node receives.

One finds those messages, and the edges that they came along, which are the *winners*. With the
winners fixed, the rest is a sum of products as in `message_sums`, of one term for each winner.
An edge has a number for each column, or one for all of them.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core.infer_meta import infer_meta, int32s, require, require_rank
from jsparse._core.kernel_choice import Kernel
from jsparse._core.long_sums import long_accumulator
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.sharding import Split
from jsparse._core.status import filler
from jsparse.kernels.cpu import messages as native
from jsparse.kernels.mosaic import defaults
from jsparse.kernels.mosaic import messages as mosaic
from jsparse.primitives.indexing_masked import gather_or_zero
from jsparse.primitives.matmul import scan_chunks
from jsparse.primitives.message_passing_contest import Contest
from jsparse.primitives.message_passing_edges import Edges
from jsparse.primitives.message_passing_sums import (
    FACTORS,
    first_given,
    given_factors,
    in_mosaic,
    lengths_of,
    product_of,
)


def _require_width(op: str, given: dict[str, Any], width: int) -> None:
    for name, x in given.items():
        require_rank(op, name, x, 2)
        fits = x.shape[1] == width or (name == "edge" and x.shape[1] == 1)
        require(fits, op, f"{name} must have {width} columns, got shape {x.shape}")


@infer_meta
def extreme_messages_infer_meta(
    op: str, edges: Any, sender: Any, edge: Any, *, adds: bool, largest: bool, with_winners: bool
) -> Any:
    given = given_factors(op, edges, None, sender, edge, solve_for="receiver")
    first = next(iter(given.values()))
    if first.dtype.kind == "c":
        raise TypeError(f"{op}: complex numbers have no order, got {first.dtype}")
    _require_width(op, given, first.shape[-1])
    shape = edges.receivers.size, first.shape[1]
    return ShapeDtypeStruct(shape, first.dtype), int32s(*shape) if with_winners else None


@infer_meta
def winning_messages_infer_meta(
    op: str, edges: Any, winners: Any, *factors: Any, solve_for: str, width: int
) -> Any:
    given = given_factors(op, edges, *factors, solve_for=solve_for)
    fits = winners.ndim == 2 and len(winners) == edges.receivers.size and winners.dtype == np.int32
    require(fits, op, f"winners must be a row of int32 for each receiver, got {winners}")
    out = ShapeDtypeStruct((lengths_of(edges)[solve_for], width), next(iter(given.values())).dtype)
    _require_width(op, given | {solve_for: out}, winners.shape[1])
    return out


def _messages(sender: Any, edge: Any, at_sender: Any, at_edge: Any, adds: bool) -> Array:
    if adds:
        return product_of((sender, at_sender)) + product_of((edge, at_edge))
    return product_of((sender, at_sender), (edge, at_edge))


def _winning_places(edges: Edges, winners: Array, edge_width: int) -> dict[str, tuple[Array, ...]]:
    """For each winner, where its term is in each factor. Nobody's term is out of range."""
    rows, columns = (lax.broadcasted_iota(jnp.int32, winners.shape, axis) for axis in (0, 1))
    has_won = winners >= 0
    return {
        "receiver": (jnp.where(has_won, rows, -1), columns),
        "sender": (jnp.where(has_won, gather_or_zero(edges.senders.index, winners), -1), columns),
        "edge": (winners, jnp.zeros_like(columns) if edge_width == 1 else columns),
    }


def _extremes_xla(
    edges: Edges, sender: Any, edge: Any, *, adds: bool, largest: bool, with_winners: bool
) -> Any:
    like = first_given(sender, edge)

    def challenge(contest: Contest, r: Array, s: Array, e: Array) -> tuple[Contest, None]:
        return contest.after(r, e, _messages(sender, edge, [s], [e], adds), largest), None

    numbers = jnp.arange(edges.capacity, dtype=jnp.int32)
    backwards = (x[::-1] for x in (edges.receivers.index, edges.senders.index, numbers))
    start = Contest.start((edges.receivers.size, like.shape[1]), like.dtype)
    winners = scan_chunks(challenge, start, like.shape[1], *backwards)[0].winners()
    at = _winning_places(edges, winners, 1 if edge is None else edge.shape[1])
    best = _messages(sender, edge, at["sender"], at["edge"], adds).astype(like.dtype)
    return best + filler(edges.status, like.dtype), winners if with_winners else None


def _winning_xla(edges: Edges, winners: Array, *factors: Any, solve_for: str, width: int) -> Array:
    receiver, sender, edge = factors
    dtype = first_given(*factors).dtype
    at = _winning_places(edges, winners, width if edge is None else edge.shape[1])
    terms = product_of((receiver, at["receiver"]), (sender, at["sender"]), (edge, at["edge"]))
    if solve_for == "receiver":
        return terms.astype(dtype) + filler(edges.status, dtype)
    shape = lengths_of(edges)[solve_for], width
    most_terms = len(winners) if solve_for == "sender" else winners.shape[1] if width == 1 else 1
    with jax.enable_x64(True):
        wide = dtype if most_terms == 1 else long_accumulator(dtype, most_terms)
        total = jnp.full(shape, filler(edges.status, wide))
        if 0 not in shape:
            place = total.at[at[solve_for]]
            total = place.add(terms.astype(wide), mode="drop", wrap_negative_indices=False)
        return total.astype(dtype)


def _extremes_native(edges: Edges, sender: Any, edge: Any, **attributes: Any) -> Any:
    side = edges.receivers
    operands = side.offsets, side.others, side.order, edges.status, sender, edge
    return native.reduce_messages(*operands, n_senders=edges.senders.size, **attributes)


def _extremes_mosaic(edges: Edges, sender: Any, edge: Any, **how: Any) -> Any:
    messages = mosaic.Messages(edges.receivers.others, edges.receivers.order, sender, edge)
    return mosaic.best(edges.sorted_rows(), messages, **how)


def _winning_native(edges: Edges, winners: Array, *factors: Any, solve_for: str, width: int) -> Any:
    if first_given(*factors).dtype not in (np.float32, np.float64):
        return _winning_xla(edges, winners, *factors, solve_for=solve_for, width=width)
    operands = edges.receivers.index, edges.senders.index, edges.status, winners
    return native.winning_messages(
        *operands,
        *factors,
        n_senders=edges.senders.size,
        solve_for=FACTORS.index(solve_for),
        width=width,
    )


def _winning_mosaic(
    edges: Edges, winners: Array, *factors: Any, solve_for: str, width: int, **how: Any
) -> Array:
    receiver, sender, edge = factors
    if solve_for == "sender":
        side = (edges := edges.reversed()).receivers
        messages = mosaic.Messages(side.others, side.order, receiver, edge, winners)
        return mosaic.sums(edges.sorted_rows(), messages, **how)
    if width == winners.shape[1]:  # No two terms meet, so XLA's result repeats too.
        return _winning_xla(edges, winners, *factors, solve_for=solve_for, width=width)
    ends = edges.receivers.index, edges.senders.index
    return mosaic.winning_dots(ends, edges.status, winners, (receiver, sender), **how)


extreme_messages = SparsePrimitive(
    "extreme_messages",
    [
        Kernel.xla(_extremes_xla),
        Kernel.native(_extremes_native),
        in_mosaic(_extremes_mosaic, lambda _, *x, **__: defaults.for_messages(first_given(*x))),
    ],
    split=Split({"sender": 1, "edge": 1}, 1),
)
winning_messages = SparsePrimitive(
    "winning_messages",
    [
        Kernel.xla(_winning_xla),
        Kernel.native(_winning_native),
        in_mosaic(_winning_mosaic, lambda _, winners, *x, **__: defaults.for_messages(winners)),
    ],
)

"""Bindings of the kernels for a graph's built-in messages.

A factor may be None. Where `status` holds an error, the whole result is NaN.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.infer_meta import int32s
from jsparse.kernels.cpu.calls import call, status_or_valid


def _or_empty(*factors: Array | None) -> list[Array]:
    require_real_float(dtype := next(x.dtype for x in factors if x is not None))
    return [jnp.zeros((0, 0), dtype) if x is None else x for x in factors]


def reduce_messages(
    offsets: Array,
    others: Array,
    order: Array | None,
    status: Array | None,
    sender: Any,
    edge: Any,
    *,
    n_senders: int,
    adds: bool = False,
    largest: bool | None = None,
    with_winners: bool = False,
) -> list[Array]:
    """Each row's sum, or with `largest` true or false its best message, and any winners."""
    like = edge if sender is None else sender
    shape = offsets.shape[0] - 1, like.shape[1]
    results = [ShapeDtypeStruct(shape, accumulator(like.dtype)), int32s(*shape)]
    order = jnp.zeros(0, jnp.int32) if order is None else order
    out, *winners = call(
        "reduce_messages",
        [offsets, others, order, *_or_empty(sender, edge), status_or_valid(status)],
        results[: 1 + with_winners],
        [n_senders, adds, {None: 0, True: 1, False: -1}[largest]],
    )
    return [out.astype(like.dtype), *winners]


def edge_products(
    receivers: Array, senders: Array, status: Array | None, receiver: Array, sender: Array
) -> Array:
    """`receiver[receivers] * sender[senders]`, of float32 or float64."""
    result = ShapeDtypeStruct((receivers.shape[0], sender.shape[1]), sender.dtype)
    operands = [receivers, senders, receiver, sender, status_or_valid(status)]
    return call("edge_products", operands, [result])[0]


def winning_messages(
    receivers: Array,
    senders: Array,
    status: Array | None,
    winners: Array,
    *factors: Any,
    n_senders: int,
    solve_for: int,
    width: int,
) -> Array:
    """`solve_for` is the position of a factor. They are all float32 or all float64."""
    given = _or_empty(*factors)
    length = (winners.shape[0], n_senders, receivers.shape[0])[solve_for]
    operands = [receivers, senders, winners, *given, status_or_valid(status)]
    result = ShapeDtypeStruct((length, width), given[0].dtype)
    return call("winning_messages", operands, [result], [solve_for, n_senders])[0]

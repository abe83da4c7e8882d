"""Checks a list of edges and sorts it by each end, on the host or under `jit`."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core._compat import inlined_jit
from jsparse._core.host import padded, with_padding
from jsparse._core.settings import standard_modes
from jsparse._core.status import BAD_EDGE_COUNT, BAD_NODE, NO_ERROR, limited, make_status
from jsparse._patterns.base import resize
from jsparse._patterns.build import narrowed
from jsparse.primitives import indexing, indexing_patterns

# A graph's buffers, under the names that checkpoints hold. Each side has those of a `Side`.
NAMES = (
    "status",
    *("senders", "sender_offsets", "sender_others", "sender_order"),
    *("receivers", "receiver_offsets", "receiver_others", "receiver_order"),
)
Sizes = tuple[int, int]


def require_nodes(op: str, name: str, nodes: np.ndarray, size: int) -> None:
    if nodes.size and (nodes.min() < 0 or nodes.max() >= size):
        at = int(np.argmax((nodes < 0) | (nodes >= size)))
        advice = f" If the rest are padding, pass count={at}." * bool(
            ((nodes[at:] < 0) | (nodes[at:] >= size)).all() and at + 1 < len(nodes)
        )
        raise ValueError(
            f"{op}: {name}[{at}] is {nodes[at]}, which is out of range for {size} nodes.{advice}"
        )


def _host_side(index: np.ndarray, other: np.ndarray, sizes: Sizes, capacity: int) -> list[Any]:
    count, offsets = len(index), with_padding(0, (sizes[0] + 1,), np.int32)
    np.cumsum(np.bincount(index, minlength=sizes[0]), out=offsets[1:])
    order: np.ndarray = np.arange(count, dtype=np.int32)
    if (index[1:] < index[:-1]).any():  # NumPy sorts words much faster than it orders them.
        bits = count.bit_length()
        keys: Any = index.astype(np.int32 if sizes[0].bit_length() + bits < 32 else np.int64)
        keys <<= bits
        keys |= order
        keys.sort()
        order = (keys & ((1 << bits) - 1)).astype(np.int32, copy=False)
    others = padded(other.take(order), capacity, sizes[1])
    return [padded(index, capacity, sizes[0]), offsets, others, padded(order, capacity, -1)]


def sort_on_host(senders: Any, receivers: Any, sizes: Sizes, capacity: int) -> Any:
    """The buffers, in NumPy, for known edges that are all real and in range."""
    senders, receivers = (x.astype(np.int32, copy=False) for x in (senders, receivers))
    return (
        np.array([len(senders), NO_ERROR], np.int32),
        *_host_side(senders, receivers, sizes, capacity),
        *_host_side(receivers, senders, sizes[::-1], capacity),
    )


def _traced_side(index: Array, other: Array, sizes: Sizes) -> list[Array]:
    order, _, (rising,) = indexing_patterns.sort_coordinates((index,), extents=sizes[:1])
    others = jnp.where(order >= 0, indexing.gather(order, other), sizes[1])
    return [index, indexing_patterns.row_offsets(rising, n_rows=sizes[0]), others, order]


@functools.partial(inlined_jit, static_argnames=("sizes", "capacity"))
@standard_modes()
def sort_traced(
    senders: Array, receivers: Array, count: Any, error: Any, *, sizes: Sizes, capacity: int
) -> Any:
    """The buffers for the first `count` edges. The status records `error`, or what is wrong."""
    ends, count = (narrowed(senders), narrowed(receivers)), narrowed(jnp.asarray(count))
    is_given = jnp.arange(len(senders), dtype=jnp.int32) < count
    is_inside = indexing_patterns.within(ends, sizes)
    status = make_status(
        jnp.clip(count, 0, len(senders)),
        jnp.asarray(error, jnp.int32),
        BAD_EDGE_COUNT * ((count < 0) | (count > len(senders))),
        BAD_NODE * jnp.any(is_given & ~is_inside),
    )
    kept = indexing_patterns.pad_unless(is_given & is_inside, ends, sizes)
    senders, receivers = (resize(x, capacity, size) for x, size in zip(kept, sizes, strict=True))
    return (
        limited(status, capacity),
        *_traced_side(senders, receivers, sizes),
        *_traced_side(receivers, senders, sizes[::-1]),
    )

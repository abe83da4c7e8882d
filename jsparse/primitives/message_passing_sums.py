"""Primitives that sum products of node and edge features.

Each stands for the sum over edges `e` of `receiver[r(e)] * sender[s(e)] * edge[e]`, and gives its
derivative by the factor in `solve_for`. That operand is None, and any other that is None counts as
1. So one primitive passes messages, and gives all of their gradients too.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator
from jsparse._core.infer_meta import infer_meta, require, require_rank, require_same_dtype
from jsparse._core.kernel_choice import Configs, Kernel
from jsparse._core.long_sums import long_accumulator
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.sharding import Split
from jsparse._core.status import filler, mask_padding
from jsparse.kernels.cpu import messages as native
from jsparse.kernels.cpu.calls import status_or_valid
from jsparse.kernels.cpu.gather_scatter import take_if_valid
from jsparse.kernels.mosaic import defaults
from jsparse.kernels.mosaic import messages as mosaic
from jsparse.kernels.mosaic.configs import MosaicConfig
from jsparse.primitives import indexing, message_passing
from jsparse.primitives import matmul as products
from jsparse.primitives.indexing_masked import add_at, gather_or_zero
from jsparse.primitives.indexing_slots import Slots
from jsparse.primitives.message_passing_edges import Edges, require_edges

FACTORS = ("receiver", "sender", "edge")


def lengths_of(edges: Any) -> dict[str, int]:
    """How many rows each factor has."""
    return dict(
        zip(FACTORS, (edges.receivers.size, edges.senders.size, edges.capacity), strict=True)
    )


def given_factors(op: str, edges: Any, *factors: Any, solve_for: str) -> dict[str, Any]:
    """The factors that are not None, by name, once their lengths and dtypes are checked."""
    require_edges(op, edges)
    given = {name: x for name, x in zip(FACTORS, factors, strict=True) if x is not None}
    require(solve_for in set(FACTORS) - set(given), op, f"cannot solve for {solve_for!r}")
    require(bool(given), op, "it needs a factor to take a dtype from")
    require_same_dtype(op, **given)
    for name, x in given.items():
        length = lengths_of(edges)[name]
        require(x.shape[:1] == (length,), op, f"{name} must have {length} rows, got {x.shape}")
    return given


@infer_meta
def message_sums_infer_meta(op: str, edges: Any, *factors: Any, solve_for: str) -> Any:
    given = given_factors(op, edges, *factors, solve_for=solve_for)
    shapes = {name: x.shape for name, x in given.items()}
    require(len({shape[1:] for shape in shapes.values()}) == 1, op, f"the rows of {shapes} differ")
    name, first = next(iter(given.items()))
    require_rank(op, name, first, 2)
    return ShapeDtypeStruct((lengths_of(edges)[solve_for], first.shape[1]), first.dtype)


@infer_meta
def weighted_message_sums_infer_meta(op: str, edges: Any, *factors: Any, solve_for: str) -> Any:
    given = given_factors(op, edges, *factors, solve_for=solve_for)
    shapes = {name: x.shape for name, x in given.items()}
    require(len(given) == 2, op, f"it takes two factors, got {shapes}")
    first, second = given.values()
    fits = first.ndim == 3 and second.shape[1:] == first.shape[1 : 2 if "edge" in given else 3]
    require(fits, op, f"the heads of {shapes} differ")
    row = first.shape[1 : 2 if solve_for == "edge" else 3]
    return ShapeDtypeStruct((lengths_of(edges)[solve_for], *row), first.dtype)


def towards(edges: Edges, receiver: Any, sender: Any, solve_for: str) -> tuple[Edges, Any]:
    """Edges whose receivers are the nodes that are solved for, and what their senders hold."""
    return (edges, sender) if solve_for == "receiver" else (edges.reversed(), receiver)


def product_of(*factors: tuple[Array | None, Any]) -> Any:
    """The product of `x[index]` for each `x` that is given, in the dtype of sums."""
    terms = [(x, index) for x, index in factors if x is not None]
    first, *rest = (gather_or_zero(x, *index).astype(accumulator(x.dtype)) for x, index in terms)
    return first * rest[0] if rest else first


def _sums_xla(edges: Edges, receiver: Any, sender: Any, edge: Any, *, solve_for: str) -> Array:
    like = first_given(receiver, sender, edge)
    receivers, senders = edges.receivers.index, edges.senders.index
    if solve_for == "edge":
        terms = product_of((receiver, [receivers]), (sender, [senders]))
        return mask_padding(edges.status, terms.astype(like.dtype))

    def add(total: Array, r: Array, s: Array, e: Array) -> tuple[Array, None]:
        terms = product_of((receiver, [r]), (sender, [s]), (edge, [e]))
        return add_at(total, r if solve_for == "receiver" else s, terms), None

    shape = lengths_of(edges)[solve_for], like.shape[1]
    numbers = jnp.arange(edges.capacity, dtype=jnp.int32)
    with jax.enable_x64(True):
        wide = long_accumulator(like.dtype, edges.capacity)
        start = jnp.full(shape, filler(edges.status, wide))
        total, _ = products.scan_chunks(add, start, shape[1], receivers, senders, numbers)
        return total.astype(like.dtype)


def first_given(*factors: Any) -> Any:
    return next(x for x in factors if x is not None)


def _sums_native(edges: Edges, receiver: Any, sender: Any, edge: Any, *, solve_for: str) -> Array:
    if solve_for != "edge":
        edges, nodes = towards(edges, receiver, sender, solve_for)
        side = edges.receivers
        operands = side.offsets, side.others, side.order, edges.status, nodes, edge
        return native.reduce_messages(*operands, n_senders=edges.senders.size)[0]
    if first_given(receiver, sender).dtype not in (jnp.float32, jnp.float64):
        return _sums_xla(edges, receiver, sender, edge, solve_for=solve_for)
    ends = edges.receivers.index, edges.senders.index
    if receiver is None or sender is None:
        index, nodes = ends[receiver is None], first_given(receiver, sender)
        return take_if_valid(status_or_valid(edges.status), index, nodes)
    return native.edge_products(*ends, edges.status, receiver, sender)


def _sums_mosaic(edges: Edges, *factors: Any, solve_for: str, **how: Any) -> Array:
    if solve_for == "edge":  # Nothing is reduced, and XLA fuses the gathers with what follows.
        return _sums_xla(edges, *factors, solve_for=solve_for)
    edges, nodes = towards(edges, factors[0], factors[1], solve_for)
    messages = mosaic.Messages(edges.receivers.others, edges.receivers.order, nodes, factors[2])
    return mosaic.sums(edges.sorted_rows(), messages, **how)


def in_mosaic(function: Any, default: Any) -> Kernel:
    """Triton has no such kernel, so this one is optional: a card may be too old for Mosaic."""
    return Kernel.mosaic(function, Configs(MosaicConfig, default), is_optional=True)


def in_places(edges: Edges, by_edge: Array) -> Array:
    """Values of edges, sorted by receiver."""
    order = edges.receivers.order
    return by_edge if order is None else indexing.gather(Slots.distinct(order), by_edge)


def by_edges(edges: Edges, by_place: Array) -> Array:
    """The reverse of `in_places`."""
    if (order := edges.receivers.order) is None:
        return by_place
    moved = indexing.scatter_add(Slots.distinct(order), by_place, size=edges.capacity)
    return mask_padding(edges.status, moved)


def _as_products(edges: Edges, receiver: Any, sender: Any, edge: Any, *, solve_for: str) -> Array:
    if solve_for == "edge":
        return by_edges(edges, message_passing.head_dots(edges.rows(), receiver, sender))
    edges, nodes = towards(edges, receiver, sender, solve_for)
    return message_passing.aggregate(edges.rows(), in_places(edges, edge), nodes, transposed=False)


message_sums = SparsePrimitive(
    "message_sums",
    [
        Kernel.xla(_sums_xla),
        Kernel.native(_sums_native),
        in_mosaic(_sums_mosaic, lambda _, *x, **__: defaults.for_messages(first_given(*x))),
    ],
    split=Split(dict.fromkeys(FACTORS, 1), 1),
)
weighted_message_sums = SparsePrimitive("weighted_message_sums", [Kernel.xla(_as_products)])

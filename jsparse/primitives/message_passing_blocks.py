"""Lowers a loop over a graph's edges to XLA, a block of edges at a time."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsparse._core import _compat
from jsparse._core.dtypes import accumulator
from jsparse._core.loops import ceil_div, flushed, is_long
from jsparse._core.primitive import varying_like
from jsparse._core.settings import Settings
from jsparse._core.status import NO_ERROR, filler
from jsparse.primitives import indexing
from jsparse.primitives import matmul_lanes as lanes
from jsparse.primitives.indexing_masked import add_at, gather_or_zero
from jsparse.primitives.message_passing_contest import Contest

# The numbers in a block's widest array. A CPU's stay in its caches, and a GPU's hide the cost of a
# launch. Smaller blocks are no faster on a CPU, where each op costs microseconds to start.
_CPU_NUMBERS, _GPU_NUMBERS = 1 << 18, 1 << 22
_LEAST_EDGES, _MOST_CPU_EDGES = 8, 1 << 14


class Ends(NamedTuple):
    """What a loop reads of a graph."""

    status: Array
    senders: Array
    receivers: Array
    sender_offsets: Array
    receiver_offsets: Array

    def of(self, kind: str) -> tuple[Array, Array]:
        if kind == "sender":
            return self.senders, self.sender_offsets
        return self.receivers, self.receiver_offsets


class Block(NamedTuple):
    """Edges from `start` on. A slot that is not *live* repeats a real edge.

    So the body never sees padding, on which it might give NaN, or have NaN for a derivative. What
    such a slot gives for a node or an edge is dropped. What it gives for a shared result is 0,
    since that is a gradient, and the slot's cotangents are 0.
    """

    start: Array
    numbers: Array
    is_live: Array

    def type_of(self, kind: str, aval: Any) -> Any:
        """The type of the part of an operand that the body gets."""
        if kind == "shared":
            return aval
        return _compat.aval_beside(aval, (len(self.numbers), *aval.shape[1:]), aval.dtype)

    def kept(self, x: Array, fill: Any) -> Array:
        is_live = jnp.expand_dims(self.is_live, range(1, x.ndim))
        return jnp.where(is_live, x, jnp.asarray(fill, x.dtype))


class Operand(NamedTuple):
    kind: str
    is_cotangent: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Loop:
    """`body(block, *operands)` gives results of these kinds, which are summed into these `types`.

    A result of kind "largest" or "smallest" is the edge with each receiver's best value instead.
    `width` is about the most numbers that the body holds in one array for one edge.
    """

    name: str
    body: Callable[..., Sequence[Array]]
    operands: tuple[Operand, ...]
    results: tuple[str, ...]
    types: tuple[Any, ...]
    width: Any
    settings: Settings

    def __repr__(self) -> str:
        kinds = (operand.kind for operand in self.operands)
        return f"{self.name}({', '.join(kinds)} -> {', '.join(self.results)})"


class _Result(NamedTuple):
    """How one result is built up."""

    start: Any
    add: Callable[[Any, Block, Array], Any]
    finish: Callable[[Any], Array]


def _rows(x: Array, index: Array, is_cpu: bool) -> Array:
    """On a CPU, XLA's own gather moves one number at a time, even where it is fused."""
    if jax.dtypes.issubdtype(x.dtype, jax.dtypes.extended):
        return x.at[index].get(mode="clip")
    return indexing.gather(index, x) if is_cpu else gather_or_zero(x, index)


def _targets(index: Array, block: Block) -> Array:
    return block.kept(lax.dynamic_slice_in_dim(index, block.start, len(block.numbers)), fill=-1)


def _by_edge(aval: Any, fill: Array) -> _Result:
    def add(whole: Array, block: Block, part: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(whole, block.kept(part, fill=fill), block.start, 0)

    return _Result(jnp.full(aval.shape, fill), add, lambda whole: whole)


def _summed(aval: Any, fill: Array, blocks: int, term_of: Callable[..., Array]) -> _Result:
    """The sum of a term of the result's whole shape from each block."""
    total = jnp.full(aval.shape, fill, accumulator(aval.dtype))
    if not is_long(blocks, aval.dtype):
        return _Result(total, lambda x, *part: x + term_of(*part), lambda x: x.astype(aval.dtype))
    return _Result(
        (total, jnp.zeros_like(total)),
        lambda state, *part: flushed(state[0], state[1] + term_of(*part)),
        lambda state: state[0].astype(aval.dtype),
    )


def _scattered(aval: Any, fill: Array, index: Array, offsets: Array) -> _Result:
    """Sums in place, where a node with many edges has lanes so that its sum stays accurate."""
    size, dtype = aval.shape[0], accumulator(aval.dtype)
    total = jnp.full(aval.shape, fill, dtype)
    if not is_long(len(index), aval.dtype):
        return _Result(
            total,
            lambda total, block, part: add_at(total, _targets(index, block), part),
            lambda total: total.astype(aval.dtype),
        )
    starts, owners = lanes.shared_out(jnp.diff(offsets), len(index))

    def add(sums: Any, block: Block, part: Array) -> Any:
        places = lanes.dealt(_targets(index, block), block.numbers, starts)
        return add_at(sums[0], places, part), add_at(sums[1], places - size, part)

    return _Result(
        (total, jnp.zeros((len(owners), *aval.shape[1:]), dtype)),
        add,
        lambda sums: lanes.add_to_owners(sums[0], owners, sums[1]).astype(aval.dtype),
    )


def _result(kind: str, aval: Any, part: Any, ends: Ends, blocks: int, is_cpu: bool) -> _Result:
    fill, (index, offsets) = filler(ends.status, aval.dtype), ends.of(kind)
    wide = accumulator(aval.dtype)
    if kind == "edge":
        return _by_edge(aval, fill)
    if kind in ("largest", "smallest"):
        return _Result(
            Contest.start(aval.shape, part.dtype),
            lambda so_far, b, x: so_far.after(_targets(index, b), b.numbers, x, kind == "largest"),
            Contest.winners,
        )
    if kind == "shared":  # A block of nothing but padding has no real edge to repeat.
        return _summed(
            aval, fill, blocks, lambda block, x: jnp.where(block.is_live.any(), x.astype(wide), 0)
        )
    if is_cpu:
        return _scattered(aval, fill, index, offsets)

    # A scatter in place would use atomic additions, whose order varies from run to run.
    def sums(block: Block, x: Array) -> Array:
        return indexing.scatter_add(_targets(index, block), x.astype(wide), size=aval.shape[0])

    return _summed(aval, fill, blocks, sums)


def _block_size(loop: Loop, capacity: int, is_cpu: bool) -> int:
    """A block also does at least as much work on its edges as on the results that it adds whole."""
    width = max(loop.width if isinstance(loop.width, int) else 64, 1)
    whole = ("shared",) if is_cpu else ("shared", "sender", "receiver")
    sizes = [t.size for kind, t in zip(loop.results, loop.types, strict=True) if kind in whole]
    usual = min(_CPU_NUMBERS // width, _MOST_CPU_EDGES) if is_cpu else _GPU_NUMBERS // width
    size = max(usual, _LEAST_EDGES, max(sizes, default=0) // width)
    return size if size < capacity else capacity


def run_in_blocks(
    loop: Loop, ends: Ends, operands: Sequence[Array], *, is_cpu: bool, is_stacked: bool
) -> list[Array]:
    capacity = len(ends.senders)
    if 0 in (capacity, len(ends.sender_offsets) - 1, len(ends.receiver_offsets) - 1):
        kinds = zip(loop.results, loop.types, strict=True)
        return [
            jnp.full(t.shape, -1 if kind in ("largest", "smallest") else 0, t.dtype)
            + filler(ends.status, t.dtype)
            for kind, t in kinds
        ]
    size = _block_size(loop, capacity, is_cpu)
    count = jnp.where(ends.status[1] == NO_ERROR, jnp.clip(ends.status[0], 0, capacity), 0)

    def parts_of(nth: Array) -> tuple[Block, Sequence[Array]]:
        start = jnp.minimum(nth * size, capacity - size)
        slots = start + jnp.arange(size, dtype=jnp.int32)
        numbers = jnp.minimum(slots, jnp.maximum(count - 1, 0))
        block = Block(start, numbers, (slots >= nth * size) & (slots < count))
        index = {kind: _rows(ends.of(kind)[0], numbers, is_cpu) for kind in ("sender", "receiver")}

        def part(operand: Operand, x: Array) -> Array:
            if operand.kind == "shared":
                return x
            rows = index.get(operand.kind, numbers)
            return _rows(x, block.kept(rows, -1) if operand.is_cotangent else rows, is_cpu)

        given = map(part, loop.operands, operands)
        return block, loop.body(block, *given)

    most = math.ceil(capacity / size)
    # Only a CPU can stop early for free, and not while other graphs or devices must go on.
    is_alone = not is_stacked and not any(map(_compat.varying_axes, (*ends, *operands)))
    stops_early = is_cpu and is_alone and most > 1
    blocks = ceil_div(count, size) if stops_early else jnp.int32(most)
    needs_types = {"largest", "smallest"} & set(loop.results)
    parts = jax.eval_shape(parts_of, jnp.int32(0))[1] if needs_types else loop.types
    described = zip(loop.results, loop.types, parts, strict=True)
    results = [_result(*one, ends, most, is_cpu) for one in described]

    # The last block overlaps the one before it, which therefore has to be written later.
    def step(i: Array, states: list[Any]) -> list[Any]:
        block, parts = parts_of(blocks - 1 - i)
        return [r.add(s, block, part) for r, s, part in zip(results, states, parts, strict=True)]

    states = [
        jax.tree.map(lambda x, aval=aval: varying_like(x, aval), result.start)
        for result, aval in zip(results, loop.types, strict=True)
    ]
    if most == 1:
        states = step(jnp.int32(0), states)
    else:
        states = lax.fori_loop(jnp.int32(0), blocks, step, states)
    return [result.finish(state) for result, state in zip(results, states, strict=True)]

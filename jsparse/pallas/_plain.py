"""The helpers in plain JAX: many blocks run in lockstep, with a thread at each array position."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core.loops import ceil_div, loop
from jsparse.pallas._machine import THREADS, WARP, Access, Buffer, Tile

_BLOCKS_AT_ONCE = 1024


def _unwritten(shape: tuple[int, ...], dtype: Any) -> Array:
    """A value that will be noticed if a kernel leaves it there."""
    is_float = jnp.issubdtype(dtype, jnp.floating)
    return jnp.full(shape, jnp.nan if is_float else jnp.iinfo(dtype).max, dtype)


class _Plain:
    """A buffer's storage is an operand itself, or a position in `written`."""

    block: tuple[Array, ...]

    def __init__(self, active: Array, written: list[Array]) -> None:
        self.thread = jnp.arange(len(active), dtype=jnp.int32) % THREADS
        self.written, self._active = written, active

    def _for_each(self, value: Array) -> Array:
        return jnp.broadcast_to(value, value.shape[:-1] + self.thread.shape)

    def full(self, count: int, number: Array) -> Array:
        return jnp.broadcast_to(number, (count, len(self.thread)))

    def stack(self, numbers: Sequence[Array]) -> Array:
        return jnp.stack([self._for_each(number) for number in numbers])

    def unstack(self, vector: Array) -> list[Array]:
        return list(jnp.unstack(vector))

    def transpose(self, tile: Tile) -> Tile:
        return self.unstack(jnp.stack(tile, 1))

    @contextlib.contextmanager
    def _only(self, condition: Array) -> Iterator[None]:
        outer, self._active = self._active, self._active & condition
        yield
        self._active = outer

    def when(self, condition: Array, body: Callable[[Any], Any], state: Any) -> Any:
        with self._only(condition):
            return jax.tree.map(lambda new, old: jnp.where(condition, new, old), body(state), state)

    def loop(self, steps: Any, body: Callable[[Array, Any], Any], state: Any) -> Any:
        def step(i: Array, carry: Any) -> Any:
            state, self.written = carry[0], list(carry[1])
            if isinstance(steps, int):
                state = body(i, state)
            else:
                state = self.when(i < steps, lambda state: body(i, state), state)
            return jax.tree.map(lambda x: self._for_each(jnp.asarray(x)), state), self.written

        most = steps if isinstance(steps, int) else jnp.where(self._active, steps, 0).max()
        state, self.written = loop(most, step, (jax.tree.map(self._for_each, state), self.written))
        return state

    def _positions(self, access: Access) -> tuple[Array, ...]:
        """An index for each number of each thread, which is out of range for idle threads."""
        buffer, (*leading, last), count = access.buffer, access.index, access.count
        length = buffer.shape[-1]
        is_live = self._active & access.where & (last >= 0) & (last < ceil_div(length, count))
        along = last * count + jnp.arange(count, dtype=jnp.int32)[:, None]
        return (*buffer._outer_index, *leading, jnp.where(is_live, along, length))

    def _array(self, buffer: Buffer) -> Array:
        return buffer._storage if buffer._role == "operand" else self.written[buffer._storage]

    def load(self, access: Access, other: Any) -> Array:
        places = self._array(access.buffer).at[self._positions(access)]
        return places.get(mode="fill", fill_value=other.item(), wrap_negative_indices=False)

    def store(self, access: Access, vector: Array) -> None:
        places = self._array(access.buffer).at[self._positions(access)]
        stored = places.set(vector, mode="drop", wrap_negative_indices=False)
        self.written[access.buffer._storage] = stored

    def copy(self, source: Access, target: Access) -> None:
        self.store(target, self.load(source, source.buffer.dtype.type(0)))

    def barrier(self) -> None:
        """Threads in lockstep are always at the same place."""

    def shuffle(self, value: Array, lane: Array) -> Array:
        first = jnp.arange(len(self.thread), dtype=jnp.int32) & -WARP
        return value.at[:, first + (lane & WARP - 1)].get(mode="promise_in_bounds")

    def mma(self, total: Tile, a: Tile, b: Tile, tf32: bool) -> Tile:
        dtype = total[0].dtype
        left, right = (jnp.stack(t).reshape(len(t), len(t[0]), -1, 8, 4) for t in (a, b))
        # For each warp, rows are (g, i) and columns are (h, j), summed over (q, k).
        product = jnp.einsum(
            "ikwgq,jkwhq->iwghj", left.astype(dtype), right.astype(dtype), precision="highest"
        )
        tiles = jnp.moveaxis(product.reshape(len(a), -1, 2 * len(b)), 2, 1)
        return self.unstack(jnp.stack(total) + tiles)


def run(
    body: Callable[..., None],
    blocks: int,
    operands: Sequence[Array],
    results: Sequence[Any],
    shared: Sequence[ShapeDtypeStruct],
) -> list[Array]:
    """Call `body(machine, block, storages, place in shared memory)` for all blocks."""
    rounds = ceil_div(blocks, _BLOCKS_AT_ONCE)
    at_once = ceil_div(blocks, rounds)

    def run_round(nth: Any, written: list[Array]) -> list[Array]:
        local = lax.div(jnp.arange(at_once * THREADS, dtype=jnp.int32), jnp.int32(THREADS))
        block, scratch = nth * at_once + local, [(at_once, *kind.shape) for kind in shared]
        fresh = map(_unwritten, scratch, (kind.dtype for kind in shared))
        machine = _Plain(block < blocks, [*written, *fresh])
        body(machine, block, [*operands, *range(len(results) + len(shared))], (local,))
        return machine.written[: len(results)]

    start = [x if isinstance(x, Array) else _unwritten(x.shape, x.dtype) for x in results]
    return run_round(0, start) if rounds == 1 else loop(rounds, run_round, start)

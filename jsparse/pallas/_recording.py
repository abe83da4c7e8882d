"""Traces a kernel once, so that a machine can run it later without calling it again.

Mosaic code depends on the `vmap`s around a launch, which may be applied long after the call. By
then, the variables that the kernel closes over may have changed.
"""

import contextvars
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct
from jax.extend.core import ClosedJaxpr, Primitive

from jsparse.pallas._machine import THREADS, Access, Buffer, Kernel, Machine, Tile

_replaying: contextvars.ContextVar[tuple[Machine, Sequence[Buffer]] | None]
_replaying = contextvars.ContextVar("replaying", default=None)


class _Request(Primitive):
    """What a kernel asked of its machine. During a replay, binding it asks the real machine."""

    multiple_results = True

    def bind(self, *arguments: Any, **params: Any) -> Any:
        if target := _replaying.get():
            return params["serve"](*target, *arguments)
        return super().bind(*arguments, **params)


_request = _Request("jsparse_request")
_request.def_abstract_eval(lambda *_, serve, types: types)


def _kind(dtype: Any, count: int | None = None) -> ShapeDtypeStruct:
    return ShapeDtypeStruct(() if count is None else (count, THREADS), dtype)


def _record(serve: Callable[..., Any], results: Any, *arguments: Any) -> Any:
    """Stands for `serve(machine, buffers, *arguments)`, which gives the likes of `results`."""
    tree: Any
    result_tree: Any
    leaves, tree = jax.tree.flatten(arguments)
    kinds, result_tree = jax.tree.flatten(results)

    def flat(machine: Machine, buffers: Sequence[Buffer], *given: Any) -> list[Array]:
        return jax.tree.leaves(serve(machine, buffers, *tree.unflatten(map(jnp.asarray, given))))

    types = tuple(jax.core.ShapedArray(x.shape, x.dtype, weak_type=x.weak_type) for x in kinds)
    return result_tree.unflatten(_request.bind(*leaves, serve=flat, types=types))


def _record_call(method: str, results: Any, *arguments: Any, **static: Any) -> Any:
    """A call of one of the machine's methods. An access is rebuilt on the replay's own buffer."""
    places = [(x.buffer._storage, x.count) if isinstance(x, Access) else None for x in arguments]

    def serve(machine: Machine, buffers: Sequence[Buffer], *given: Any) -> Any:
        rebuilt = (
            Access(buffers[place[0]], x[0], place[1], x[1]) if place else x
            for place, x in zip(places, given, strict=True)
        )
        return getattr(machine, method)(*rebuilt, **static)

    parts = ((x.index, x.where) if isinstance(x, Access) else x for x in arguments)
    return _record(serve, results, *parts)


def _traced_body(body: Callable[..., Any], *arguments: Any) -> tuple[Any, list[Any], Any]:
    """A function of the values that `body` closes over and its arguments, those, and its result."""
    closed, result = jax.make_jaxpr(lambda *given: body(*given), return_shape=True)(*arguments)
    jaxpr = closed.jaxpr
    tree: Any = jax.tree.structure(result)

    def replay(constants: list[Array], *given: Any) -> Any:
        return tree.unflatten(jax.core.eval_jaxpr(jaxpr, constants, *jax.tree.leaves(given)))

    return replay, list(closed.consts), result


class _Recorder:
    """Its values have the shapes of Mosaic's, and a buffer's storage is its position."""

    block: tuple[Array, ...]

    def __init__(self, thread: Array) -> None:
        self.thread = thread

    def full(self, count: int, number: Array) -> Array:
        return self.stack([number] * count)

    def stack(self, numbers: Sequence[Array]) -> Array:
        return _record_call("stack", _kind(numbers[0].dtype, len(numbers)), list(numbers))

    def unstack(self, vector: Array) -> list[Array]:
        return _record_call("unstack", [_kind(vector.dtype)] * len(vector), vector)

    def transpose(self, tile: Tile) -> Tile:
        return _record_call("transpose", [_kind(tile[0].dtype, len(tile))] * len(tile[0]), tile)

    def when(self, condition: Array, body: Callable[[Any], Any], state: Any) -> Any:
        replay, constants, result = _traced_body(body, state)

        def serve(machine: Machine, _: Any, condition: Array, constants: Any, state: Any) -> Any:
            return machine.when(condition, lambda state: replay(constants, state), state)

        return _record(serve, result, condition, constants, _promoted(state, result))

    def loop(self, steps: Any, body: Callable[[Array, Any], Any], state: Any) -> Any:
        replay, constants, result = _traced_body(body, _kind(jnp.int32), state)
        if any(
            x.dtype != y.dtype for x, y in zip(*map(jax.tree.leaves, (state, result)), strict=True)
        ):
            return self.loop(steps, body, _promoted(state, result))
        known = steps if isinstance(steps, int) else None

        def serve(machine: Machine, _: Any, steps: Any, constants: Any, state: Any) -> Any:
            count = steps if known is None else known
            return machine.loop(count, lambda i, state: replay(constants, i, state), state)

        return _record(serve, result, steps if known is None else None, constants, state)

    def load(self, access: Access, other: Any) -> Array:
        return _record_call("load", _kind(access.buffer.dtype, access.count), access, other=other)

    def store(self, access: Access, vector: Array) -> None:
        _record_call("store", None, access, vector)

    def copy(self, source: Access, target: Access) -> None:
        _record_call("copy", None, source, target)

    def barrier(self) -> None:
        _record_call("barrier", None)

    def shuffle(self, value: Array, lane: Array) -> Array:
        return _record_call("shuffle", _kind(value.dtype, len(value)), value, lane)

    def mma(self, total: Tile, a: Tile, b: Tile, tf32: bool) -> Tile:
        sums = [_kind(row.dtype, len(row)) for row in total]
        return _record_call("mma", sums, total, a, b, tf32=tf32)


def _promoted(state: Any, result: Any) -> Any:
    """A Python number in a state takes the dtype that the body gives it."""
    return jax.tree.map(lambda x, y: x if x.dtype == y.dtype else x.astype(y.dtype), state, result)


def record(kernel: Kernel, buffers: Sequence[Buffer], rank: int) -> ClosedJaxpr:
    """Trace `kernel(machine, buffers)` for a grid of `rank` axes."""

    def traced(thread: Array, *block: Array) -> None:
        machine = _Recorder(thread)
        machine.block = block
        kernel(machine, [dataclasses.replace(x, _storage=i) for i, x in enumerate(buffers)])

    return jax.make_jaxpr(traced)(*[_kind(jnp.int32)] * (1 + rank))


def replay(recording: ClosedJaxpr, machine: Machine, buffers: Sequence[Buffer]) -> None:
    token = _replaying.set((machine, buffers))
    try:
        # A kernel cannot close over a device array, even a scalar.
        constants = [np.asarray(x)[()] for x in recording.consts]
        jax.core.eval_jaxpr(recording.jaxpr, constants, machine.thread, *machine.block)
    finally:
        _replaying.reset(token)

"""The primitive that runs any function over a graph's edges, and its transformations.

Each operand and result of the loop has a *kind*. One of kind "sender" or "receiver" has a row for
each node, which is gathered for an operand and summed into for a result. One of kind "edge" has a
row for each edge. One of kind "shared" is given whole to every block, or is summed over the blocks.

Gathering and summing are each other's transposes. So the loop's derivatives are loops too, over
the derivatives of its body, and none of them keeps anything from one block for a later pass.

Where `vmap` has made a stack of graphs, every buffer and result has the stack's axes first, and the
body and the loop's types are still those of one graph.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir

from jsparse._core import _compat
from jsparse._core.linear_map import restricted
from jsparse._core.primitive import run_compiled
from jsparse._core.settings import standard_modes, using
from jsparse.primitives.message_passing_blocks import Ends, Loop, Operand, run_in_blocks

_INDICES = len(Ends._fields)


def edge_loop(loop: Loop, ends: Ends, operands: Sequence[Array]) -> list[Array]:
    return _primitive.bind(*ends, *operands, loop=loop)


def _split(buffers: Sequence[Any]) -> tuple[Ends, list[Any]]:
    return Ends(*buffers[:_INDICES]), list(buffers[_INDICES:])


def _picked(items: Sequence[Any], places: Sequence[int]) -> tuple[Any, ...]:
    return tuple(items[place] for place in places)


def _jvp(primals: Any, tangents: Any, *, loop: Loop) -> Any:
    (ends, operands), tangents = _split(primals), tangents[_INDICES:]
    moved = [i for i, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]
    moved = [i for i in moved if jnp.issubdtype(jax.typeof(operands[i]).dtype, jnp.inexact)]
    moving = [i for i, t in enumerate(loop.types) if moved and jnp.issubdtype(t.dtype, jnp.inexact)]

    def linearized(block: Any, given: Any) -> Any:
        held = restricted(functools.partial(loop.body, block), given, moved)

        def both(*xs: Any) -> Any:
            return _picked(parts := held(*xs), moving), parts

        return jax.linearize(both, *_picked(given, moved), has_aux=True)

    def body(block: Any, *given: Any) -> Any:
        return linearized(block, given[: len(operands)])[1](*given[len(operands) :])

    # As elsewhere in JAX, the forward rules of any custom_vjp now stand for their functions.
    forward = dataclasses.replace(loop, body=lambda block, *given: linearized(block, given)[2])
    results = edge_loop(forward if moving else loop, ends, operands)
    derivatives: list[Any] = [ad.Zero(_compat.tangent_type(result)) for result in results]
    if moving:
        tangent_loop = dataclasses.replace(
            loop,
            name=f"jvp({loop.name})",
            body=body,
            operands=loop.operands + _picked(loop.operands, moved),
            results=_picked(loop.results, moving),
            types=_picked(loop.types, moving),
        )
        found = edge_loop(tangent_loop, ends, [*operands, *_picked(tangents, moved)])
        for place, derivative in zip(moving, found, strict=True):
            derivatives[place] = derivative
    return results, derivatives


def _transpose(cotangents: Any, *buffers: Any, loop: Loop) -> list[Any]:
    ends, operands = _split(buffers)
    linear = [i for i, x in enumerate(operands) if ad.is_undefined_primal(x)]
    held = [i for i in range(len(operands)) if i not in linear]
    used = [i for i, g in enumerate(cotangents) if type(g) is not ad.Zero]
    kinds = tuple(loop.operands[i].kind for i in linear)
    depth = ends.status.ndim - 1
    types = tuple(_compat.without_leading(operands[i].aval, depth) for i in linear)
    if not used:
        return [None] * len(buffers)

    def body(block: Any, *given: Any) -> Any:
        known = dict(zip(held, given, strict=False))
        arguments = [known.get(i) for i in range(len(kinds) + len(held))]
        whole = restricted(functools.partial(loop.body, block), arguments, linear)
        block_types = map(block.type_of, kinds, types)
        transposed = jax.linear_transpose(lambda *xs: _picked(whole(*xs), used), *block_types)
        return transposed(given[len(held) :])

    transposed_loop = dataclasses.replace(
        loop,
        name=f"transpose({loop.name})",
        body=body,
        operands=(*_picked(loop.operands, held), *(Operand(loop.results[i], True) for i in used)),
        results=kinds,
        types=types,
    )
    found = edge_loop(transposed_loop, ends, _picked(operands, held) + _picked(cotangents, used))
    gradients = dict(zip(linear, found, strict=True))
    return [None] * _INDICES + [gradients.get(i) for i in range(len(operands))]


def _batch_axis(kind: str) -> int:
    return 0 if kind == "shared" else 1


def _stacked(size: int, buffers: Any, axes: Any) -> list[Array]:
    """All buffers with the batch axis first, and split over devices alike along it."""
    pairs = list(zip(buffers, axes, strict=True))
    like = next(jax.typeof(jnp.moveaxis(x, axis, 0)) for x, axis in pairs if axis is not None)

    def repeated(x: Any) -> Array:
        sharding = _compat.with_leading(jax.typeof(x), like, 1).sharding
        return lax.broadcast(x, (size,), out_sharding=sharding if like.sharding.spec[0] else None)

    return [repeated(x) if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]


def _batch(axis: Any, buffers: Any, axes: Any, *, loop: Loop) -> Any:
    if all(one is None for one in axes):
        return _primitive.bind(*buffers, loop=loop), [None] * len(loop.results)
    if buffers[0].ndim > 1 or any(one is not None for one in axes[:_INDICES]):
        wider = dataclasses.replace(loop, width=loop.width * axis.size)
        return _primitive.bind(*_stacked(axis.size, buffers, axes), loop=wider), [0] * len(
            loop.results
        )
    (ends, operands), axes = _split(buffers), axes[_INDICES:]
    pairs = zip(loop.operands, axes, strict=True)
    in_axes = [None if given is None else _batch_axis(one.kind) for one, given in pairs]
    out_axes = tuple(map(_batch_axis, loop.results))

    def body(block: Any, *given: Any) -> Any:
        return jax.vmap(lambda *xs: tuple(loop.body(block, *xs)), in_axes, out_axes)(*given)

    def batched_type(aval: Any, at: int) -> Any:
        return _compat.aval_beside(
            aval, (*aval.shape[:at], axis.size, *aval.shape[at:]), aval.dtype
        )

    wider = dataclasses.replace(
        loop,
        name=f"vmap({loop.name})",
        body=body,
        types=tuple(map(batched_type, loop.types, out_axes)),
        width=loop.width * axis.size,
    )
    moves = zip(operands, axes, in_axes, strict=True)
    operands = [x if to is None else jnp.moveaxis(x, given, to) for x, given, to in moves]
    return edge_loop(wider, ends, operands), out_axes


def _lowering(is_cpu: bool) -> Any:
    def run(*buffers: Any, loop: Loop) -> Any:
        depth = buffers[0].ndim - 1
        function = functools.partial(run_in_blocks, loop, is_cpu=is_cpu, is_stacked=depth > 0)
        for _ in range(depth):
            function = jax.vmap(function)  # type: ignore[assignment]
        with using(loop.settings), standard_modes(*buffers):
            return function(*_split(buffers))

    return mlir.lower_fun(run)


def _run_eagerly(*buffers: Any, loop: Loop) -> Any:
    """No two calls have the same body, so a lasting `jit` would keep every program for ever."""
    return run_compiled(jax.jit(lambda *given: _primitive.bind(*given, loop=loop)), *buffers)


def _result_types(status: Any, *_: Any, loop: Loop) -> list[Any]:
    depth = status.ndim - 1
    return [_compat.with_leading(t, status, depth) if depth else t for t in loop.types]


_primitive = Primitive("jsparse_edge_loop")
_primitive.multiple_results = True
_primitive.def_abstract_eval(_result_types)
_primitive.def_impl(_run_eagerly)
mlir.register_lowering(_primitive, _lowering(is_cpu=False))
mlir.register_lowering(_primitive, _lowering(is_cpu=True), platform="cpu")
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
_compat.register_batching(_primitive, _batch)

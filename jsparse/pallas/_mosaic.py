"""The helpers in Mosaic GPU, each as one `inline_mgpu` call.

Mosaic keeps a scalar in a register of every thread, and compiles its arithmetic, loops and branches
to ordinary thread code. A number is therefore a scalar, whose value differs between threads. A
vector of `n` is an `(n, THREADS)` array that is laid out with a column in each thread.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax
from jax.experimental import pallas as pl
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu

from jsparse._core._compat import mosaic_reference_type
from jsparse._core.loops import loop
from jsparse.pallas import _mlir
from jsparse.pallas._machine import THREADS, WARP, Access, Tile, is_vector


def _layout(shape: tuple[int, ...]) -> Any:
    return plgpu.Layout.WG_STRIDED(shape, vec_size=1) if shape else plgpu.Layout.WG_SPLAT(())


def _laid_out(value: Any) -> Array:
    """A vector that was broadcast from a number has another layout until it is cast."""
    return plgpu.layout_cast(value, _layout(value.shape)) if is_vector(value) else value


def _kind(dtype: Any, count: int | None = None) -> ShapeDtypeStruct:
    return ShapeDtypeStruct(() if count is None else (count, THREADS), dtype)


def _registers_of(argument: Any) -> Any:
    if not isinstance(argument, mgpu.FragmentedArray):
        return argument
    numbers = [_mlir.from_register(register) for register in argument.registers.flat]
    return numbers if argument.shape else numbers[0]


def _array_of(kind: ShapeDtypeStruct, numbers: Any) -> Any:
    registers = np.empty(kind.shape[:1], object)
    for place in np.ndindex(registers.shape):
        registers[place] = _mlir.to_register(numbers[place[0]]) if place else numbers
    is_signed = {"i": True, "u": False, "b": False}.get(kind.dtype.kind)
    layout = _layout(kind.shape).to_mgpu()
    return mgpu.FragmentedArray(_registers=registers, _layout=layout, _is_signed=is_signed)


@dataclasses.dataclass(frozen=True)
class _Reference:
    ref: Any
    is_written: bool


def _inline(function: Callable[..., Any], results: Any, *arguments: Any) -> Any:
    """Run `function` on MLIR values: one for a number, and a list of them for a vector."""
    tree: Any
    result_tree: Any
    leaves, tree = jax.tree.flatten(arguments)
    kinds, result_tree = jax.tree.flatten(results)
    types = tuple(
        mosaic_reference_type(is_written=x.is_written)
        if isinstance(x, _Reference)
        else _layout(x.shape)
        for x in leaves
    )
    returned = tuple(plgpu.ShapeDtypeStruct(k.shape, k.dtype, _layout(k.shape)) for k in kinds)

    @plgpu.inline_mgpu(arg_types=types, return_type=returned)
    def inlined(_: Any, *given: Any) -> Any:
        made = function(*tree.unflatten(map(_registers_of, given)))
        return tuple(map(_array_of, kinds, result_tree.flatten_up_to(made)))

    given = (x.ref if isinstance(x, _Reference) else _laid_out(x) for x in leaves)
    return result_tree.unflatten(inlined(*given))


def _on_memory(function: Callable[..., Any], results: Any, *arguments: Any) -> Any:
    """`_inline`, where some arguments are accesses."""

    def parts(x: Any) -> Any:
        if not isinstance(x, Access):
            return x
        reference = _Reference(x.buffer._storage, x.buffer._role != "operand")
        return reference, x.buffer._outer_index, x.index, x.where

    def rebuilt(x: Any, lowered: Any) -> Any:
        if not isinstance(x, Access):
            return lowered
        memref, outer, index, where = lowered
        buffer = dataclasses.replace(x.buffer, _storage=memref, _outer_index=outer)
        return Access(buffer, index, x.count, where)

    return _inline(
        lambda *lowered: function(*map(rebuilt, arguments, lowered)),
        results,
        *map(parts, arguments),
    )


class _Mosaic:
    """A buffer's storage is a flat Pallas reference."""

    block: tuple[Array, ...]

    def __init__(self) -> None:
        self.thread, self._has_copies = _inline(_mlir.thread, _kind(jnp.int32)), False

    def full(self, count: int, number: Array) -> Array:
        return self.stack([number] * count)

    def stack(self, numbers: Sequence[Array]) -> Array:
        return _inline(list, _kind(numbers[0].dtype, len(numbers)), list(numbers))

    def unstack(self, vector: Array) -> list[Array]:
        return _inline(list, [_kind(vector.dtype)] * len(vector), vector)

    def transpose(self, tile: Tile) -> Tile:
        columns = [_kind(tile[0].dtype, len(tile))] * len(tile[0])
        return _inline(lambda rows: list(map(list, zip(*rows, strict=True))), columns, tile)

    def when(self, condition: Array, body: Callable[[Any], Any], state: Any) -> Any:
        state = jax.tree.map(_laid_out, state)
        return lax.cond(condition, lambda: jax.tree.map(_laid_out, body(state)), lambda: state)

    def loop(self, steps: Any, body: Callable[[Array, Any], Any], state: Any) -> Any:
        def step(i: Array, state: Any) -> Any:
            if not (isinstance(steps, int) and steps <= 1):
                _inline(_mlir.forbid_unrolling, None)
            return jax.tree.map(_laid_out, body(i, state))

        # Left to themselves, both compilers unroll, and spend all registers on loading ahead.
        if isinstance(steps, int) and steps > 1:
            steps = _inline(_mlir.opaque, _kind(jnp.int32), jnp.int32(steps))
        return loop(steps, step, jax.tree.map(_laid_out, state))

    def load(self, access: Access, other: Any) -> Array:
        vector = _kind(access.buffer.dtype, access.count)
        return _on_memory(lambda lowered: _mlir.load(lowered, other), vector, access)

    def store(self, access: Access, vector: Array) -> None:
        _on_memory(_mlir.store, None, access, vector)

    def copy(self, source: Access, target: Access) -> None:
        self._has_copies = True
        _on_memory(_mlir.copy, None, source, target)

    def barrier(self) -> None:
        # Lowering comes after all tracing, so this also sees a copy further down a loop's body.
        _inline(lambda: _mlir.barrier(self._has_copies), None)

    def shuffle(self, value: Array, lane: Array) -> Array:
        def moved(numbers: Any, lane: Any) -> Any:
            return [_mlir.shuffle(number, lane) for number in numbers]

        return _inline(moved, _kind(value.dtype, len(value)), value, lane)

    def mma(self, total: Tile, a: Tile, b: Tile, tf32: bool) -> Tile:
        sums, size = [_kind(row.dtype, len(row)) for row in total], a[0].dtype.itemsize
        if size == 2 or (size == 4 and tf32):
            return _inline(_mlir.mma, sums, total, a, b)
        with_rows, with_columns = self.thread & WARP - 4, (self.thread & 3) * 8

        def add(part: Array, total: Tile) -> Tile:
            lanes = [with_rows + part, with_columns + part, with_columns + part + 4]
            return _inline(_mlir.exact_mma_part, sums, total, a, b, lanes)

        return self.loop(4, add, total)


def run(
    body: Callable[..., None],
    blocks: int,
    operands: Sequence[Array],
    results: Sequence[Any],
    shared: Sequence[ShapeDtypeStruct],
    name: str,
) -> list[Array]:
    """Launch `body(machine, block, storages, place in shared memory)`, with blocks on CUDA's x."""

    # Mosaic updates a result in place if it is passed as a reference, and makes the others.
    updated = [i for i, x in enumerate(results) if isinstance(x, Array)]
    made = [i for i in range(len(results)) if i not in updated]

    def in_order(items: Sequence[Any]) -> list[Any]:
        return [items[(updated + made).index(i)] for i in range(len(results))]

    def kernel(*refs: Any) -> None:
        storages = *refs[: len(operands)], *in_order(refs[len(operands) :])
        pl.run_scoped(
            lambda *scratch: body(_Mosaic(), lax.axis_index("blocks"), storages + scratch, ()),
            *(plgpu.SMEM((kind.size,), kind.dtype) for kind in shared),
        )

    # Inside `shard_map`, Pallas wants to be told that nothing varies.
    flat_type = functools.partial(ShapeDtypeStruct, manual_axis_type=jax.sharding.ManualAxisType())
    call = pl.kernel(
        kernel,
        out_type=[flat_type((results[i].size,), results[i].dtype) for i in made],
        mesh=plgpu.Mesh(grid=(blocks,), grid_names=("blocks",), kernel_name=name),
        name=name,
        compiler_params=plgpu.CompilerParams(
            lowering_semantics=plgpu.LoweringSemantics.Lane, unsafe_no_auto_barriers=True
        ),
    )
    refs = [jax.new_ref(results[i].ravel()) for i in updated]
    fresh = call(*(operand.ravel() for operand in operands), *refs)
    flat = in_order([*map(jax.ref.freeze, refs), *fresh])
    return [x.reshape(kind.shape) for x, kind in zip(flat, results, strict=True)]

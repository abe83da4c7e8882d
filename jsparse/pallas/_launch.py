"""Runs a kernel over a grid, once the launch is known to be within the GPU's limits."""

import dataclasses
import functools
import importlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jsparse._core import _compat
from jsparse._core.errors import UnsupportedError
from jsparse._core.loops import ceil_div
from jsparse._core.primitive import compile_eagerly
from jsparse._core.settings import standard_modes
from jsparse.kernels import grids
from jsparse.pallas import _plain
from jsparse.pallas._machine import Buffer, Machine, running_on

_ALIGNMENT = 1024  # Mosaic starts each buffer in shared memory at a multiple of this.


def shared_bytes(shared: Any) -> int:
    """The shared memory that a block needs for a pytree of buffers."""
    sizes = (math.prod(kind.shape) * kind.dtype.itemsize for kind in jax.tree.leaves(shared))
    return sum(ceil_div(size, _ALIGNMENT) * _ALIGNMENT for size in sizes)


def _unravelled(block: Array, grid: Sequence[int]) -> tuple[Array, ...]:
    index = []
    for size in reversed(grid[1:]):
        index.append(lax.rem(block, jnp.int32(size)))
        block = lax.div(block, jnp.int32(size))
    return (block, *reversed(index))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Launch:
    """All that is static about a launch. Its buffers are the operands, and then `updated` results.

    Each `vmap` adds a leading axis to the grid, to all results, and to some operands.
    """

    kernel: Callable[..., None]
    tree: Any
    operands: list[ShapeDtypeStruct]
    results: list[ShapeDtypeStruct]
    shared: list[ShapeDtypeStruct]
    updated: list[int]
    grid: tuple[int, ...]
    name: str
    interpret: bool
    batch: tuple[int, ...] = ()
    mapped: tuple[Sequence[bool], ...] = ()  # For each vmap, which operands it batches.

    def __post_init__(self) -> None:
        grids.require_at_most(math.prod(self.batch + self.grid), grids.MOST_ALONG_X, "blocks")
        for kind in (*self.operands, *self.results):
            for size in kind.shape:
                grids.require_at_most(size, 2**31 - 1, "numbers along an axis")
        most = grids.shared_memory_bytes()
        grids.require_at_most(shared_bytes(self.shared), most, "bytes of shared memory")
        if self.interpret:
            return
        _compat.mosaic_dialect()
        if (capability := grids.least_compute_capability()) < _compat.LEAST_MOSAIC_CAPABILITY:
            raise UnsupportedError(
                f"on jax {_compat.JAX_VERSION} it needs compute capability "
                f"{_compat.LEAST_MOSAIC_CAPABILITY}, and this GPU has {capability}"
            )

    def __repr__(self) -> str:
        return f"{self.name}{list(self.batch + self.grid)}"

    def _runner(self) -> Callable[..., list[Array]]:
        if self.interpret:
            return _plain.run
        mosaic = importlib.import_module("jsparse.pallas._mosaic")  # Only now, since it is slow.
        return functools.partial(mosaic.run, name=self.name)

    def run(self, *buffers: Array) -> list[Array]:
        operands, starts = buffers[: len(self.operands)], iter(buffers[len(self.operands) :])
        results = [
            next(starts) if i in self.updated else ShapeDtypeStruct(self.batch + r.shape, r.dtype)
            for i, r in enumerate(self.results)
        ]
        # Empty buffers are never touched, and Mosaic takes none.
        given = [[x for x in group if x.size] for group in (operands, results, self.shared)]
        if not (blocks := math.prod(self.batch + self.grid)) or not given[1]:
            return [x if isinstance(x, Array) else jnp.zeros_like(x) for x in results]
        made = iter(self._runner()(self._body, blocks, *given))
        return [next(made) if x.size else jnp.zeros_like(x) for x in results]

    def _body(self, machine: Machine, block: Array, storages: Any, in_shared: Any) -> None:
        index, depth, unused = (
            _unravelled(block, self.batch + self.grid),
            len(self.batch),
            iter(storages),
        )
        machine.block = index[depth:]

        def buffer(kind: ShapeDtypeStruct, role: Any, axes: Sequence[int]) -> Buffer:
            outer = in_shared if role == "shared" else tuple(index[axis] for axis in axes)
            storage, sizes = next(unused) if kind.size else None, [self.batch[a] for a in axes]
            return Buffer(kind.shape, kind.dtype, role, storage, tuple(sizes), outer)

        buffers = [
            buffer(kind, "operand", [axis for axis in range(depth) if self.mapped[axis][i]])
            for i, kind in enumerate(self.operands)
        ]
        buffers += [buffer(kind, "result", range(depth)) for kind in self.results]
        buffers += [buffer(kind, "shared", ()) for kind in self.shared]
        operands, results, shared = self.tree.unflatten(buffers)
        with running_on(machine):
            self.kernel(
                *operands, *(results if type(results) in (list, tuple) else [results]), *shared
            )


def _abstract_eval(*avals: Any, launch: _Launch) -> list[Any]:
    like = max(avals, key=lambda aval: len(_compat.varying_axes(aval)), default=None)
    types = [jax.core.ShapedArray(launch.batch + r.shape, r.dtype) for r in launch.results]
    return [_compat.aval_beside(like or t, t.shape, t.dtype) for t in types]


def _lower(context: Any, *buffers: Any, launch: _Launch) -> Any:
    with _compat.without_explicit_axes(), standard_modes(*context.avals_in, *launch.results):
        return _compat.local_lowering(launch.run, context)(*buffers)


def _batch(_: Any, buffers: Sequence[Array], axes: Sequence[Any], *, launch: _Launch) -> Any:
    sizes = [x.shape[axis] for x, axis in zip(buffers, axes, strict=True) if axis is not None]
    if not sizes:
        return _primitive.bind(*buffers, launch=launch), [None] * len(launch.results)

    def batch_first(i: int, x: Array, axis: int | None) -> Array:
        if axis is not None:
            return jnp.moveaxis(x, axis, 0)
        return x if i < len(launch.operands) else lax.broadcast(x, sizes[:1])

    mapped = ([axis is not None for axis in axes], *launch.mapped)
    launch = dataclasses.replace(launch, batch=(sizes[0], *launch.batch), mapped=mapped)
    results = _primitive.bind(*map(batch_first, itertools.count(), buffers, axes), launch=launch)
    return results, [0] * len(results)


_primitive = Primitive("jsparse_launch")
_primitive.multiple_results = True
_primitive.def_abstract_eval(_abstract_eval)
compile_eagerly(_primitive)
mlir.register_lowering(_primitive, _lower)
_compat.register_batching(_primitive, _batch)


def _kinds(what: str, tree: Any) -> list[ShapeDtypeStruct]:
    kinds = [ShapeDtypeStruct(x.shape, x.dtype) for x in jax.tree.leaves(tree)]
    for kind in kinds:
        if kind.dtype.itemsize == 1 or kind.dtype.kind == "c":
            raise UnsupportedError(
                f"its {what} must be real and of 2 bytes or more, not {kind.dtype}"
            )
        if not kind.shape:
            raise ValueError(f"launch: {what} must have an axis. Give a scalar the shape (1,).")
    return kinds


def launch(
    kernel: Callable[..., None],
    operands: Sequence[Any],
    results: Any,
    *,
    grid: int | Sequence[int],
    shared: Sequence[Any] = (),
    name: str = "kernel",
    interpret: bool | None = None,
) -> Any:
    """Run `kernel` in every thread of a grid of blocks, and return the results that it wrote.

    The kernel is called as `kernel(*operands, *results, *shared)`, with a `Buffer` in place of each
    array. It works under `jit` and `vmap`. A launch that the GPU cannot run raises
    `jsparse.tuning.UnsupportedError`, so that an op goes on to its next kernel.

    Args:
      operands: A list of arrays, or of pytrees of them, which the kernel may only read.
      results: A `jax.ShapeDtypeStruct` or a list of them, which the kernel may only write. Give an
        array instead, and the result keeps its values wherever the kernel writes nothing.
      grid: The number of blocks, or their number along each axis. A block has `THREADS` threads.
      shared: The shapes and dtypes of the shared memory that each block gets.
      name: The kernel's name in a profile.
      interpret: Whether to run the kernel as plain JAX. By default it does if there is no GPU.

    Example:
      >>> def take_rows(rows, x, out):
      ...     i = pallas.block()[0] * pallas.THREADS + pallas.thread()
      ...     pallas.store(out, (i, 0), pallas.load(x, (pallas.load(rows, i), 0), 2))
      >>> rows, x = jnp.int32([2, -1, 0]), jnp.float32([[1, 2], [3, 4], [5, 6]])
      >>> result = jax.ShapeDtypeStruct((3, 2), x.dtype)
      >>> pallas.launch(take_rows, [rows, x], result, grid=1).tolist()
      [[5.0, 6.0], [0.0, 0.0], [1.0, 2.0]]
    """
    if not isinstance(operands, Sequence) or not isinstance(shared, Sequence):
        raise TypeError("launch: operands and shared must be lists")
    arrays = jax.tree.map(jnp.asarray, tuple(operands))
    sizes = grid if isinstance(grid, Sequence) else (grid,)
    grid = tuple(int(size) if isinstance(size, np.integer) else size for size in sizes)
    if not grid or any(isinstance(size, int) and size < 0 for size in grid):
        raise ValueError(f"launch: grid must be one or more sizes, none negative, got {grid}")
    starts = {
        i: x for i, x in enumerate(jax.tree.leaves(results)) if type(x) is not ShapeDtypeStruct
    }
    static = _Launch(
        kernel,
        jax.tree.structure((arrays, results, tuple(shared))),
        operands=_kinds("operands", arrays),
        results=_kinds("results", results),
        shared=_kinds("shared memory", shared),
        updated=list(starts),
        grid=grid,
        name=name,
        interpret=jax.default_backend() != "gpu" if interpret is None else interpret,
    )
    buffers = *jax.tree.leaves(arrays), *map(jnp.asarray, starts.values())
    return jax.tree.unflatten(jax.tree.structure(results), _primitive.bind(*buffers, launch=static))

"""Runs a kernel over a grid, once the launch is known to be within the GPU's limits."""

import contextlib
import dataclasses
import functools
import importlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, mlir

from jsparse._core import _compat
from jsparse._core.errors import UnsupportedError
from jsparse._core.loops import ceil_div
from jsparse._core.primitive import compile_eagerly
from jsparse._core.settings import standard_modes
from jsparse.kernels import grids
from jsparse.pallas import _plain, _recording
from jsparse.pallas._machine import Buffer, Kernel, Machine, running_on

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


def _require_mosaic() -> None:
    _compat.mosaic_dialect()
    if (capability := grids.least_compute_capability()) < _compat.LEAST_MOSAIC_CAPABILITY:
        raise UnsupportedError(
            f"on jax {_compat.JAX_VERSION} it needs compute capability "
            f"{_compat.LEAST_MOSAIC_CAPABILITY}, and this GPU has {capability}"
        )


def _without_empty(run: Callable[..., list[Array]], blocks: int, *groups: Any) -> list[Array]:
    """`run` on the operands, results and shared memory. Empty buffers are never touched."""
    results, given = groups[1], [[x for x in group if x.size] for group in groups]
    if not blocks or not given[1]:
        return [x if isinstance(x, Array) else jnp.zeros_like(x) for x in results]
    made = iter(run(blocks, *given))
    return [next(made) if x.size else jnp.zeros_like(x) for x in results]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Launch:
    """All that is static about a launch. Its buffers are the operands, and then `updated` results.

    It holds the kernel's trace for each machine that it may run on, and not the kernel.
    Each `vmap` adds a leading axis to the grid, to all results, and to some operands.
    """

    operands: list[ShapeDtypeStruct]
    results: list[ShapeDtypeStruct]
    shared: list[ShapeDtypeStruct]
    updated: list[int]
    grid: tuple[int, ...]
    name: str
    plain: ClosedJaxpr | None = None  # The whole launch, unbatched.
    recording: ClosedJaxpr | None = None  # One thread's code, for Mosaic.
    batch: tuple[int, ...] = ()
    mapped: tuple[Sequence[bool], ...] = ()  # For each vmap, which operands it batches.

    def __post_init__(self) -> None:
        grids.require_at_most(math.prod(self.batch + self.grid), grids.MOST_ALONG_X, "blocks")
        for kind in (*self.operands, *self.results):
            for size in kind.shape:
                grids.require_at_most(size, 2**31 - 1, "numbers along an axis")
        most = grids.shared_memory_bytes()
        grids.require_at_most(shared_bytes(self.shared), most, "bytes of shared memory")

    def __repr__(self) -> str:
        return f"{self.name}{list(self.batch + self.grid)}"

    def traced(self, kernel: Kernel, interpret: bool | None) -> Self:
        def body(machine: Machine, block: Array, storages: Any, in_shared: Any) -> None:
            machine.block = _unravelled(block, self.grid)
            kernel(machine, self._buffers(storages, (), in_shared))

        def run(*buffers: Array) -> list[Array]:
            return self._run(functools.partial(_plain.run, body), buffers)

        traces: dict[str, Any] = {}
        with _own_modes(self), jax.disable_jit(False):
            if not interpret:
                buffers = self._buffers(itertools.count(), (), ())
                traces["recording"] = _recording.record(kernel, buffers, len(self.grid))
                _check_closure(traces["recording"])
            if interpret is not False:
                starts = (self.results[i] for i in self.updated)
                traces["plain"] = jax.make_jaxpr(run)(*self.operands, *starts)
                _check_closure(traces["plain"])
        return dataclasses.replace(self, **traces)

    def _buffers(self, storages: Any, outer: Sequence[Array], in_shared: Any) -> list[Buffer]:
        """`outer` is the block's place along the axes of `batch`."""
        unused, all_axes = iter(storages), range(len(self.batch))

        def buffer(kind: ShapeDtypeStruct, role: Any, axes: Sequence[int]) -> Buffer:
            index = in_shared if role == "shared" else tuple(outer[axis] for axis in axes)
            storage, sizes = next(unused) if kind.size else None, [self.batch[a] for a in axes]
            return Buffer(kind.shape, kind.dtype, role, storage, tuple(sizes), index)

        buffers = [
            buffer(kind, "operand", [axis for axis in all_axes if self.mapped[axis][i]])
            for i, kind in enumerate(self.operands)
        ]
        buffers += [buffer(kind, "result", all_axes) for kind in self.results]
        return buffers + [buffer(kind, "shared", ()) for kind in self.shared]

    def _run(self, run: Callable[..., list[Array]], buffers: Sequence[Array]) -> list[Array]:
        operands, starts = buffers[: len(self.operands)], iter(buffers[len(self.operands) :])
        results = [
            next(starts) if i in self.updated else ShapeDtypeStruct(self.batch + r.shape, r.dtype)
            for i, r in enumerate(self.results)
        ]
        blocks = math.prod(self.batch + self.grid)
        return _without_empty(run, blocks, operands, results, self.shared)

    def run_mosaic(self, *buffers: Array) -> list[Array]:
        def body(machine: Machine, block: Array, storages: Any, in_shared: Any) -> None:
            index, depth = _unravelled(block, self.batch + self.grid), len(self.batch)
            machine.block = index[depth:]
            buffers = self._buffers(storages, index[:depth], in_shared)
            _recording.replay(cast(ClosedJaxpr, self.recording), machine, buffers)

        _require_mosaic()
        mosaic = importlib.import_module("jsparse.pallas._mosaic")  # Only now, since it is slow.
        return self._run(functools.partial(mosaic.run, body, name=self.name), buffers)

    def run_plain(self, *buffers: Array, depth: int = 0) -> list[Array]:
        """The members of a batch take turns."""
        if depth == len(self.batch):
            return jaxpr_as_fun(self.plain)(*buffers)
        is_mapped = [*self.mapped[depth][: len(self.operands)], *[True] * len(self.updated)]

        def run_member(own: list[Any]) -> list[Array]:
            given = (shared if x is None else x for x, shared in zip(own, buffers, strict=True))
            return self.run_plain(*given, depth=depth + 1)

        mapped = [x if mapped else None for x, mapped in zip(buffers, is_mapped, strict=True)]
        return lax.map(run_member, mapped)


@contextlib.contextmanager
def _own_modes(launch: _Launch) -> Iterator[None]:
    with _compat.without_explicit_axes(), standard_modes(*launch.operands, *launch.results):
        yield


def _check_closure(trace: ClosedJaxpr) -> None:
    for value in trace.consts:
        if isinstance(value, jax.core.Tracer) or np.ndim(value):
            what = "a traced value" if isinstance(value, jax.core.Tracer) else "an array"
            raise TypeError(
                f"launch: the kernel closes over {what}, of dtype {value.dtype} and shape "
                f"{value.shape}. Pass it as an operand, and give a scalar the shape (1,)."
            )


def _abstract_eval(*avals: Any, launch: _Launch) -> list[Any]:
    like = max(avals, key=lambda aval: len(_compat.varying_axes(aval)), default=None)
    types = [jax.core.ShapedArray(launch.batch + r.shape, r.dtype) for r in launch.results]
    return [_compat.aval_beside(like or t, t.shape, t.dtype) for t in types]


def _lower(context: Any, *buffers: Any, launch: _Launch, is_cuda: bool = False) -> Any:
    is_plain = launch.recording is None or (launch.plain is not None and not is_cuda)
    run = launch.run_plain if is_plain else launch.run_mosaic
    with _own_modes(launch):
        return _compat.local_lowering(run, context)(*buffers)


def _refuse_derivative(*_: Any, launch: _Launch) -> Any:
    raise TypeError(
        f"launch: the kernel {launch.name!r} has no derivative. Wrap the launch in "
        "jax.custom_vjp, or give the kernel to an op with jsparse.tuning.register_kernel."
    )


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
mlir.register_lowering(_primitive, functools.partial(_lower, is_cuda=True), platform="cuda")
ad.primitive_jvps[_primitive] = _refuse_derivative
_compat.register_batching(_primitive, _batch)


def _kinds(what: str, tree: Any) -> list[ShapeDtypeStruct]:
    for x in jax.tree.leaves(tree):
        if not (hasattr(x, "shape") and hasattr(x, "dtype")):
            raise TypeError(
                f"launch: {what} must be given as jax.ShapeDtypeStruct or as arrays, got {tree!r}"
            )
    kinds = [ShapeDtypeStruct(x.shape, x.dtype) for x in jax.tree.leaves(tree)]
    for kind in kinds:
        if kind.dtype.itemsize == 1 or kind.dtype.kind == "c":
            raise UnsupportedError(
                f"its {what} must be real and of 2 bytes or more, not {kind.dtype}"
            )
        if not kind.shape:
            raise ValueError(f"launch: {what} must have an axis. Give a scalar the shape (1,).")
    return kinds


def _grid_of(grid: Any) -> tuple[int, ...]:
    """A symbolic size passes, and is refused as unsupported later."""
    sizes = grid if isinstance(grid, Sequence) else (grid,)
    if not all(isinstance(n, int | np.integer) or jax.export.is_symbolic_dim(n) for n in sizes):
        raise TypeError(f"launch: grid must be an int or a tuple of ints, got {grid!r}")
    sizes = tuple(int(size) if isinstance(size, np.integer) else size for size in sizes)
    if not sizes or any(isinstance(size, int) and size < 0 for size in sizes):
        raise ValueError(f"launch: grid must be one or more sizes, none negative, got {sizes}")
    return sizes


def _on_flat_buffers(kernel: Callable[..., Any], tree: Any) -> Kernel:
    def call(machine: Machine, buffers: Sequence[Buffer]) -> None:
        operands, results, shared = tree.unflatten(buffers)
        results = results if type(results) in (list, tuple) else [results]
        with running_on(machine):
            returned = kernel(*operands, *results, *shared)
        if jax.tree.leaves(returned):
            raise TypeError(
                "launch: the kernel returned a value. It must write its results with pallas.store."
            )

    return call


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
    array. It is traced during this call. A launch works under `jit` and `vmap`, and has no
    derivative. Outside `jit`, each launch compiles anew. One that the GPU cannot run raises
    `jsparse.tuning.UnsupportedError`, so that an op goes on to its next kernel.

    Args:
      operands: A list of arrays, or of pytrees of them, which the kernel may only read.
      results: A `jax.ShapeDtypeStruct` or a list of them, which the kernel may only write. Give an
        array instead, and the result keeps its values wherever the kernel writes nothing.
      grid: The number of blocks, or their number along each axis. A block has `THREADS` threads.
      shared: The shapes and dtypes of the shared memory that each block gets.
      name: The kernel's name in a profile.
      interpret: Whether to run the kernel as plain JAX. By default it does, except on CUDA.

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
    starts = {
        i: x for i, x in enumerate(jax.tree.leaves(results)) if type(x) is not ShapeDtypeStruct
    }
    static = _Launch(
        operands=_kinds("operands", arrays),
        results=_kinds("results", results),
        shared=_kinds("shared memory", shared),
        updated=list(starts),
        grid=_grid_of(grid),
        name=name,
    )
    interpret = None if interpret is None else bool(interpret)
    if interpret is False or (interpret is None and jax.default_backend() == "gpu"):
        _require_mosaic()  # Now, so that an op can go on to its next kernel.
    tree = jax.tree.structure((arrays, results, tuple(shared)))
    static = static.traced(_on_flat_buffers(kernel, tree), interpret)
    buffers = *jax.tree.leaves(arrays), *map(jnp.asarray, starts.values())
    return jax.tree.unflatten(jax.tree.structure(results), _primitive.bind(*buffers, launch=static))

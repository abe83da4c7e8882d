"""All that depends on the version of JAX, or on its internals."""

import contextlib
import dataclasses
import functools
import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax
from jax.extend import core
from jax.interpreters import batching, mlir

from jsparse._core.errors import UnsupportedError

JAX_VERSION = jax.__version__
# Before jax 0.11, every Mosaic kernel begins with an instruction that Ampere lacks.
LEAST_MOSAIC_CAPABILITY = 8.0 if jax.__version_info__ >= (0, 11) else 9.0
_NO_MESH = jax.sharding.AbstractMesh((), ())

# From jax 0.11, `inline=True` leaves a call in the jaxpr, behind which constants cannot be seen.
_WHILE_TRACING = jax.Inline.JAX_EARLY if hasattr(jax, "Inline") else True

# `jax.jit` for its caches and quick dispatch alone.
inlined_jit = functools.partial(jax.jit, inline=_WHILE_TRACING)


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """Step outside any `jit` or `shard_map` that is being traced."""
    with jax.core.eval_context(), jax.sharding.use_abstract_mesh(_NO_MESH):
        yield


def current_trace() -> Any:
    """A value that is equal within one traced function, and differs in the functions it calls."""
    return core.get_opaque_trace_state()


def varying_axes(buffer: Any) -> frozenset[Any]:
    """The axes of an enclosing `shard_map` over which a buffer, or its type, varies."""
    return (buffer if isinstance(buffer, jax.core.ShapedArray) else jax.typeof(buffer)).mat.varying


def also_varying(aval: Any, axes: frozenset[Any]) -> Any:
    """A type that varies over these axes of a `shard_map` too."""
    return aval.update(manual_axis_type=aval.mat.update(varying=aval.mat.varying | axes))


class Traced(NamedTuple):
    """`function(*constants, *arguments)` closes over nothing, and gives a flat list."""

    function: Callable[..., list[Any]]
    constants: list[Any]
    results: list[Any]  # Their types.
    tree: Any
    dependent: list[Any]  # The types of all that `vmap` over the arguments would batch.


def _dependent_types(jaxpr: Any, roots: Sequence[Any]) -> Iterator[Any]:
    dependent = set(roots)
    yield from (variable.aval for variable in roots)
    for equation in jaxpr.eqns:
        flags = [isinstance(atom, core.Var) and atom in dependent for atom in equation.invars]
        if not any(flags):
            continue
        if equation.primitive.name == "cond" and flags[0]:  # All its operands are then broadcast.
            flags = [True] * len(flags)
        for inner in core.jaxprs_in_params(equation.params):
            pairs = zip(reversed(inner.invars), reversed(flags), strict=False)
            yield from _dependent_types(inner, [variable for variable, flag in pairs if flag])
        dependent.update(equation.outvars)
        yield from (variable.aval for variable in equation.outvars)


def trace_open(function: Callable[..., Any], types: Sequence[Any]) -> Traced:
    """Unlike `jax.closure_convert`, this also takes out the integers that a function holds."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*types)
    jaxpr, count = closed.jaxpr, len(closed.consts)
    return Traced(
        lambda *given: jax.core.eval_jaxpr(jaxpr, given[:count], *given[count:]),
        list(closed.consts),
        list(closed.out_avals),
        jax.tree.structure(shapes),
        list(_dependent_types(jaxpr, jaxpr.invars)),
    )


def tangent_type(buffer: Any) -> Any:
    return jax.typeof(buffer).to_tangent_aval()


def register_batching(primitive: Any, rule: Callable[..., Any]) -> None:
    batching.fancy_primitive_batchers[primitive] = rule


def constants_in(item: Any) -> Iterator[Any]:
    """The values of all constants in a jaxpr, however deep, which its text leaves out."""
    yield from getattr(item, "consts", ())
    for equation in getattr(item, "eqns", ()):
        yield from (atom.val for atom in equation.invars if hasattr(atom, "val"))
        for parameter in jax.tree.leaves(equation.params):
            yield from constants_in(parameter)


def as_if_on(platform: str | None) -> Any:
    """A context in which a machine without a GPU lowers for "cuda" as for an H100."""
    if platform != "cuda" or jax.default_backend() == "gpu":
        return contextlib.nullcontext()
    device = jax.sharding.AbstractDevice(device_kind="NVIDIA H100", num_cores=None, platform="cuda")
    return jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=device))


def assumed_gpu() -> str:
    return getattr(jax.sharding.get_abstract_mesh().abstract_device, "device_kind", "cuda")


def aval_beside(aval: Any, shape: tuple[int, ...], dtype: Any, spec: Any = ()) -> Any:
    """The type of an array on the same mesh as `aval`, which varies over the same axes."""
    sharding = aval.sharding.update(spec=jax.sharding.PartitionSpec(*spec or [None] * len(shape)))
    return aval.update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)


def with_leading(aval: Any, other: Any, count: int) -> Any:
    """A type with the first `count` axes of another before its own, sharded as they are there."""
    spec = jax.sharding.PartitionSpec(*other.sharding.spec[:count], *aval.sharding.spec)
    return aval.update(
        shape=other.shape[:count] + aval.shape, sharding=other.sharding.update(spec=spec)
    )


def without_leading(aval: Any, count: int) -> Any:
    """The type of what is left of an array without its first `count` axes."""
    return aval_beside(aval, aval.shape[count:], aval.dtype, aval.sharding.spec[count:])


def without_explicit_axes() -> Any:
    """A context in which types hold no shardings, which kernels are not written to track."""
    mesh = jax.sharding.get_abstract_mesh()
    if not mesh.explicit_axes or mesh.manual_axes:
        return contextlib.nullcontext()
    return jax.sharding.use_abstract_mesh(
        jax.sharding.AbstractMesh((), (), abstract_device=mesh.abstract_device)
    )


def local_lowering(function: Callable[..., Sequence[Any]], context: Any) -> Callable[..., Any]:
    """The lowering of a function on one device's data, which need not track what varies."""
    local = [jax.core.ShapedArray(aval.shape, aval.dtype) for aval in context.avals_in]
    return functools.partial(mlir.lower_fun(function), context.replace(avals_in=local))


def is_export(context: Any) -> bool:
    """Whether a lowering is for `jax.export`."""
    return context.module_context.lowering_parameters.for_export


def _stand_in_mesh(count: int) -> Any:
    """A mesh on which any sharding over `count` devices can be written, if one is known."""
    sizes = jax.sharding.get_abstract_mesh().axis_sizes
    if math.prod(sizes) != count:
        prime = next(n for n in range(2, count + 1) if count % n == 0)
        sizes = (prime,) * round(math.log(count, prime))
    names = tuple(f"jsparse{axis}" for axis in range(len(sizes)))
    return jax.sharding.AbstractMesh(sizes, names) if math.prod(sizes) == count else None


def context_for_partitioning(context: Any) -> Any:
    """A lowering context in which `custom_partitioning` works, or None if there are no shards.

    JAX names the devices and the mesh only if it met its own primitive while tracing. Shards go by
    position, so any devices and any mesh of the right size will do.
    """
    module, axes = context.module_context, context.module_context.axis_context
    count = getattr(axes, "num_devices", 1)
    if not 1 < count <= jax.device_count() or is_export(context):
        return None
    if (mesh := _stand_in_mesh(count)) is None:
        return None
    devices = axes.device_assignment or tuple(jax.devices()[:count])
    axes = dataclasses.replace(axes, device_assignment=devices, abstract_mesh=mesh)
    return context.replace(module_context=module.replace(axis_context=axes))


@functools.cache
def _optional(name: str) -> ModuleType | ImportError:
    """Pallas is imported on first use, because that takes a while."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        return error


def triton_dialect() -> ModuleType:
    """It is deprecated from jax 0.11, and gone from 0.12.2."""
    if isinstance(module := _optional("jax.experimental.pallas.triton"), ImportError):
        raise UnsupportedError(f"jax {JAX_VERSION} has no Triton dialect in Pallas")
    return module


def mosaic_dialect() -> ModuleType:
    if isinstance(module := _optional("jax.experimental.pallas.mosaic_gpu"), ImportError):
        raise UnsupportedError(f"Mosaic GPU does not import: {module}")
    return module


def mosaic_reference_type(*, is_written: bool) -> Any:
    """From jax 0.12, `inline_mgpu` must be told that it does not write to an input."""
    kind = mosaic_dialect().RefType
    return kind(write=is_written) if hasattr(kind, "write") else kind()

"""Keeps sharded operands sharded. Left alone, XLA gathers all that goes into a custom kernel.

A call may be split along each axis of a `vmap`, and along the one axis that its primitive names.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import NamedSharding, PartitionSpec

from jsparse.primitives.call import Call

Labels = list[str | None]  # For each axis of a buffer, the name under which it may be split.
_OWN = "own"


@dataclasses.dataclass(frozen=True)
class Split:
    """The axis of some operands, and of every result, along which the work is independent.

    With no axis for the results, the parts are summed. An operand of size 1 there is shared.
    """

    operands: Mapping[str, int]
    results: int | None


def labels_of(
    split: Split | None,
    names: Sequence[str],
    call: Call,
    avals: Sequence[Any],
    result_ranks: Sequence[int],
) -> tuple[list[Labels], list[Labels]]:
    """Of the buffers, and of the results."""
    types, axes = (
        call.unbatched(avals)[1],
        [split and split.operands.get(names[i]) for i in call.owners()],
    )
    axes = [
        a if isinstance(a, int) and a < t.ndim and t.shape[a] != 1 else None
        for a, t in zip(axes, types, strict=True)
    ]

    def labelled(levels: Sequence[int], rank: int, own: Any) -> Labels:
        return [
            *(f"vmap{level}" for level in levels),
            *(_OWN if a == own else None for a in range(rank)),
        ]

    levels = range(len(call.mapped))
    inputs = [
        labelled([n for n in levels if call.mapped[n][i]], t.ndim, axes[i])
        for i, t in enumerate(types)
    ]
    own = split.results if split and any(axis is not None for axis in axes) else None
    return inputs, [labelled(levels, rank, own) for rank in result_ranks]


def mesh_axes(labels: Sequence[Labels], arrays: Sequence[Any]) -> dict[str | None, Any]:
    """For each label, the mesh axes over which the first array that has it is evenly sharded."""
    chosen: dict[str | None, Any] = {}
    for names, array in zip(labels, arrays, strict=True):
        for label, axes, size in zip(
            names, getattr(array.sharding, "spec", ()), array.shape, strict=False
        ):
            axes = (axes,) if isinstance(axes, str) else tuple(axes or ())
            is_free = label not in chosen and not any(
                set(axes) & set(used) for used in chosen.values()
            )
            if (
                label
                and axes
                and is_free
                and size % math.prod(array.sharding.mesh.shape[a] for a in axes) == 0
            ):
                chosen[label] = axes
    return chosen


def spec_for(labels: Labels, chosen: Mapping[str | None, Any]) -> PartitionSpec:
    return PartitionSpec(*map(chosen.get, labels))


def without_explicit_axes() -> Any:
    """A context in which types hold no shardings, which kernels are not written to track."""
    mesh = jax.sharding.get_abstract_mesh()
    if not mesh.explicit_axes or mesh.manual_axes:
        return contextlib.nullcontext()
    return jax.sharding.use_abstract_mesh(
        jax.sharding.AbstractMesh((), (), abstract_device=mesh.abstract_device)
    )


def _rule(inputs: list[Labels], outputs: list[Labels]) -> dict[str, Any]:
    whole: list[str] = []

    def text(labels: Labels) -> str:
        names = [label or f"whole{len(whole)}_{axis}" for axis, label in enumerate(labels)]
        whole.extend(name for name in names if name.startswith("whole"))
        return " ".join(names)

    rule = " -> ".join(", ".join(map(text, side)) for side in (inputs, outputs))
    summed = any(_OWN in labels for labels in inputs) and _OWN not in outputs[0]
    return {
        "sharding_rule": rule,
        "need_replication_factors": tuple(whole),
        "reduction_factors": (_OWN,) * summed,
    }


def _mesh_of(count: int) -> Any:
    """A mesh on which any sharding over `count` devices can be written, if one is known."""
    sizes = jax.sharding.get_abstract_mesh().axis_sizes
    if math.prod(sizes) != count:
        prime = next(n for n in range(2, count + 1) if count % n == 0)
        sizes = (prime,) * round(math.log(count, prime))
    names = tuple(f"jsparse{axis}" for axis in range(len(sizes)))
    return jax.sharding.AbstractMesh(sizes, names) if math.prod(sizes) == count else None


def partitioned(
    function: Callable[..., Any], context: Any, inputs: list[Labels], outputs: list[Labels]
) -> tuple[Any, Any]:
    """`function` and its lowering context, changed so that each device runs it on its own shard."""
    module, axes = context.module_context, context.module_context.axis_context
    count = getattr(axes, "num_devices", 1)
    if (
        not 1 < count <= jax.device_count()
        or module.lowering_parameters.for_export
        or not any(map(any, inputs))
    ):
        return function, context
    if (stand_in := _mesh_of(count)) is None:
        return function, context

    def partition(mesh: Any, operands: Any, _: Any) -> Any:
        chosen = mesh_axes(inputs, operands)

        def on_shard(*buffers: Any) -> Any:
            # This is traced while XLA compiles, where the caller's mesh is in force again.
            with without_explicit_axes():
                results = tuple(function(*buffers))
                is_partial = _OWN in chosen and _OWN not in outputs[0]
                return jax.lax.psum(results, chosen[_OWN]) if is_partial else results

        shardings = (
            tuple(NamedSharding(mesh, spec_for(x, chosen)) for x in side)
            for side in (outputs, inputs)
        )
        return mesh, on_shard, *shardings

    sharded = custom_partitioning(lambda *buffers: tuple(function(*buffers)))
    sharded.def_partition(partition, **_rule(inputs, outputs))
    # JAX names the devices and the mesh only if its own primitive was traced. Shards go by
    # position, so any will do.
    devices = axes.device_assignment or tuple(jax.devices()[:count])
    axes = dataclasses.replace(axes, device_assignment=devices, abstract_mesh=stand_in)
    return sharded, context.replace(module_context=module.replace(axis_context=axes))

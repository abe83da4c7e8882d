"""Keeps sharded operands sharded. Left alone, XLA gathers all that goes into a custom kernel.

A call may be split along each axis of a `vmap`, and along the one axis that its primitive names.
"""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import NamedSharding, PartitionSpec

from jsparse._core._compat import constants_in, without_explicit_axes
from jsparse._core.call import Call
from jsparse._core.settings import standard_modes
from jsparse._version import __version__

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
    types = call.unbatched(avals)[1]
    axes = [split and split.operands.get(names[i]) for i in call.owners()]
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
        spec = getattr(array.sharding, "spec", ())
        for label, axes, size in zip(names, spec, array.shape, strict=False):
            axes = (axes,) if isinstance(axes, str) else tuple(axes or ())
            is_taken = label in chosen or any(set(axes) & set(used) for used in chosen.values())
            parts = math.prod(array.sharding.mesh.shape[axis] for axis in axes)
            if label and axes and not is_taken and size % parts == 0:
                chosen[label] = axes
    return chosen


def spec_for(labels: Labels, chosen: Mapping[str | None, Any]) -> PartitionSpec:
    return PartitionSpec(*map(chosen.get, labels))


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


def partitioned(
    function: Callable[..., Any], settings: str, inputs: list[Labels], outputs: list[Labels]
) -> Callable[..., Any]:
    """`function`, changed so that each device runs it on its own shard."""
    if not any(map(any, inputs)):
        return function
    inputs = [*inputs, [None]]  # For the digest.

    def partition(mesh: Any, operands: Any, _: Any) -> Any:
        chosen = mesh_axes(inputs, operands)

        def on_shard(*buffers: Any) -> Any:
            # This is traced while XLA compiles, where the caller's mesh and modes are in force.
            with without_explicit_axes(), standard_modes(*buffers):
                results = tuple(function(*buffers[:-1]))
                is_partial = _OWN in chosen and _OWN not in outputs[0]
                return jax.lax.psum(results, chosen[_OWN]) if is_partial else results

        shardings = (
            tuple(NamedSharding(mesh, spec_for(x, chosen)) for x in side)
            for side in (outputs, inputs)
        )
        return mesh, on_shard, *shardings

    whole = jax.jit(function)  # It holds any constants, which custom_partitioning cannot take.
    sharded = custom_partitioning(lambda *buffers: tuple(whole(*buffers[:-1])))
    sharded.def_partition(partition, **_rule(inputs, outputs))

    # The program holds only the address of the kernel, which JAX can leave out of the persistent
    # cache's key. Without a digest, two kernels of the same shapes would then share one entry.
    def with_digest(*buffers: Any) -> Any:
        jaxpr = jax.make_jaxpr(whole)(*buffers)
        constants = (np.asarray(constant).tobytes() for constant in constants_in(jaxpr))
        digest = hashlib.sha256(f"{__version__} {settings} {jaxpr}".encode() + b"".join(constants))
        return sharded(*buffers, np.frombuffer(digest.digest(), np.int32))

    return with_digest

"""The primitive that moves coordinates into another shape."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jsparse._core.infer_meta import infer_meta, require
from jsparse._core.kernel_choice import Kernel
from jsparse._core.primitive import SparsePrimitive
from jsparse.primitives.indexing_masked import Coordinates
from jsparse.primitives.indexing_patterns import sort_coordinates_infer_meta


@infer_meta
def reshape_coordinates_infer_meta(
    op: str, coordinates: Any, *, extents: Any, new_extents: Any
) -> Any:
    sort_coordinates_infer_meta(op, coordinates, extents=extents)
    for old, _ in _matching_axes(extents, new_extents):
        size = math.prod(extents[axis] for axis in old)
        require(
            size < 2**64,
            op,
            f"{extents} to {new_extents} regroups {size} positions; the limit is 2**64",
        )
    return (coordinates[0],) * len(new_extents)


def _matching_axes(old: tuple[int, ...], new: tuple[int, ...]) -> list[tuple[range, range]]:
    """Cuts two shapes into the shortest runs of axes that span equally many positions."""
    runs, i, j = [], 0, 0
    while (i < len(old) or j < len(new)) and 0 not in old + new:
        first_old, first_new = i, j
        i, j = min(i + 1, len(old)), min(j + 1, len(new))
        while (spans := math.prod(old[:i]) - math.prod(new[:j])) != 0:
            i, j = (i + 1, j) if spans < 0 else (i, j + 1)
        runs.append((range(first_old, i), range(first_new, j)))
    return runs


def _reshape_coordinates(
    coordinates: Coordinates, *, extents: Any, new_extents: Any
) -> Coordinates:
    out = [jnp.zeros_like(coordinates[0])] * len(new_extents)
    # Positions may need 64 bits, which XLA has whether or not the user has enabled them in JAX.
    with jax.enable_x64(True):
        for old, new in _matching_axes(extents, new_extents):
            word = np.uint32 if math.prod(extents[axis] for axis in old) < 2**32 else np.uint64
            position = jnp.zeros(coordinates[0].shape, word)
            for axis in old:
                position = position * word(extents[axis]) + coordinates[axis].astype(word)
            for axis in reversed(new):
                position, rest = jnp.divmod(position, word(new_extents[axis]))
                out[axis] = rest.astype(jnp.int32)
    return tuple(out)


reshape_coordinates = SparsePrimitive("reshape_coordinates", [Kernel.xla(_reshape_coordinates)])

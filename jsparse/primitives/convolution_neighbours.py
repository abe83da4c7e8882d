"""Primitives that build neighbour tables, and the operand that holds one."""

import dataclasses
import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core._compat import inlined_jit
from jsparse._core.infer_meta import infer_meta, int32s, require, require_rank, require_status
from jsparse._core.kernel_choice import Kernel
from jsparse._core.primitive import SparsePrimitive
from jsparse.kernels.cpu import convolution as native
from jsparse.kernels.window import Window
from jsparse.primitives.indexing_masked import Coordinates, add_at, gather_or_zero
from jsparse.primitives.indexing_patterns import sort_coordinates_infer_meta, within

Schedule = tuple[Array, Array]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Taps:
    """`sources[k, o]` is the input entry under tap `k` of output entry `o`, or -1.

    `targets[k, i]` is the output entry that reads input entry `i` through tap `k`. It is None for
    a centred window on one pattern, where it would be `sources` with the taps reversed.
    """

    sources: Array
    targets: Array | None
    status: Array | None  # Only its error is read.
    cached_schedule: Schedule | None = None
    cached_reverse_schedule: Schedule | None = None

    @property
    def n_inputs(self) -> int:
        return (self.sources if self.targets is None else self.targets).shape[1]

    def reversed(self, weight: Array) -> tuple["Taps", Array]:
        """The taps from outputs to inputs, and `weight` in their order."""
        if self.targets is None:
            return self, weight[::-1]
        schedules = self.cached_reverse_schedule, self.cached_schedule
        return Taps(self.targets, self.sources, self.status, *schedules), weight

    def schedule(self) -> Schedule:
        """The outputs in the order of their sets of live taps, and the set at each place.

        A set is a word, in which tap `k` sets bit `k % 32`.
        """
        return self.cached_schedule or schedule_of(self.sources, n_inputs=self.n_inputs)


@functools.partial(inlined_jit, static_argnames="n_inputs")
def schedule_of(sources: Array, *, n_inputs: int) -> Schedule:
    n_taps, n_outputs = sources.shape
    is_live = within((lax.optimization_barrier(sources),), (n_inputs,))
    bits = jnp.int32(1) << jnp.arange(n_taps, dtype=jnp.int32)[:, None] % 32
    masks = lax.reduce(jnp.where(is_live, bits, 0), np.int32(0), lax.bitwise_or, (0,))
    masks, order = lax.sort_key_val(masks, jnp.arange(n_outputs, dtype=jnp.int32))
    return order, masks


def require_taps(op: str, taps: Any) -> None:
    require_status(op, taps.status)
    require_rank(op, "the table", taps.sources, 2)


@infer_meta
def find_neighbours_infer_meta(
    op: str, sites: Any, queries: Any, *, extents: Any, query_extents: Any, window: Window
) -> Any:
    sort_coordinates_infer_meta(op, sites, extents=extents)
    sort_coordinates_infer_meta(op, queries, extents=query_extents)
    cells = math.prod(window.padded(extents, query_extents))
    require(cells < 2**62, op, f"the padded grid has {cells} cells, but the limit is 2**62")
    return int32s(window.taps, *queries[0].shape)


@infer_meta
def reverse_neighbours_infer_meta(op: str, sources: Any, *, size: int) -> Any:
    require_rank(op, "sources", sources, 2)
    return int32s(sources.shape[0], size)


def _find_neighbours(
    sites: Coordinates, queries: Coordinates, *, extents: Any, query_extents: Any, window: Window
) -> Array:
    if sites[0].size == 0 or queries[0].size == 0:
        return jnp.full((window.taps, *queries[0].shape), -1, jnp.int32)
    grid = window.padded(extents, query_extents)
    steps = np.array([math.prod(grid[axis + 1 :]) for axis in range(len(grid))], np.int64)
    offsets = np.array(list(itertools.product(*map(range, window.size)))) * window.dilation @ steps

    def keys_of(coordinates: Coordinates, scales: Any) -> Array:
        return sum(
            axis.astype(jnp.int64) * scale for axis, scale in zip(coordinates, scales, strict=True)
        )  # type: ignore[return-value]

    # Keys need 64 bits, which XLA has whether or not the user has enabled them in JAX.
    with jax.enable_x64(True):
        sites, queries = lax.optimization_barrier((sites, queries))
        keys = keys_of(sites, steps) + np.array(window.before) @ steps
        keys = jnp.where(within(sites, extents), keys, np.int64(2**63 - 1))
        corners, is_query = keys_of(queries, steps * window.stride), within(queries, query_extents)

        def search(offset: Array) -> Array:
            wanted = corners + offset
            entry = jnp.searchsorted(keys, wanted).astype(jnp.int32)
            found = is_query & (entry < keys.shape[0]) & (gather_or_zero(keys, entry) == wanted)
            return jnp.where(found, entry, -1)

        return lax.map(search, jnp.asarray(offsets), batch_size=min(window.taps, 27))


def _reverse_neighbours(sources: Array, *, size: int) -> Array:
    numbers = jnp.arange(1, sources.shape[1] + 1, dtype=jnp.int32)
    return jax.vmap(lambda row: add_at(jnp.full(size, -1, jnp.int32), row, numbers))(sources)


find_neighbours = SparsePrimitive(
    "find_neighbours", [Kernel.xla(_find_neighbours), Kernel.native(native.find_neighbours)]
)
reverse_neighbours = SparsePrimitive(
    "reverse_neighbours",
    [Kernel.xla(_reverse_neighbours), Kernel.native(native.reverse_neighbours)],
)

"""The primitive that finds the output sites of a convolution or pooling."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jsparse._core.infer_meta import infer_meta, int32s
from jsparse._core.kernel_choice import Kernel
from jsparse._core.primitive import SparsePrimitive
from jsparse.kernels.cpu import convolution as native
from jsparse.kernels.window import Window
from jsparse.primitives import indexing_patterns
from jsparse.primitives.indexing_masked import Coordinates


@infer_meta
def reach_sites_infer_meta(op: str, sites: Any, *, extents: Any, size: int, **_: Any) -> Any:
    indexing_patterns.sort_coordinates_infer_meta(op, sites, extents=extents)
    return int32s(), (int32s(size),) * len(sites)


def _runs_of_taps(size: int, stride: int, dilation: int) -> tuple[int, int]:
    """The number and length of the runs of taps, of each of which one at most is on the stride."""
    period = min(stride // math.gcd(stride, dilation), size)
    return -(-size // period), period


def most_reached(window: Window) -> int:
    """How many outputs one site can reach."""
    return math.prod(_runs_of_taps(*axis[:3])[0] for axis in window.axes())


def _outputs_reached(position: Array, out_extent: int, axis: tuple[int, int, int, int]) -> Array:
    """A row of outputs, or of -1, for each run of taps."""
    size, stride, dilation, before = axis
    runs, period = _runs_of_taps(size, stride, dilation)
    tap = jnp.arange(runs * period, dtype=jnp.int32).reshape(runs, period, 1)
    out, rest = jnp.divmod(position + before - tap * dilation, stride)
    return jnp.where((tap < size) & (rest == 0) & (out < out_extent), out, -1).max(1)


def _by_sorting(
    sites: Coordinates, *, extents: Any, out_extents: Any, window: Window, size: int
) -> tuple[Array, Coordinates]:
    batch = jnp.where(indexing_patterns.within(sites, extents), sites[0], -1)
    positions = zip((batch, *sites[1:]), out_extents, window.axes(), strict=True)
    reached = [_outputs_reached(*along) for along in positions]
    shape = (*(rows.shape[0] for rows in reached), batch.shape[0])
    candidates = tuple(
        jnp.broadcast_to(
            jnp.expand_dims(rows, [a for a in range(len(extents)) if a != axis]), shape
        ).ravel()
        for axis, rows in enumerate(reached)
    )
    _, count, found = indexing_patterns.merge_duplicates(candidates, extents=out_extents)
    return count, tuple(
        jnp.pad(axis, (0, size), constant_values=extent)[:size]
        for axis, extent in zip(found, out_extents, strict=True)
    )


def _by_merging(sites: Coordinates, **grids: Any) -> tuple[Array, Coordinates]:
    sizes = zip(grids["extents"], grids["out_extents"], strict=True)
    fits_a_word = sum((max(*pair, 1) - 1).bit_length() for pair in sizes) < 64
    return (native.reach_sites if fits_a_word else _by_sorting)(sites, **grids)


reach_sites = SparsePrimitive("reach_sites", [Kernel.xla(_by_sorting), Kernel.native(_by_merging)])

"""Primitives that move values to and from dense arrays, and that make coordinates."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core.infer_meta import (
    infer_meta,
    int32s,
    require,
    require_entries,
    require_indices,
    require_rank,
    require_status,
)
from jsparse._core.kernel_choice import Kernel
from jsparse._core.limits import MAX_INDEX
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.status import filler, mask_padding
from jsparse.kernels.cpu import gather_scatter as native
from jsparse.kernels.cpu.calls import status_or_valid
from jsparse.primitives.indexing_masked import Coordinates, gather_or_zero

Terms = tuple[Array, ...]  # Their sum is the number, so that float64 can pass without x64.


@infer_meta
def to_dense_infer_meta(
    op: str, status: Any, coordinates: Any, x: Any, *, extents: Any
) -> ShapeDtypeStruct:
    require_status(op, status)
    require_indices(op, "coordinates", *coordinates)
    require_entries(op, "x", x, coordinates[0].shape[0])
    require(len(extents) == len(coordinates), op, f"{len(coordinates)} axes cannot fill {extents}")
    return ShapeDtypeStruct(extents + x.shape[1:], x.dtype)


@infer_meta
def mask_as_infer_meta(op: str, status: Any, coordinates: Any, x: Any) -> ShapeDtypeStruct:
    require_status(op, status)
    require_indices(op, "coordinates", *coordinates)
    rank = len(coordinates)
    require(x.ndim >= rank, op, f"x must have at least {rank} axes, got shape {x.shape}")
    return ShapeDtypeStruct(coordinates[0].shape + x.shape[rank:], x.dtype)


def _to_dense(status: Array | None, coordinates: Coordinates, x: Array, *, extents: Any) -> Array:
    dense = jnp.full(extents + x.shape[1:], filler(status, x.dtype))
    if 0 in extents:
        return dense
    return dense.at[coordinates].set(
        mask_padding(status, x), mode="drop", wrap_negative_indices=False
    )


def _to_dense_native(
    status: Array | None, coordinates: Coordinates, x: Array, *, extents: Any
) -> Array:
    """Writes each position once. On huge pages that is several times quicker than XLA's fill."""
    if not 0 < math.prod(extents) <= MAX_INDEX:
        return _to_dense(status, coordinates, x, extents=extents)
    entries = jnp.arange(1, len(x) + 1, dtype=jnp.int32)
    source = _to_dense(status, coordinates, entries, extents=extents).ravel() - 1
    return native.take_if_valid(status_or_valid(status), source, x).reshape(extents + x.shape[1:])


def _has_wide_blocks(status: Any, coordinates: Any, x: Any) -> bool:
    is_known = all(isinstance(size, int) for size in x.shape)
    return is_known and x.dtype in (jnp.float32, jnp.float64) and math.prod(x.shape[1:]) >= 16


def _sample(status: Array | None, coordinates: Coordinates, x: Array) -> Array:
    return mask_padding(status, gather_or_zero(x, *coordinates))


@infer_meta
def voxel_cells_infer_meta(op: str, points: Any, size: Any, origin: Any, count: Any) -> Any:
    require_rank(op, "points", points[0], 2)
    require_rank(op, "count", count, 0)
    return int32s(*points[0].shape)


def _voxel_cells(points: Terms, size: Terms, origin: Terms, count: Array) -> Array:
    """With no terms for `origin`, cells count from the lowest of the first `count` points."""
    # The arithmetic is that of known points, to the last bit. In float32, or with the reciprocal
    # that XLA puts for a divisor that it can see, a point beside a face would change sides.
    with jax.enable_x64(True):
        zeros, numbers = jnp.zeros(points[0].shape, jnp.float64), (points, size, origin)
        wide, side, corner = (sum((t.astype(jnp.float64) for t in x), zeros) for x in numbers)
        cells = jnp.floor((wide - corner) / lax.optimization_barrier(side))
        if not origin:
            real = jnp.arange(len(wide))[:, None] < count
            cells -= jnp.min(cells, 0, initial=jnp.inf, where=real)
        return jnp.where((cells >= 0) & (cells < 2.0**31), cells, -1).astype(jnp.int32)


@infer_meta
def uniform_indices_infer_meta(op: str, words: Any, *, extents: Any) -> Any:
    require_rank(op, "words", words, 3)
    fits = words.shape[:2] == (2, len(extents))
    require(fits, op, f"words must be two for each axis of {extents}, got shape {words.shape}")
    return (int32s(words.shape[2]),) * len(extents)


def _uniform_indices(words: Array, *, extents: Any) -> Coordinates:
    # `jax.random.randint` reduces 32 bits, which makes some of 10**9 rows a quarter more likely.
    with jax.enable_x64(True):
        high, low = words.astype(jnp.uint64)
        pairs = zip(high << 32 | low, extents, strict=True)
        return tuple((bits % extent).astype(jnp.int32) for bits, extent in pairs)


uniform_indices = SparsePrimitive("uniform_indices", [Kernel.xla(_uniform_indices)])
voxel_cells = SparsePrimitive("voxel_cells", [Kernel.xla(_voxel_cells)])
to_dense = SparsePrimitive(
    "to_dense", [Kernel.xla(_to_dense), Kernel.native(_to_dense_native, suits=_has_wide_blocks)]
)
mask_as = SparsePrimitive("mask_as", [Kernel.xla(_sample)])

"""Primitives that gather and scatter values between patterns.

Their index operand is `Slots`, or a bare index.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core.infer_meta import infer_meta, require, require_entries, require_indices
from jsparse._core.kernel_choice import Configs, Kernel
from jsparse._core.long_sums import long_accumulator
from jsparse._core.primitive import SparsePrimitive
from jsparse.kernels.cpu import gather_scatter as native
from jsparse.kernels.cpu.run_sums import run_sums
from jsparse.kernels.mosaic import defaults
from jsparse.kernels.mosaic import matmul as mosaic
from jsparse.kernels.mosaic.configs import MosaicConfig
from jsparse.kernels.mosaic.row_reduction import SortedRows
from jsparse.primitives.indexing_masked import add_at, gather_or_zero
from jsparse.primitives.indexing_slots import Slots


@infer_meta
def gather_infer_meta(op: str, source: Any, x: Any) -> ShapeDtypeStruct:
    source = Slots.of(source).index
    require_indices(op, "source", source)
    require(x.ndim > 0, op, "x must have an axis of entries, got a scalar")
    return ShapeDtypeStruct(source.shape + x.shape[1:], x.dtype)


@infer_meta
def scatter_add_infer_meta(op: str, target: Any, x: Any, *, size: int) -> ShapeDtypeStruct:
    target = Slots.of(target).index
    require_indices(op, "target", target)
    require_entries(op, "x", x, target.shape[0])
    return ShapeDtypeStruct((size, *x.shape[1:]), x.dtype)


def _gather_xla(source: Slots | Array, x: Array) -> Array:
    return gather_or_zero(x, Slots.of(source).index)


def _gather_native(source: Slots | Array, x: Array) -> Array:
    return native.take(Slots.of(source).index, x)


def _scatter_add_xla(target: Slots | Array, x: Array, *, size: int) -> Array:
    slots = Slots.of(target)
    terms = 1 if slots.arrangement == "distinct" else x.shape[0]
    with jax.enable_x64(True):
        zeros = jnp.zeros((size, *x.shape[1:]), long_accumulator(x.dtype, terms))
        return add_at(zeros, slots.index, x).astype(x.dtype)


def _scatter_add_native(target: Slots | Array, x: Array, *, size: int) -> Array:
    slots = Slots.of(target)
    if x.ndim == 1 and slots.cached_segments is not None:
        offsets, _, order = slots.cached_segments
        return run_sums(offsets, x, order)
    return native.scatter_add(slots.index, x, size=size)


def _as_matrix(x: Array) -> Array:
    return x.reshape(len(x), math.prod(x.shape[1:]))


def _gather_mosaic(source: Slots | Array, x: Array, **how: Any) -> Array:
    index = Slots.of(source).index
    return mosaic.gather(index, _as_matrix(x), **how).reshape(index.shape + x.shape[1:])


def _scatter_add_mosaic(target: Slots | Array, x: Array, *, size: int, **how: Any) -> Array:
    if x.dtype.kind == "c":
        sums = _scatter_add_mosaic(target, jnp.stack([x.real, x.imag], -1), size=size, **how)
        return lax.complex(sums[..., 0], sums[..., 1])
    offsets, row_of, order = Slots.of(target).segments(size)
    sums = mosaic.row_sums(
        SortedRows(offsets, row_of, None), mosaic.Factors(_as_matrix(x), order), **how
    )
    return sums.reshape(size, *x.shape[1:])


def _has_known_shape(x: Any) -> bool:
    return all(isinstance(size, int) for size in x.shape)


def _has_wide_rows(source: Any, x: Any) -> bool:
    """Narrow rows are better left to XLA, which fuses their gather with the ops around it."""
    is_known = _has_known_shape(x) and _has_known_shape(Slots.of(source).index)
    is_real = jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize > 1
    return is_known and is_real and math.prod(x.shape[1:]) * x.dtype.itemsize >= 64


def _depends_on_order(target: Any, x: Any) -> bool:
    """Otherwise XLA's atomic additions are repeatable too, and they need no sort."""
    is_rounded = jnp.issubdtype(x.dtype, jnp.inexact) and x.dtype.itemsize > 1
    return is_rounded and _has_known_shape(x) and Slots.of(target).arrangement != "distinct"


# Triton has neither, so their Mosaic kernels are optional: a card may be too old for that dialect.
gather = SparsePrimitive(
    "gather",
    [
        Kernel.xla(_gather_xla),
        Kernel.native(_gather_native),
        Kernel.mosaic(
            _gather_mosaic,
            Configs(MosaicConfig, lambda source, x: defaults.FOR_GATHER),
            suits=_has_wide_rows,
            is_optional=True,
        ),
    ],
)
scatter_add = SparsePrimitive(
    "scatter_add",
    [
        Kernel.xla(_scatter_add_xla),
        Kernel.native(_scatter_add_native),
        Kernel.mosaic(
            _scatter_add_mosaic,
            Configs(MosaicConfig, lambda target, x, *, size: defaults.for_sums(x)),
            suits=_depends_on_order,
            is_optional=True,
        ),
    ],
)
# A primitive, since `checkify` would take a bare scatter's slots of -1 for a fault.
add_indices_at = SparsePrimitive(
    "add_indices_at",
    [Kernel.xla(lambda target, x, *, size: add_at(jnp.zeros(size, x.dtype), target, x))],
)

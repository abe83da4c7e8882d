"""Primitives that combine entries: sums, and softmax over rows."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator
from jsparse._core.infer_meta import infer_meta, require, require_indices, require_same_dtype
from jsparse._core.kernel_choice import Configs, Kernel
from jsparse._core.long_sums import sum_axes
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.status import filler, mask_padding
from jsparse.kernels.cpu import softmax as native
from jsparse.kernels.cpu.configs import NativeRowsConfig
from jsparse.kernels.mosaic import defaults
from jsparse.kernels.mosaic import softmax as mosaic
from jsparse.kernels.mosaic.configs import MosaicConfig
from jsparse.kernels.mosaic.row_reduction import SortedRows
from jsparse.kernels.triton import softmax as pallas
from jsparse.primitives import indexing, indexing_patterns
from jsparse.primitives.elementwise import unary_infer_meta
from jsparse.primitives.elementwise_padding import mask_quickly
from jsparse.primitives.indexing_masked import gather_or_zero
from jsparse.primitives.indexing_slots import Slots


@infer_meta
def sum_infer_meta(op: str, status: Any, x: Any, *, axes: tuple[int, ...]) -> ShapeDtypeStruct:
    """The summed axes stay, with size 1."""
    shape = unary_infer_meta(op, status, x).shape
    require(all(0 <= axis < x.ndim for axis in axes), op, f"values {shape} lack the axes {axes}")
    return ShapeDtypeStruct([1 if axis in axes else n for axis, n in enumerate(shape)], x.dtype)


@infer_meta
def softmax_infer_meta(
    op: str, status: Any, offsets: Any, x: Any, *others: Any
) -> ShapeDtypeStruct:
    require_indices(op, "offsets", offsets)
    require(offsets.shape[0] > 0, op, "offsets must hold at least a leading 0")
    if not jnp.issubdtype(x.dtype, jnp.floating):
        raise TypeError(f"{op}: x must be real, got {x.dtype}")
    for other in others:
        require_same_dtype(op, y=x, g=other)
        require(other.shape == x.shape, op, f"y has shape {x.shape}, but g {other.shape}")
    return unary_infer_meta(op, status, x)


def _sum(status: Array | None, x: Array, *, axes: tuple[int, ...]) -> Array:
    total = sum_axes(mask_quickly(status, x), axes, x.dtype)
    return total + filler(status, x.dtype)  # An invalid array may have no entry to carry its NaN.


def row_totals(offsets: Array, x: Array) -> Array:
    """For each entry, the sum over its row."""
    rows = Slots.of_rows(offsets, indexing_patterns.entry_rows(offsets, capacity=x.shape[0]))
    return indexing.gather(rows, indexing.scatter_add(rows, x, size=offsets.shape[0] - 1))


def _softmax_xla(status: Array | None, offsets: Array, x: Array) -> Array:
    wide = x.astype(accumulator(x.dtype))
    rows = indexing_patterns.entry_rows(offsets, capacity=x.shape[0])
    lowest = jnp.full((offsets.shape[0], *x.shape[1:]), jnp.finfo(wide.dtype).min, wide.dtype)
    weights = jnp.exp(wide - gather_or_zero(lowest.at[rows].max(wide), rows))
    totals = row_totals(offsets, weights)  # 0 for a row of nothing but -inf.
    return mask_padding(status, (weights / jnp.where(totals == 0, 1, totals)).astype(x.dtype))


def _softmax_grad_xla(status: Array | None, offsets: Array, y: Array, g: Array) -> Array:
    wide_y, wide_g = (operand.astype(accumulator(y.dtype)) for operand in (y, g))
    gradient = wide_y * (wide_g - row_totals(offsets, wide_y * wide_g))
    return mask_padding(status, gradient.astype(y.dtype))


def _on_columns(
    kernel: Callable[..., Array], status: Any, offsets: Array, *values: Array, **how: Any
) -> Array:
    """Run a kernel that takes values as a matrix, with a column for each dense position."""
    shape = values[0].shape
    columns = [x.reshape(shape[0], math.prod(shape[1:])) for x in values]
    return kernel(status, offsets, *columns, **how).reshape(shape)


def _masked(kernel: Callable[..., Array]) -> Callable[..., Array]:
    return lambda status, *operands, **how: mask_padding(status, kernel(*operands, **how))


def _sorted_rows(status: Array | None, offsets: Array, x: Array) -> SortedRows:
    return SortedRows(offsets, indexing_patterns.entry_rows(offsets, capacity=len(x)), status)


def _softmax_mosaic(status: Array | None, offsets: Array, x: Array, **how: Any) -> Array:
    rows = _sorted_rows(status, offsets, x)
    peak, total = (gather_or_zero(s, rows.row_of) for s in mosaic.peaks_and_totals(rows, x, **how))
    weights = jnp.exp(x.astype(peak.dtype) - peak) / jnp.where(total == 0, 1, total)
    return mask_padding(status, weights.astype(x.dtype))


def _softmax_grad_mosaic(
    status: Array | None, offsets: Array, y: Array, g: Array, **how: Any
) -> Array:
    rows = _sorted_rows(status, offsets, y)
    dots = gather_or_zero(mosaic.row_dots(rows, y, g, **how), rows.row_of)
    gradient = y.astype(dots.dtype) * (g.astype(dots.dtype) - dots)
    return mask_padding(status, gradient.astype(y.dtype))


def _pallas_config(status: Any, offsets: Any, x: Any, *_: Any) -> pallas.SoftmaxConfig:
    return pallas.SoftmaxConfig.default(offsets.shape[0] - 1, x.shape[0], math.prod(x.shape[1:]))


def _over_rows(name: str, xla: Any, on_cpu: Any, triton: Any, in_mosaic: Any) -> SparsePrimitive:
    gpu_configs = Configs(pallas.SoftmaxConfig, _pallas_config)
    kernels = [
        Kernel.xla(xla),
        Kernel.native(functools.partial(_on_columns, on_cpu), Configs(NativeRowsConfig)),
        Kernel.pallas(functools.partial(_on_columns, _masked(triton)), gpu_configs),
        Kernel.mosaic(
            functools.partial(_on_columns, in_mosaic),
            Configs(MosaicConfig, lambda status, offsets, x, *_: defaults.for_softmax(x)),
        ),
    ]
    return SparsePrimitive(name, kernels)


sum = SparsePrimitive("sum", [Kernel.xla(_sum)])
softmax = _over_rows("softmax", _softmax_xla, native.softmax, pallas.softmax, _softmax_mosaic)
softmax_grad = _over_rows(
    "softmax_grad",
    _softmax_grad_xla,
    native.softmax_grad,
    pallas.softmax_grad,
    _softmax_grad_mosaic,
)

"""Primitives that combine entries: sums, and softmax over rows."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse.kernels import accumulator
from jsparse.kernels.cpu import softmax as native
from jsparse.kernels.cpu.configs import NativeRowsConfig
from jsparse.kernels.gpu import softmax as pallas
from jsparse.primitives import index, moves
from jsparse.primitives.base import SparsePrimitive, infer_meta
from jsparse.primitives.checks import require, require_indices, require_same_dtype
from jsparse.primitives.elementwise import like_values
from jsparse.primitives.padding import filler, seal
from jsparse.primitives.registry import Tunable
from jsparse.primitives.sums import sum_axes


@infer_meta
def summed_values(op: str, tally: Any, x: Any, *, axes: tuple[int, ...]) -> ShapeDtypeStruct:
    """The summed axes stay, with size 1."""
    shape = like_values(op, tally, x).shape
    require(all(0 <= axis < x.ndim for axis in axes), op, f"values {shape} lack the axes {axes}")
    return ShapeDtypeStruct([1 if axis in axes else n for axis, n in enumerate(shape)], x.dtype)


@infer_meta
def row_values(op: str, tally: Any, offsets: Any, x: Any, *others: Any) -> ShapeDtypeStruct:
    require_indices(op, "offsets", offsets)
    require(offsets.shape[0] > 0, op, "offsets must hold at least a leading 0")
    if not jnp.issubdtype(x.dtype, jnp.floating):
        raise TypeError(f"{op}: x must be real, got {x.dtype}")
    for other in others:
        require_same_dtype(op, y=x, g=other)
        require(other.shape == x.shape, op, f"y has shape {x.shape}, but g {other.shape}")
    return like_values(op, tally, x)


def _sum(tally: Array | None, x: Array, *, axes: tuple[int, ...]) -> Array:
    total = sum_axes(seal(tally, x), axes, x.dtype)
    return total + filler(tally, x.dtype)  # A marked array may have no entry to carry its NaN.


def row_totals(offsets: Array, x: Array) -> Array:
    """For each entry, the sum over its row."""
    rows = index.entry_rows(offsets, capacity=x.shape[0])
    return moves.take(rows, moves.scatter_add(rows, x, size=offsets.shape[0] - 1))


def _softmax_xla(tally: Array | None, offsets: Array, x: Array) -> Array:
    wide, rows = x.astype(accumulator(x.dtype)), index.entry_rows(offsets, capacity=x.shape[0])
    lowest = jnp.full((offsets.shape[0], *x.shape[1:]), jnp.finfo(wide.dtype).min, wide.dtype)
    weights = jnp.exp(wide - moves.gather(lowest.at[rows].max(wide), rows))
    totals = row_totals(offsets, weights)  # 0 for a row of nothing but -inf.
    return seal(tally, (weights / jnp.where(totals == 0, 1, totals)).astype(x.dtype))


def _softmax_grad_xla(tally: Array | None, offsets: Array, y: Array, g: Array) -> Array:
    wide_y, wide_g = (operand.astype(accumulator(y.dtype)) for operand in (y, g))
    return seal(tally, (wide_y * (wide_g - row_totals(offsets, wide_y * wide_g))).astype(y.dtype))


def _on_columns(
    kernel: Callable[..., Array], tally: Any, offsets: Array, *values: Array, **how: Any
) -> Array:
    """Run a kernel that takes values as a matrix, with a column for each dense position."""
    shape = values[0].shape
    columns = [x.reshape(shape[0], math.prod(shape[1:])) for x in values]
    return kernel(tally, offsets, *columns, **how).reshape(shape)


def _sealed(kernel: Callable[..., Array]) -> Callable[..., Array]:
    return lambda tally, *operands, **how: seal(tally, kernel(*operands, **how))


def _pallas_config(tally: Any, offsets: Any, x: Any, *_: Any) -> pallas.SoftmaxConfig:
    return pallas.SoftmaxConfig.default(offsets.shape[0] - 1, x.shape[0], math.prod(x.shape[1:]))


def _over_rows(name: str, xla: Any, on_cpu: Any, on_gpu: Any) -> SparsePrimitive:
    return SparsePrimitive(
        name,
        xla,
        native=Tunable(functools.partial(_on_columns, on_cpu), NativeRowsConfig),
        pallas=Tunable(
            functools.partial(_on_columns, _sealed(on_gpu)), pallas.SoftmaxConfig, _pallas_config
        ),
    )


sum = SparsePrimitive("sum", _sum)
softmax = _over_rows("softmax", _softmax_xla, native.softmax, pallas.softmax)
softmax_grad = _over_rows(
    "softmax_grad", _softmax_grad_xla, native.softmax_grad, pallas.softmax_grad
)

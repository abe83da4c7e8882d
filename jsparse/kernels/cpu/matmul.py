"""Bindings of the products of compressed rows with dense matrices.

Where `status` holds an error, the whole result is NaN.
"""

from typing import Any

from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse.kernels.cpu.calls import call, status_or_valid
from jsparse.kernels.cpu.configs import NativeProductConfig


def _arguments(
    operands: list[Array], status: Array | None, shape: tuple[int, ...], config: NativeProductConfig
) -> tuple[Any, Any, Any]:
    require_real_float(dtype := operands[-1].dtype)
    attributes = config.grain, config.prefetch, config.columns
    return (
        [*operands, status_or_valid(status)],
        [ShapeDtypeStruct(shape, accumulator(dtype))],
        attributes,
    )


def spmm(
    offsets: Array,
    cols: Array,
    status: Array | None,
    values: Array,
    dense: Array,
    config: NativeProductConfig,
) -> Array:
    operands = [offsets, cols, values.astype(accumulator(values.dtype)), dense]
    arguments = _arguments(operands, status, (offsets.shape[0] - 1, *dense.shape[1:]), config)
    return call("spmm", *arguments)[0].astype(dense.dtype)


def spmm_transposed(
    offsets: Array,
    cols: Array,
    status: Array | None,
    values: Array,
    dense: Array,
    n_cols: int,
    config: NativeProductConfig,
) -> Array:
    operands = [offsets, cols, values.astype(accumulator(values.dtype)), dense]
    arguments = _arguments(operands, status, (n_cols, *dense.shape[1:]), config)
    return call("spmm_transposed", *arguments)[0].astype(dense.dtype)


def sddmm(
    offsets: Array,
    cols: Array,
    status: Array | None,
    left: Array,
    right: Array,
    config: NativeProductConfig,
) -> Array:
    arguments = _arguments([offsets, cols, left, right], status, cols.shape, config)
    return call("sddmm", *arguments)[0].astype(left.dtype)


def head_sums(
    offsets: Array,
    cols: Array,
    status: Array | None,
    weights: Array,
    dense: Array,
    order: Array | None = None,
) -> Array:
    """SpMM for each head, of `(entries, heads)` and `(columns, heads, width)`.

    With an `order`, entry `k` has the weights `weights[order[k]]`.
    """
    result = ShapeDtypeStruct((offsets.shape[0] - 1, *dense.shape[1:]), dense.dtype)
    operands = [offsets, cols, weights, dense, *([] if order is None else [order])]
    return call("head_sums", [*operands, status_or_valid(status)], [result])[0]


def head_dots(
    offsets: Array, cols: Array, status: Array | None, left: Array, right: Array
) -> Array:
    """SDDMM for each head."""
    result = ShapeDtypeStruct((cols.shape[0], left.shape[1]), left.dtype)
    return call("head_dots", [offsets, cols, left, right, status_or_valid(status)], [result])[0]

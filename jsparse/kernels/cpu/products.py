"""Bindings of the products of compressed rows with dense matrices.

Where `tally` carries a mark, the whole result is NaN.
"""

from jax import Array, ShapeDtypeStruct

from jsparse.kernels import accumulator, require_real_float
from jsparse.kernels.cpu.calls import call, tally_or_unmarked
from jsparse.kernels.cpu.configs import NativeProductConfig


def _multiply(
    kernel: str,
    operands: list[Array],
    tally: Array | None,
    shape: tuple[int, ...],
    config: NativeProductConfig,
) -> Array:
    dtype = operands[-1].dtype
    require_real_float(dtype)
    result = ShapeDtypeStruct(shape, accumulator(dtype))
    attributes = config.grain, config.prefetch, config.columns
    (out,) = call(kernel, [*operands, tally_or_unmarked(tally)], [result], attributes)
    return out.astype(dtype)


def spmm(
    offsets: Array,
    cols: Array,
    tally: Array | None,
    values: Array,
    dense: Array,
    config: NativeProductConfig,
) -> Array:
    operands = [offsets, cols, values.astype(accumulator(values.dtype)), dense]
    return _multiply("spmm", operands, tally, (offsets.shape[0] - 1, dense.shape[1]), config)


def spmm_transposed(
    offsets: Array,
    cols: Array,
    tally: Array | None,
    values: Array,
    dense: Array,
    n_cols: int,
    config: NativeProductConfig,
) -> Array:
    operands = [offsets, cols, values.astype(accumulator(values.dtype)), dense]
    return _multiply("spmm_transposed", operands, tally, (n_cols, dense.shape[1]), config)


def sddmm(
    offsets: Array,
    cols: Array,
    tally: Array | None,
    left: Array,
    right: Array,
    config: NativeProductConfig,
) -> Array:
    return _multiply("sddmm", [offsets, cols, left, right], tally, cols.shape, config)


def head_sums(
    offsets: Array, cols: Array, tally: Array | None, weights: Array, dense: Array
) -> Array:
    """SpMM for each head, of `(entries, heads)` and `(columns, heads, width)`."""
    result = ShapeDtypeStruct((offsets.shape[0] - 1, *dense.shape[1:]), dense.dtype)
    return call("head_sums", [offsets, cols, weights, dense, tally_or_unmarked(tally)], [result])[0]


def head_dots(offsets: Array, cols: Array, tally: Array | None, left: Array, right: Array) -> Array:
    """SDDMM for each head."""
    result = ShapeDtypeStruct((cols.shape[0], left.shape[1]), left.dtype)
    return call("head_dots", [offsets, cols, left, right, tally_or_unmarked(tally)], [result])[0]

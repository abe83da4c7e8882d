"""Bindings of the kernels that move values between patterns."""

from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse.kernels.cpu.calls import call, status_or_valid


def take(source: Array, x: Array) -> Array:
    return call("take", [source, x], [ShapeDtypeStruct(source.shape + x.shape[1:], x.dtype)])[0]


def take_if_valid(status: Array, source: Array, x: Array) -> Array:
    """`take` for float32 and float64, which gives NaN if the status holds an error."""
    result = ShapeDtypeStruct(source.shape + x.shape[1:], x.dtype)
    return call("take_if_valid", [source, x, status], [result])[0]


def edge_scores(
    status: Array | None, rows: Array, cols: Array, row_terms: Array, col_terms: Array
) -> Array:
    """`row_terms[rows] + col_terms[cols]` in float32 or float64, with zeros for padding."""
    result = ShapeDtypeStruct(rows.shape + row_terms.shape[1:], row_terms.dtype)
    operands = [rows, cols, row_terms, col_terms, status_or_valid(status)]
    return call("edge_scores", operands, [result])[0]


def scatter_add(target: Array, x: Array, *, size: int) -> Array:
    require_real_float(x.dtype)
    result = ShapeDtypeStruct((size, *x.shape[1:]), accumulator(x.dtype))
    return call("scatter_add", [target, x.astype(result.dtype)], [result])[0].astype(x.dtype)


def add_at_slots(
    status: Array | None,
    x_slots: Array,
    x: Array,
    y_slots: Array,
    y: Array,
    *,
    size: int,
    subtract: bool,
) -> Array:
    require_real_float(x.dtype)
    result = ShapeDtypeStruct((size, *x.shape[1:]), accumulator(x.dtype))
    operands = [x_slots, x.astype(result.dtype), y_slots, y.astype(result.dtype)]
    (out,) = call("add_at_slots", [*operands, status_or_valid(status)], [result], [subtract])
    return out.astype(x.dtype)

"""Bindings of sparse @ sparse. `buffers` holds offsets and columns of x, of y, and of x @ y."""

from collections.abc import Sequence

from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.infer_meta import int32s
from jsparse.kernels.cpu.calls import call, status_or_valid


def product_offsets(buffers: list[Array], n_cols: int) -> Array:
    return call("product_offsets", buffers, [int32s(*buffers[0].shape)], [n_cols])[0]


def product_columns(buffers: list[Array], n_cols: int, offsets: Array, capacity: int) -> Array:
    return call("product_columns", [*buffers, offsets], [int32s(capacity)], [n_cols])[0]


def sparse_product(
    buffers: list[Array], n_cols: int, status: Array | None, values: Sequence[Array], solve_for: int
) -> Array:
    dtype = values[0].dtype
    require_real_float(dtype)
    result = ShapeDtypeStruct(buffers[2 * solve_for + 1].shape, accumulator(dtype))
    operands = [*buffers, *(x.astype(result.dtype) for x in values), status_or_valid(status)]
    return call("sparse_product", operands, [result], [n_cols, solve_for])[0].astype(dtype)

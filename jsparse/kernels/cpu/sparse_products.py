"""Bindings of sparse @ sparse. `buffers` holds offsets and columns of x, of y, and of x @ y."""

from collections.abc import Sequence

from jax import Array, ShapeDtypeStruct

from jsparse.kernels import accumulator, require_real_float
from jsparse.kernels.cpu.calls import call, int32s, tally_or_unmarked


def product_offsets(buffers: list[Array], n_cols: int) -> Array:
    return call("product_offsets", buffers, [int32s(*buffers[0].shape)], [n_cols])[0]


def product_columns(buffers: list[Array], n_cols: int, offsets: Array, capacity: int) -> Array:
    return call("product_columns", [*buffers, offsets], [int32s(capacity)], [n_cols])[0]


def sparse_product(
    buffers: list[Array], n_cols: int, tally: Array | None, values: Sequence[Array], solve_for: int
) -> Array:
    dtype = values[0].dtype
    require_real_float(dtype)
    result = ShapeDtypeStruct(buffers[2 * solve_for + 1].shape, accumulator(dtype))
    operands = [*buffers, *(x.astype(result.dtype) for x in values), tally_or_unmarked(tally)]
    return call("sparse_product", operands, [result], [n_cols, solve_for])[0].astype(dtype)

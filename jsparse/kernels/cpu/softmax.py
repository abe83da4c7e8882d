"""Bindings of softmax over compressed rows. Each column of the values is a softmax of its own."""

from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse.kernels.cpu.calls import call, status_or_valid
from jsparse.kernels.cpu.configs import NativeRowsConfig


def _over_rows(
    kernel: str, status: Array | None, offsets: Array, *values: Array, config: NativeRowsConfig
) -> Array:
    dtype = values[0].dtype
    require_real_float(dtype)
    result = ShapeDtypeStruct(values[0].shape, accumulator(dtype))
    operands = [offsets, *(x.astype(result.dtype) for x in values), status_or_valid(status)]
    return call(kernel, operands, [result], [config.entries])[0].astype(dtype)


def softmax(status: Array | None, offsets: Array, x: Array, config: NativeRowsConfig) -> Array:
    return _over_rows("softmax", status, offsets, x, config=config)


def softmax_grad(
    status: Array | None, offsets: Array, y: Array, g: Array, config: NativeRowsConfig
) -> Array:
    return _over_rows("softmax_grad", status, offsets, y, g, config=config)

"""Bindings of softmax over compressed rows. Each column of the values is a softmax of its own."""

from jax import Array, ShapeDtypeStruct

from jsparse.kernels import accumulator, require_real_float
from jsparse.kernels.cpu.calls import call, tally_or_unmarked
from jsparse.kernels.cpu.configs import NativeRowsConfig


def _over_rows(
    kernel: str, tally: Array | None, offsets: Array, *values: Array, config: NativeRowsConfig
) -> Array:
    dtype = values[0].dtype
    require_real_float(dtype)
    result = ShapeDtypeStruct(values[0].shape, accumulator(dtype))
    operands = [offsets, *(x.astype(result.dtype) for x in values), tally_or_unmarked(tally)]
    return call(kernel, operands, [result], [config.entries])[0].astype(dtype)


def softmax(tally: Array | None, offsets: Array, x: Array, config: NativeRowsConfig) -> Array:
    return _over_rows("softmax", tally, offsets, x, config=config)


def softmax_grad(
    tally: Array | None, offsets: Array, y: Array, g: Array, config: NativeRowsConfig
) -> Array:
    return _over_rows("softmax_grad", tally, offsets, y, g, config=config)

"""The binding of the kernel that sums each run of a vector."""

from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse.kernels.cpu.calls import call


def run_sums(offsets: Array, x: Array, order: Array | None = None) -> Array:
    """The runs are of `x[order]`, if an order is given."""
    require_real_float(x.dtype)
    result = ShapeDtypeStruct((offsets.shape[0] - 1,), accumulator(x.dtype))
    operands = [offsets, x.astype(result.dtype), *([] if order is None else [order])]
    return call("run_sums", operands, [result])[0].astype(x.dtype)

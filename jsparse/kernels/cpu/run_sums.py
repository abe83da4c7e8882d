"""The binding of the kernel that sums each run of a vector."""

from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse.kernels.cpu.calls import call


def run_sums(offsets: Array, x: Array) -> Array:
    require_real_float(x.dtype)
    result = ShapeDtypeStruct((offsets.shape[0] - 1,), accumulator(x.dtype))
    return call("run_sums", [offsets, x.astype(result.dtype)], [result])[0].astype(x.dtype)

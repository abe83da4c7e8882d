"""Bindings of depthwise convolution. Half precision is widened on the way in."""

from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse.kernels.cpu.calls import call, status_or_valid


def _run(
    kernel: str, sources: Array, status: Array | None, x: Array, other: Array, *shape: int
) -> Array:
    require_real_float(x.dtype)
    wide = accumulator(x.dtype)
    operands = [sources, x.astype(wide), other.astype(wide), status_or_valid(status)]
    return call(kernel, operands, [ShapeDtypeStruct(shape, wide)])[0].astype(x.dtype)


def convolve_channels(sources: Array, status: Array | None, x: Array, weight: Array) -> Array:
    """The sum over the taps `k` of `x[sources[k]] * weight[k, 0]`."""
    return _run("convolve_channels", sources, status, x, weight, sources.shape[1], x.shape[1])


def correlate_channels(sources: Array, status: Array | None, x: Array, g: Array) -> Array:
    """For each tap `k`, the sum over rows of `x[sources[k]] * g`, in the shape of a weight."""
    return _run("correlate_channels", sources, status, x, g, sources.shape[0], 1, x.shape[1])

"""Bindings of the neighbour search and of convolution. Half precision is widened on the way in."""

from collections.abc import Sequence

from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.infer_meta import int32s
from jsparse.kernels.cpu import depthwise
from jsparse.kernels.cpu.calls import call, status_or_valid
from jsparse.kernels.cpu.configs import NativeConvConfig
from jsparse.kernels.window import Window


def find_neighbours(
    sites: Sequence[Array],
    queries: Sequence[Array],
    *,
    extents: tuple[int, ...],
    query_extents: tuple[int, ...],
    window: Window,
) -> Array:
    per_axis = zip(
        extents, query_extents, window.padded(extents, query_extents), window.axes(), strict=True
    )
    attributes = [number for *sizes, axis in per_axis for number in (*sizes, *axis)]
    result = int32s(window.taps, *queries[0].shape)
    return call("find_neighbours", [*sites, *queries], [result], attributes)[0]


def reach_sites(
    sites: Sequence[Array],
    *,
    extents: tuple[int, ...],
    out_extents: tuple[int, ...],
    window: Window,
    size: int,
) -> tuple[Array, tuple[Array, ...]]:
    per_axis = zip(extents, out_extents, window.axes(), strict=True)
    attributes = [number for *sizes, axis in per_axis for number in (*sizes, *axis)]
    count, *found = call("reach_sites", sites, [int32s(), *[int32s(size)] * len(sites)], attributes)
    return count, tuple(found)


def reverse_neighbours(sources: Array, *, size: int) -> Array:
    return call("reverse_neighbours", [sources], [int32s(sources.shape[0], size)])[0]


def _run(
    kernel: str,
    sources: Array,
    status: Array | None,
    operands: Sequence[Array],
    shape: tuple[int, ...],
    groups: int,
    config: NativeConvConfig,
) -> Array:
    dtype = operands[0].dtype
    require_real_float(dtype)
    result = ShapeDtypeStruct(shape, accumulator(dtype))
    wide = [operand.astype(result.dtype) for operand in operands]
    buffers = [sources, *wide, status_or_valid(status)]
    return call(kernel, buffers, [result], [groups, config.rows])[0].astype(dtype)


def convolve(
    sources: Array,
    status: Array | None,
    x: Array,
    weight: Array,
    groups: int,
    config: NativeConvConfig,
) -> Array:
    if 1 < groups == x.shape[1] == weight.shape[2]:
        return depthwise.convolve_channels(sources, status, x, weight)
    shape = sources.shape[1], weight.shape[2]
    return _run("convolve", sources, status, (x, weight), shape, groups, config)


def correlate(
    sources: Array, status: Array | None, x: Array, g: Array, groups: int, config: NativeConvConfig
) -> Array:
    if 1 < groups == x.shape[1] == g.shape[1]:
        return depthwise.correlate_channels(sources, status, x, g)
    shape = sources.shape[0], x.shape[1] // groups, g.shape[1]
    return _run("correlate", sources, status, (x, g), shape, groups, config)

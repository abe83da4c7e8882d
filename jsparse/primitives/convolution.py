"""Primitives for convolution through a neighbour table.

Values are `(entries, channels)`, and a weight is `(taps, channels in / groups, channels out)`.
The XLA lowerings take one tap at a time.
"""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.errors import UnsupportedError
from jsparse._core.infer_meta import (
    infer_meta,
    require,
    require_entries,
    require_rank,
    require_same_dtype,
)
from jsparse._core.kernel_choice import Configs, Kernel
from jsparse._core.long_sums import sum_over_taps
from jsparse._core.loops import RUN, ceil_div, is_long
from jsparse._core.platforms import by_platform, scan_taps
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.settings import current_settings
from jsparse._core.status import filler
from jsparse.kernels.cpu import convolution as native
from jsparse.kernels.cpu.configs import NativeConvConfig
from jsparse.kernels.mosaic import convolution as mosaic
from jsparse.kernels.mosaic import depthwise
from jsparse.kernels.mosaic.configs import MosaicConvConfig
from jsparse.kernels.triton import convolution as pallas
from jsparse.primitives.convolution_neighbours import Taps, require_taps
from jsparse.primitives.indexing_masked import gather_or_zero


def _require_input(op: str, taps: Any, x: Any) -> None:
    require_taps(op, taps)
    require_rank(op, "x", x, 2)
    require_entries(op, "x", x, taps.n_inputs)


@infer_meta
def conv_infer_meta(op: str, taps: Any, x: Any, weight: Any, *, groups: int) -> ShapeDtypeStruct:
    _require_input(op, taps, x)
    require_rank(op, "weight", weight, 3)
    require_same_dtype(op, x=x, weight=weight)
    (n_taps, n_outputs), (_, group_width, n_out) = taps.sources.shape, weight.shape
    fits = weight.shape[0] == n_taps and group_width * groups == x.shape[1] and n_out % groups == 0
    require(
        fits,
        op,
        f"weight {weight.shape} does not fit {n_taps} taps, x {x.shape} and {groups} groups",
    )
    return ShapeDtypeStruct((n_outputs, n_out), x.dtype)


@infer_meta
def conv_weight_grad_infer_meta(
    op: str, taps: Any, x: Any, g: Any, *, groups: int
) -> ShapeDtypeStruct:
    _require_input(op, taps, x)
    require_entries(op, "g", g, taps.sources.shape[1])
    require_same_dtype(op, x=x, g=g)
    return ShapeDtypeStruct((taps.sources.shape[0], x.shape[1] // groups, g.shape[1]), x.dtype)


def _grouped(matrix: Array, groups: int) -> Array:
    return matrix.reshape(matrix.shape[0], groups, matrix.shape[1] // groups)


def _contract(subscripts: str, a: Array, b: Array) -> Array:
    dtype = accumulator(a.dtype)
    product = functools.partial(jnp.einsum, subscripts, a.astype(dtype), b.astype(dtype))
    on_gpu = "default" if current_settings().allows_tf32 else "highest"
    out = by_platform(lambda precision: product(precision=precision), "highest", on_gpu)
    return lax.collapse(out, 1)


def _convolve_xla(taps: Taps, x: Array, weight: Array, *, groups: int) -> Array:
    def of_tap(tap: Any) -> Array:
        sources, matrix = tap
        terms = _contract(
            "ngi,igo->ngo", _grouped(gather_or_zero(x, sources), groups), _grouped(matrix, groups)
        )
        return jnp.where(sources[:, None] >= 0, terms, 0)

    shape = taps.sources.shape[1], weight.shape[2]
    start = jnp.full(shape, filler(taps.status, accumulator(x.dtype)))
    return sum_over_taps(of_tap, start, (taps.sources, weight), x.dtype)


def _correlate_xla(taps: Taps, x: Array, g: Array, *, groups: int) -> Array:
    # A matrix product may add all its terms in sequence, so each takes only a run of rows.
    run = RUN if is_long(g.shape[0], x.dtype) else max(g.shape[0], 1)
    runs = ceil_div(g.shape[0], run)
    padding = (0, runs * run - g.shape[0])
    sources = jnp.pad(taps.sources, ((0, 0), padding), constant_values=-1)
    g = jnp.pad(g, (padding, (0, 0)))

    def of_tap(sources: Array) -> Array:
        live = jnp.where(sources[:, None] >= 0, g, 0)
        a, b = (_grouped(m, groups) for m in (gather_or_zero(x, sources), live))
        a, b = (m.reshape(runs, run, *m.shape[1:]) for m in (a, b))
        return _contract("rngi,rngo->rigo", a, b).sum(0).reshape(a.shape[-1], g.shape[1])

    _, out = scan_taps(lambda _, sources: (None, of_tap(sources)), None, sources)
    return out.astype(x.dtype) + filler(taps.status, x.dtype)


def _convolve_native(taps: Taps, x: Array, weight: Array, **how: Any) -> Array:
    return native.convolve(taps.sources, taps.status, x, weight, **how)


def _correlate_native(taps: Taps, x: Array, g: Array, **how: Any) -> Array:
    return native.correlate(taps.sources, taps.status, x, g, **how)


def _convolve_pallas(taps: Taps, x: Array, weight: Array, **how: Any) -> Array:
    order, start = taps.schedule()[0], filler(taps.status, x.dtype)
    return pallas.convolve(taps.sources, order, x, weight, start, **how)


def _correlate_pallas(taps: Taps, x: Array, g: Array, **how: Any) -> Array:
    out = pallas.correlate(taps.sources, taps.schedule()[0], x, g, **how)
    return out + filler(taps.status, x.dtype)


def _pallas_config(taps: Taps, x: Any, other: Any, *, groups: int) -> pallas.ConvConfig:
    return pallas.ConvConfig.default(x.shape[1], other.shape[-1], groups)


def _in_mosaic(
    dense: Any,
    depthwise: Any,
    taps: Taps,
    x: Array,
    other: Array,
    *,
    groups: int,
    config: Any,
    interpret: bool,
) -> Array:
    require_real_float(x.dtype)
    if 1 < groups == x.shape[1] == other.shape[-1]:
        return depthwise(taps.sources, taps.status, x, other, interpret=interpret)
    if x.dtype == jnp.float64 and not interpret:
        raise UnsupportedError("it has no float64 matrix product")
    table = mosaic.Table(taps.sources, *taps.schedule(), taps.status)
    tf32 = current_settings().allows_tf32 and not interpret
    return dense(table, x, other, groups=groups, tf32=tf32, config=config, interpret=interpret)


def _mosaic_config(default: Any, taps: Taps, x: Any, other: Any, *, groups: int) -> Any:
    channels = (n // groups if isinstance(n, int) else 64 for n in (x.shape[1], other.shape[-1]))
    return default(taps.sources.shape[0], *channels, x.dtype, current_settings().allows_tf32)


def _through_taps(
    name: str, xla: Any, on_cpu: Any, triton: Any, in_mosaic: Any, default: Any
) -> SparsePrimitive:
    kernels = [
        Kernel.xla(xla),
        Kernel.native(on_cpu, Configs(NativeConvConfig)),
        Kernel.pallas(triton, Configs(pallas.ConvConfig, _pallas_config)),
        Kernel.mosaic(
            functools.partial(_in_mosaic, *in_mosaic),
            Configs(MosaicConvConfig, functools.partial(_mosaic_config, default)),
        ),
    ]
    return SparsePrimitive(name, kernels)


conv = _through_taps(
    "conv",
    _convolve_xla,
    _convolve_native,
    _convolve_pallas,
    (mosaic.convolve, depthwise.convolve),
    mosaic.forward_config,
)
conv_weight_grad = _through_taps(
    "conv_weight_grad",
    _correlate_xla,
    _correlate_native,
    _correlate_pallas,
    (mosaic.correlate, depthwise.correlate),
    mosaic.gradient_config,
)

"""Primitives for products of compressed rows and dense matrices."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core import native_library
from jsparse._core.dtypes import accumulator
from jsparse._core.infer_meta import (
    infer_meta,
    require,
    require_entries,
    require_rank,
    require_same_dtype,
)
from jsparse._core.kernel_choice import Configs, Kernel
from jsparse._core.long_sums import long_accumulator, sum_rows
from jsparse._core.loops import is_long
from jsparse._core.platforms import by_platform
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.sharding import Split
from jsparse._core.status import filler, mask_padding
from jsparse.kernels.cpu import matmul as native
from jsparse.kernels.cpu import schedules
from jsparse.kernels.cpu.configs import NativeProductConfig
from jsparse.kernels.mosaic import defaults
from jsparse.kernels.mosaic import matmul as mosaic
from jsparse.kernels.mosaic.configs import MosaicConfig
from jsparse.kernels.triton import sddmm as pallas_sddmm
from jsparse.kernels.triton import spmm as pallas_spmm
from jsparse.kernels.triton.sddmm import SddmmConfig
from jsparse.kernels.triton.spmm import SpmmConfig
from jsparse.primitives import indexing
from jsparse.primitives import matmul_lanes as lanes
from jsparse.primitives.indexing_masked import add_at, gather_or_zero
from jsparse.primitives.indexing_rows import Rows, require_rows
from jsparse.primitives.indexing_slots import Slots

# The XLA lowerings gather this many numbers at a time, in place of entries x width. A CPU's chunk
# stays in its caches, and a GPU's is large enough to hide the cost of a launch.
_CHUNK_NUMBERS, _GPU_CHUNK_NUMBERS = 1 << 20, 1 << 26
# Up to this width, summing in float64 costs less than finding the long sums.
_NARROW = 4


@infer_meta
def matmul_infer_meta(op: str, rows: Any, values: Any, dense: Any, *, transposed: bool) -> Any:
    require_rows(op, rows)
    require_rank(op, "values", values, 1)
    require_entries(op, "values", values, rows.capacity)
    require_same_dtype(op, values=values, dense=dense)
    outer, inner = (rows.n_cols, rows.n_rows) if transposed else (rows.n_rows, rows.n_cols)
    fits = dense.ndim in (1, 2) and dense.shape[0] == inner
    require(fits, op, f"a {outer} x {inner} matrix cannot multiply shape {dense.shape}")
    return ShapeDtypeStruct((outer, *dense.shape[1:]), dense.dtype)


@infer_meta
def masked_matmul_infer_meta(op: str, rows: Any, left: Any, right: Any) -> ShapeDtypeStruct:
    require_rows(op, rows)
    require_rank(op, "left", left, 2)
    require_same_dtype(op, left=left, right=right)
    fits = left.shape[0] == rows.n_rows and right.shape == (rows.n_cols, left.shape[1])
    shapes = f"{left.shape} and {right.shape}"
    require(fits, op, f"a {rows.n_rows} x {rows.n_cols} pattern cannot pair the rows of {shapes}")
    return ShapeDtypeStruct((rows.capacity,), left.dtype)


@infer_meta
def addmm_infer_meta(op: str, input: Any, product: Any, beta: Any, alpha: Any) -> ShapeDtypeStruct:
    require_same_dtype(op, input=input, product=product)
    fits = input.shape == product.shape
    require(fits, op, f"input has shape {input.shape}, but the product {product.shape}")
    require_rank(op, "beta", beta, 0)
    require_rank(op, "alpha", alpha, 0)
    return product


def scan_chunks(
    step: Callable[..., tuple[Any, Any]], carry: Any, width: Any, *entries: Array
) -> tuple[Any, Any]:
    """`lax.scan` of `step(carry, *chunks)` over chunks of entries, which are padded with -1.

    `width` is how many numbers a step gathers for each entry. A step returns the carry, and
    None or a result for each entry.
    """
    width = max(width if isinstance(width, int) else 64, 1)
    usual, on_gpu = (max(numbers // width, 64) for numbers in (_CHUNK_NUMBERS, _GPU_CHUNK_NUMBERS))
    if entries[0].shape[0] <= usual:
        return step(carry, *entries)
    return by_platform(functools.partial(_scan_chunks_of, step, carry, entries), usual, on_gpu)


def _scan_chunks_of(step: Any, carry: Any, entries: tuple[Array, ...], size: int) -> Any:
    capacity = entries[0].shape[0]
    if capacity <= size:
        return step(carry, *entries)
    count = -(-capacity // size)
    size = -(-capacity // count)
    ends = capacity - size * jnp.arange(count - 1, -1, -1, dtype=jnp.int32)

    # The first chunk is the short one. Cutting them here spares a padded copy of the entries.
    def on_chunk(carry: Any, end: Array) -> tuple[Any, Any]:
        is_own = jnp.arange(size, dtype=jnp.int32) < end
        chunks = (lax.dynamic_slice_in_dim(x, jnp.maximum(end - size, 0), size) for x in entries)
        return step(carry, *(jnp.where(is_own, x, jnp.int32(-1).astype(x.dtype)) for x in chunks))

    carry, out = lax.scan(on_chunk, carry, ends)
    if out is None:
        return carry, None
    return carry, jnp.concatenate([out[0, : capacity - (count - 1) * size], out[1:].ravel()])


def _spmm_xla(rows: Rows, values: Array, dense: Array, *, transposed: bool) -> Array:
    dtype, width = accumulator(dense.dtype), dense.shape[1]
    source, target, n_out = rows.cols, rows.entry_rows(), rows.n_rows
    if transposed:
        source, target, n_out = target, source, rows.n_cols
    start, longest = filler(rows.status, dtype), min(rows.capacity, dense.shape[0])

    def scattered(target: Array, totals: list[Array]) -> list[Array]:
        """Adds the terms to buffers whose rows are numbered on from one to the next."""

        def add(totals: Any, source: Array, target: Array, value: Array) -> tuple[Any, None]:
            terms = value.astype(dtype)[:, None] * gather_or_zero(dense, source).astype(dtype)
            return [add_at(t, target - i * n_out, terms) for i, t in enumerate(totals)], None

        return scan_chunks(add, totals, width, source, target, values)[0]

    def in_sequence(dtype: Any = dtype) -> Array:
        return scattered(target, [jnp.full((n_out, width), start, dtype)])[0].astype(dense.dtype)

    def in_double() -> Array:
        with jax.enable_x64(True):
            return in_sequence(long_accumulator(dense.dtype, longest))

    def in_lanes() -> Array:
        places, owners = lanes.hashed(target, counts) if transposed else lanes.cut(target, n_out)
        buffers = [jnp.full((n_out, width), start), jnp.zeros((len(owners), width), dtype)]
        total, sums = scattered(places, buffers)
        return lanes.add_to_owners(total, owners, sums).astype(dense.dtype)

    if not is_long(longest, dense.dtype) or n_out == 0:
        return in_sequence()
    is_narrow = _width(dense) <= _NARROW
    if transposed and rows.cached_transpose is None:
        if is_narrow:
            return in_double()
        counts = lanes.count(target, n_out)
    else:
        counts = jnp.diff(rows.transposed()[0].offsets if transposed else rows.offsets)
    return lanes.if_any_is_long(counts, in_double if is_narrow else in_lanes, in_sequence)


def _schedule(rows: Rows, dense: Any, transposed: bool) -> Array | None:
    if rows.schedules is None or dense.dtype not in schedules.DTYPES:
        return None
    # Writing the result takes most of the time then, and is quickest in the order of the rows.
    is_mostly_writing = _width(dense) > 32 and rows.capacity < 16 * rows.n_rows
    return None if is_mostly_writing and not transposed else rows.schedules[transposed]


def _spmm_native(
    rows: Rows, values: Array, dense: Array, *, transposed: bool, config: NativeProductConfig
) -> Array:
    if (schedule := _schedule(rows, dense, transposed)) is not None:
        n_out = rows.n_cols if transposed else rows.n_rows
        return schedules.scheduled_spmm(schedule, rows.status, values, dense, n_out, config)
    # Scattering only samples the long columns, which is enough for half precision.
    scatters = rows.cached_transpose is None or dense.dtype.itemsize < 4
    if transposed and scatters and not config.transpose_first:
        return native.spmm_transposed(
            rows.offsets, rows.cols, rows.status, values, dense, rows.n_cols, config
        )
    rows, values = oriented(rows, values, transposed)
    return native.spmm(rows.offsets, rows.cols, rows.status, values, dense, config)


def _spmm_pallas(rows: Rows, values: Array, dense: Array, *, transposed: bool, **how: Any) -> Array:
    rows, source = rows.transposed() if transposed else (rows, None)
    matrix = pallas_spmm.Matrix(rows.offsets, rows.cols, values, source, rows.row_of)
    return pallas_spmm.spmm(matrix, dense, filler(rows.status, dense.dtype), **how)


def _spmm_mosaic(rows: Rows, values: Array, dense: Array, *, transposed: bool, **how: Any) -> Array:
    rows, source = rows.transposed() if transposed else (rows, None)
    factors = mosaic.Factors(dense, rows.cols, values, source)
    return mosaic.row_sums(rows.sorted_rows(), factors, **how)


def _width(dense: Any) -> int:
    """Defaults depend on the width, which may be symbolic."""
    width = math.prod(dense.shape[1:])
    return width if isinstance(width, int) else 64


def _has_small_caches() -> bool:
    """The second-level caches that come with AVX-512 are larger, and have more ways."""
    return native_library.active_instruction_set() != "avx512"


def _repays_packing(rows: Rows, dense: Any, n_read: int) -> bool:
    """Rows a multiple of 512 bytes apart crowd into few cache sets, which costs if reused."""
    crowds = _width(dense) * dense.dtype.itemsize % 512 == 0 and rows.capacity >= 8 * n_read
    return crowds and _has_small_caches()


def _native_config(**choices: Any) -> NativeProductConfig:
    """Prefetching further ahead pays on the processors that have the larger caches."""
    return NativeProductConfig(prefetch=16 if _has_small_caches() else 32, **choices)


def _native_spmm_config(rows: Rows, values: Any, dense: Any, *, transposed: bool) -> Any:
    gathering = _native_config(columns=32 * _repays_packing(rows, dense, dense.shape[0]))
    if not transposed or _schedule(rows, dense, transposed) is not None:
        return gathering
    if rows.cached_transpose is not None and _width(dense) > 16:
        return dataclasses.replace(gathering, transpose_first=True)
    # Gathering wide rows is so much faster than scattering them that it pays for the sort.
    if _width(dense) > 64 and not _repays_packing(rows, dense, rows.n_cols):
        return _native_config(transpose_first=True)
    return _native_config(columns=32 if _has_small_caches() else 64)


def _native_sddmm_config(rows: Rows, left: Any, right: Any) -> Any:
    return _native_config(columns=64 * _repays_packing(rows, right, rows.n_cols))


def _spmm_config(rows: Rows, values: Any, dense: Any, *, transposed: bool) -> SpmmConfig:
    return SpmmConfig.default(
        rows.n_cols if transposed else rows.n_rows, rows.capacity, _width(dense)
    )


def oriented(rows: Rows, values: Array, transposed: bool) -> tuple[Rows, Array]:
    """A matrix, or its transpose."""
    if not transposed:
        return rows, values
    rows, source = rows.transposed()
    return rows, indexing.gather(Slots.distinct(source), values)


def also_on_vectors(kernel: Callable[..., Array]) -> Callable[..., Array]:
    """An SpMM kernel that takes a vector as one column."""

    def run(rows: Rows, values: Array, dense: Array, **how: Any) -> Array:
        if dense.ndim == 2:
            return kernel(rows, values, dense, **how)
        return kernel(rows, values, dense[:, None], **how)[:, 0]

    return run


def _fold_into_width(
    bind: Any, batched: set[str], rows: Rows, values: Array, dense: Array, *, transposed: bool
) -> Array | None:
    if batched & {"rows", "values"}:
        return None
    columns = jnp.moveaxis(dense, 0, 1)
    out = bind(rows, values, lax.collapse(columns, 1), transposed=transposed)
    return jnp.moveaxis(out.reshape(out.shape[0], *columns.shape[1:]), 1, 0)


def _sddmm_xla(rows: Rows, left: Array, right: Array) -> Array:
    dtype = accumulator(left.dtype)

    def dots(_: None, row: Array, col: Array) -> tuple[None, Array]:
        terms = gather_or_zero(left, row).astype(dtype) * gather_or_zero(right, col).astype(dtype)
        return None, sum_rows(terms, left.dtype)

    return mask_padding(
        rows.status, scan_chunks(dots, None, left.shape[1], rows.entry_rows(), rows.cols)[1]
    )


def _sddmm_native(rows: Rows, left: Array, right: Array, *, config: NativeProductConfig) -> Array:
    return native.sddmm(rows.offsets, rows.cols, rows.status, left, right, config)


def _sddmm_pallas(rows: Rows, *operands: Array, **how: Any) -> Array:
    dots = pallas_sddmm.sddmm(rows.entry_rows(), rows.cols, *operands, **how)
    return mask_padding(rows.status, dots)


def _sddmm_mosaic(rows: Rows, *operands: Array, **how: Any) -> Array:
    return mosaic.sddmm(rows.sorted_rows(), rows.cols, *operands, **how)


def _weighted_sum(input: Array, product: Array, beta: Array, alpha: Array) -> Array:
    terms = beta * input.astype(beta.dtype), alpha * product.astype(alpha.dtype)
    return jnp.add(*terms).astype(product.dtype)


matmul = SparsePrimitive(
    "matmul",
    [
        Kernel.xla(also_on_vectors(_spmm_xla)),
        Kernel.native(_spmm_native, Configs(NativeProductConfig, _native_spmm_config)),
        Kernel.pallas(also_on_vectors(_spmm_pallas), Configs(SpmmConfig, _spmm_config)),
        Kernel.mosaic(
            also_on_vectors(_spmm_mosaic),
            Configs(MosaicConfig, lambda rows, values, dense, **_: defaults.for_sums(dense)),
        ),
    ],
    split=Split({"dense": 1}, 1),
    fold=_fold_into_width,
    op_of=lambda rows, values, dense: "mv" if dense.ndim == 1 else "matmul",
)
masked_matmul = SparsePrimitive(
    "masked_matmul",
    [
        Kernel.xla(_sddmm_xla),
        Kernel.native(_sddmm_native, Configs(NativeProductConfig, _native_sddmm_config)),
        Kernel.pallas(
            _sddmm_pallas,
            Configs(SddmmConfig, lambda rows, left, right: SddmmConfig.default(_width(left))),
        ),
        Kernel.mosaic(
            _sddmm_mosaic, Configs(MosaicConfig, lambda rows, left, _: defaults.for_sddmm(left))
        ),
    ],
    split=Split({"left": 1, "right": 1}, None),
)
addmm = SparsePrimitive("addmm", [Kernel.xla(_weighted_sum)])

"""SpMM in Triton, without atomics.

Entries are cut into chunks of `config.split`. A first kernel sums each chunk that lies wholly in
one row. The second owns the output: a row adds its chunks' sums to its few remaining entries, so
no program walks a long row alone.
"""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.loops import Loop, ceil_div
from jsparse.kernels.config import TritonConfig, powers_of_two
from jsparse.kernels.triton import dialect as triton
from jsparse.kernels.triton.dialect import lanes, tile


@dataclasses.dataclass(frozen=True)
class SpmmConfig(TritonConfig):
    """The config of the Triton kernel for SpMM.

    Attributes:
      rows: The number of output rows that each program computes.
      entries: How many entries of each row are gathered at each step.
      columns: The number of output columns that each program computes.
      split: Long rows are cut into chunks of this many entries, which are summed in parallel.
    """

    rows: int = powers_of_two(1, 256)
    entries: int = powers_of_two(1, 256)
    columns: int = powers_of_two(1, 256)
    split: int = powers_of_two(64, 4096, default=256)

    @classmethod
    def default(cls, n_rows: int, capacity: int, width: int) -> "SpmmConfig":
        columns = min(triton.power_of_two(width), 128)
        gathers = min(2048 // columns, 256)
        entries = min(max(triton.power_of_two(capacity // max(n_rows, 1)) // 2, 4), gathers, 32)
        return cls(rows=gathers // entries, entries=entries, columns=columns)


def _weighted_rows(refs: tuple[Any, ...], entry: Array, live: Array, column: Array) -> Array:
    """The sum over axis 1 of `values[entry] * dense[cols[entry], column]`."""
    cols_ref, values_ref, dense_ref = refs
    n_cols, width = dense_ref.shape
    dtype = accumulator(dense_ref.dtype)
    col = triton.load(cols_ref, (entry,), live)
    live &= (col >= 0) & (col < n_cols)
    value = triton.load(values_ref, (entry,), live).astype(dtype)
    column = column[None, None, :]
    rows = triton.load(dense_ref, (col[:, :, None], column), live[:, :, None] & (column < width))
    return jnp.sum(value[:, :, None] * rows.astype(dtype), axis=1)


def _chunk_kernel(whole_ref: Any, *refs: Any, config: SpmmConfig) -> None:
    *inputs, sums_ref = refs
    chunk, column = tile(0, 1), tile(1, config.columns)
    step = min(config.rows * config.entries, config.split)
    whole = triton.load(whole_ref, (chunk,), chunk < whole_ref.shape[0])
    first = chunk[:, None] * config.split + lanes(step)[None, :]

    def add(i: Array, total: Array) -> Array:
        live = jnp.broadcast_to(whole[:, None] > 0, first.shape)
        return total + _weighted_rows(tuple(inputs), first + i * step, live, column)

    steps = config.split // step
    zeros = jnp.zeros((1, config.columns), sums_ref.dtype)
    total = Loop(jnp.max(whole) * steps, steps, inputs[-1].dtype).sum(add, zeros)
    triton.store(
        sums_ref, (chunk[:, None], column[None, :]), total, column[None, :] < sums_ref.shape[1]
    )


def _row_kernel(*refs: Any, config: SpmmConfig) -> None:
    start_ref, offsets_ref, sums_ref, *inputs, out_ref = refs
    (n_rows, width), capacity = out_ref.shape, inputs[0].shape[0]
    row, column = tile(0, config.rows), tile(1, config.columns)
    begin, end = (bound[:, None] for bound in triton.row_bounds(offsets_ref, row, capacity))
    first_chunk = ceil_div(begin, config.split)
    chunks = jnp.maximum(end // config.split - first_chunk, 0)
    skipped = chunks * config.split
    lane = lanes(config.entries)[None, :]

    def add_entries(i: Array, total: Array) -> Array:
        entry = begin + i * config.entries + lane
        entry += jnp.where(entry >= first_chunk * config.split, skipped, 0)
        return total + _weighted_rows(tuple(inputs), entry, (entry >= 0) & (entry < end), column)

    def add_chunks(i: Array, total: Array) -> Array:
        nth = i * config.entries + lane
        index = ((first_chunk + nth)[:, :, None], column[None, None, :])
        live = (nth < chunks)[:, :, None] & (index[1] < width)
        return total + jnp.sum(triton.load(sums_ref, index, live), axis=1)

    def summed(add: Any, counts: Array, most: int) -> Array:
        steps = ceil_div(jnp.max(counts), config.entries)
        zeros = jnp.zeros((config.rows, config.columns), sums_ref.dtype)
        return Loop(steps, ceil_div(most, config.entries), out_ref.dtype).sum(add, zeros)

    longest = min(capacity, inputs[-1].shape[0])
    total = start_ref[0] + summed(
        add_entries, end - begin - skipped, min(longest, 2 * config.split)
    )
    if capacity >= config.split:
        total += summed(add_chunks, chunks, longest // config.split)
    row, column = row[:, None], column[None, :]
    triton.store(out_ref, (row, column), total, (row < n_rows) & (column < width))


def _chunks_within_one_row(offsets: Array, capacity: int, split: int) -> Array:
    starts = jnp.arange(ceil_div(capacity, split), dtype=jnp.int32) * split
    next_row = jnp.searchsorted(offsets, starts, side="right", method="scan_unrolled")
    row_end = jnp.minimum(offsets[jnp.minimum(next_row, offsets.shape[0] - 1)], capacity)
    return (row_end - starts >= split).astype(jnp.int32)


def spmm(
    offsets: Array,
    cols: Array,
    values: Array,
    dense: Array,
    start: Array,
    *,
    interpret: bool,
    config: SpmmConfig,
) -> Array:
    """Compressed rows times `dense`, plus the scalar `start`."""
    require_real_float(dense.dtype)
    n_rows, capacity, width = offsets.shape[0] - 1, cols.shape[0], dense.shape[1]
    if 0 in (n_rows, capacity, dense.size):
        return jnp.full((n_rows, width), start, dense.dtype)
    launch = functools.partial(triton.launch, config=config, interpret=interpret)
    column_tiles = ceil_div(width, config.columns)

    sums = jnp.zeros((1, width), accumulator(dense.dtype))
    if capacity >= config.split:
        whole = _chunks_within_one_row(offsets, capacity, config.split)
        sums = launch(
            functools.partial(_chunk_kernel, config=config),
            (whole, cols, values, dense),
            ShapeDtypeStruct((whole.shape[0], width), sums.dtype),
            name="spmm_chunks",
            grid=(whole.shape[0], column_tiles),
        )
    return launch(
        functools.partial(_row_kernel, config=config),
        (start.reshape(1).astype(sums.dtype), offsets, sums, cols, values, dense),
        ShapeDtypeStruct((n_rows, width), dense.dtype),
        name="spmm",
        grid=(ceil_div(n_rows, config.rows), column_tiles),
    )

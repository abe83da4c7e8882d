"""SpMM in Triton, without atomics.

Entries are cut into chunks of `config.split`. A first kernel sums each chunk that lies wholly in
one row. The second owns the output: a row adds its chunks' sums to its few remaining entries, so
no program walks a long row alone.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.loops import Loop, ceil_div, loop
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
        most = min(gathers, 32 if columns < 64 else 16)  # One row of 32 x 64 spills on an A100.
        entries = min(max(triton.power_of_two(capacity // max(n_rows, 1)) // 2, 4), most)
        return cls(rows=gathers // entries, entries=entries, columns=columns)


class Matrix(NamedTuple):
    """Compressed rows. In a kernel, the fields are references."""

    offsets: Any
    cols: Any
    values: Any
    source: Any = None  # Where in `values` each entry's value is, if not at its own place.
    row_of: Any = None  # The row of each entry, which spares a search.


def _weighted_rows(
    matrix: Matrix, dense_ref: Any, entry: Array, live: Array, column: Array
) -> Array:
    """`values[entry] * dense[cols[entry], column]`.

    Loops add these tiles whole and reduce them afterwards, since a reduction across warps makes
    them wait for each other.
    """
    n_cols, width = dense_ref.shape
    dtype = accumulator(dense_ref.dtype)
    col = triton.load(matrix.cols, (entry,), live)
    live &= (col >= 0) & (col < n_cols)
    if matrix.source is not None:
        entry = triton.load(matrix.source, (entry,), live)
        live &= (entry >= 0) & (entry < matrix.values.shape[0])
    value = triton.load(matrix.values, (entry,), live).astype(dtype)
    column = column[None, None, :]
    rows = triton.load(dense_ref, (col[:, :, None], column), live[:, :, None] & (column < width))
    return value[:, :, None] * rows.astype(dtype)


def _is_within_one_row(matrix: Matrix, first: Array, last: Array) -> Array:
    n_rows = matrix.offsets.shape[0] - 1
    if matrix.row_of is not None:
        exists = last < matrix.row_of.shape[0]
        row, last_row = (triton.load(matrix.row_of, (entry,), exists) for entry in (first, last))
        return (row < n_rows) & (row == last_row)

    def halve(step: Array, row: Array) -> Array:
        later = row + (jnp.int32(1 << (n_rows.bit_length() - 1)) >> step)
        exists = later <= n_rows
        return jnp.where(
            exists & (triton.load(matrix.offsets, (later,), exists) <= first), later, row
        )

    row = loop(n_rows.bit_length(), halve, jnp.zeros_like(first))
    return triton.load(matrix.offsets, (row + 1,), row < n_rows) > last


def _chunk_kernel(matrix: Matrix, dense_ref: Any, sums_ref: Any, *, config: SpmmConfig) -> None:
    chunk, column = tile(0, 1), tile(1, config.columns)
    step, begin = min(config.rows * config.entries, config.split), chunk * config.split
    whole = _is_within_one_row(matrix, begin, begin + (config.split - 1))
    first = begin[:, None] + lanes(step)[None, :]

    def add(i: Array, total: Array) -> Array:
        live = jnp.broadcast_to(whole[:, None], first.shape)
        return total + _weighted_rows(matrix, dense_ref, first + i * step, live, column)

    steps = config.split // step
    zeros = jnp.zeros((1, step, config.columns), sums_ref.dtype)
    terms = Loop(jnp.max(whole.astype(jnp.int32)) * steps, steps, dense_ref.dtype).sum(add, zeros)
    index = chunk[:, None], column[None, :]
    triton.store(sums_ref, index, jnp.sum(terms, axis=1), index[1] < sums_ref.shape[1])


def _row_kernel(matrix: Matrix, dense_ref: Any, *refs: Any, config: SpmmConfig) -> None:
    start_ref, sums_ref, out_ref = refs
    (n_rows, width), capacity = out_ref.shape, matrix.cols.shape[0]
    row, column = tile(0, config.rows), tile(1, config.columns)
    begin, end = (bound[:, None] for bound in triton.row_bounds(matrix.offsets, row, capacity))
    first_chunk = ceil_div(begin, config.split)
    chunks = jnp.maximum(end // config.split - first_chunk, 0) * (sums_ref is not None)
    skipped = chunks * config.split
    lane = lanes(config.entries)[None, :]

    def add_entries(i: Array, total: Array) -> Array:
        entry = begin + i * config.entries + lane
        entry += jnp.where(entry >= first_chunk * config.split, skipped, 0)
        live = (entry >= 0) & (entry < end)
        return total + _weighted_rows(matrix, dense_ref, entry, live, column)

    def add_chunks(i: Array, total: Array) -> Array:
        nth = i * config.entries + lane
        index = ((first_chunk + nth)[:, :, None], column[None, None, :])
        live = (nth < chunks)[:, :, None] & (index[1] < width)
        return total + jnp.sum(triton.load(sums_ref, index, live), axis=1, keepdims=True)

    def summed(add: Any, depth: int, counts: Array, most: int) -> Array:
        steps = ceil_div(jnp.max(counts), config.entries)
        zeros = jnp.zeros((config.rows, depth, config.columns), start_ref.dtype)
        terms = Loop(steps, ceil_div(most, config.entries), out_ref.dtype).sum(add, zeros)
        return jnp.sum(terms, axis=1)

    longest = min(capacity, dense_ref.shape[0])
    most = min(longest, 2 * config.split)
    total = start_ref[0] + summed(add_entries, config.entries, end - begin - skipped, most)
    if sums_ref is not None:
        total += summed(add_chunks, 1, chunks, longest // config.split)
    row, column = row[:, None], column[None, :]
    triton.store(out_ref, (row, column), total, (row < n_rows) & (column < width))


def spmm(
    matrix: Matrix, dense: Array, start: Array, *, interpret: bool, config: SpmmConfig
) -> Array:
    """Compressed rows times `dense`, plus the scalar `start`."""
    require_real_float(dense.dtype)
    n_rows, capacity, width = matrix.offsets.shape[0] - 1, matrix.cols.shape[0], dense.shape[1]
    if 0 in (n_rows, capacity, dense.size):
        return jnp.full((n_rows, width), start, dense.dtype)
    launch = functools.partial(triton.launch, config=config, interpret=interpret)
    column_tiles, wide = ceil_div(width, config.columns), accumulator(dense.dtype)

    sums = None
    if min(capacity, dense.shape[0]) >= config.split:  # Else no row can hold a chunk.
        sums = launch(
            functools.partial(_chunk_kernel, config=config),
            (matrix, dense),
            ShapeDtypeStruct((capacity // config.split, width), wide),
            name="spmm_chunks",
            grid=(capacity // config.split, column_tiles),
        )
    return launch(
        functools.partial(_row_kernel, config=config),
        (matrix._replace(row_of=None), dense, start.reshape(1).astype(wide), sums),
        ShapeDtypeStruct((n_rows, width), dense.dtype),
        name="spmm",
        grid=(ceil_div(n_rows, config.rows), column_tiles),
    )

"""One pattern in another's layout, and the pattern of a dense array."""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jsparse._core.host import is_known
from jsparse._core.limits import MAX_INDEX, require_index
from jsparse._core.settings import expects_gpu_kernels
from jsparse._core.status import limited, make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.coo import CooPattern, is_stored, ravel, unravel
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.index_op import capacity_for, index_op
from jsparse.kernels.blocks import Blocks
from jsparse.primitives import indexing_patterns
from jsparse.primitives.attention_blocks import exact_blocks
from jsparse.primitives.indexing_rows import Rows


def to_coo(pattern: Any) -> CooPattern:
    return pattern if pattern.layout == "coo" else _expanded_rows(pattern)


def to_csr(op: str, pattern: Any) -> CsrPattern:
    if pattern.layout == "csr":
        return pattern
    require_index(op, "the number of rows", math.prod(pattern.shape[:-1]))
    return _compressed_rows(pattern)


def in_layout_of(op: str, like: Pattern, pattern: Pattern) -> Pattern:
    return to_csr(op, pattern) if like.layout == "csr" else to_coo(pattern)


@index_op(jit=False)
def _expanded_rows(pattern: Pattern) -> CooPattern:
    return CooPattern(pattern.coordinates(), pattern.status, pattern.shape)


@index_op(jit=False)
def _compressed_rows(pattern: Pattern) -> CsrPattern:
    offsets = _row_numbers(pattern)[0]
    return CsrPattern((offsets, pattern.buffers[-1]), pattern.status, pattern.shape)


@index_op(cache=None)
def _row_numbers(pattern: Pattern) -> tuple[Array, Array]:
    row_of = ravel(pattern.coordinates()[:-1], pattern.shape[:-1], is_stored(pattern))
    return indexing_patterns.row_offsets(row_of, n_rows=math.prod(pattern.shape[:-1])), row_of


def is_worth_compressing(size: int, *patterns: Pattern) -> bool:
    """Whether a buffer of `size` items, one per row or column, is small beside these patterns."""
    return size <= min(
        4 * sum(b.shape[0] for p in patterns for b in p.buffers) + 1024, MAX_INDEX - 1
    )


def require_one_matrix(op: str, pattern: Pattern, blocks: tuple[int, ...]) -> None:
    require_index(op, "the number of rows", math.prod(pattern.shape[:-1]))
    n_cols = math.prod(pattern.shape[axis] for axis in (*blocks, -1))
    require_index(op, "the number of columns in all batches", n_cols)


def as_rows(op: str, pattern: Pattern, blocks: tuple[int, ...] = ()) -> Rows:
    """A pattern as one matrix, whose rows are all axes but the last.

    Batches are stacked. Along the axes in `blocks` they also get columns of their own, which
    makes the matrix block diagonal.
    """
    if pattern.layout == "csr" and not blocks and not pattern.frozen:
        return Rows(pattern.buffers[0], pattern.buffers[1], pattern.status, pattern.shape[-1])
    require_one_matrix(op, pattern, blocks)
    if pattern.frozen:
        rows = _frozen_rows(pattern, blocks=blocks, for_gpu=expects_gpu_kernels())
    else:
        rows = bare_rows(pattern, blocks=blocks)
    return dataclasses.replace(rows, status=pattern.padding_status)


@index_op(jit=False)
def bare_rows(pattern: Pattern, *, blocks: tuple[int, ...]) -> Rows:
    """Without a status, or anything worked out ahead."""
    extents = [pattern.shape[axis] for axis in (*blocks, -1)]
    cols = _block_columns(pattern, blocks=blocks) if blocks else pattern.buffers[-1]
    if pattern.layout == "csr":
        return Rows(pattern.buffers[0], cols, None, math.prod(extents))
    offsets, row_of = _row_numbers(pattern)
    return Rows(offsets, cols, None, math.prod(extents), row_of)


@index_op(jit=False)
def _frozen_rows(pattern: Pattern, *, blocks: tuple[int, ...], for_gpu: bool) -> Rows:
    """With all that follows from the rows worked out."""
    rows = bare_rows(pattern, blocks=blocks)
    mirror, source = rows.transposed()
    return dataclasses.replace(
        rows,
        row_of=rows.entry_rows(),
        cached_transpose=(mirror.offsets, mirror.cols, source),
        transposed_row_of=mirror.row_of if for_gpu else None,
    )


def as_rows_for_attention(op: str, pattern: Pattern) -> Rows:
    """The block diagonal matrix of all batches, with its dense blocks if the pattern is known."""
    rows = as_rows(op, pattern, tuple(range(len(pattern.shape) - 2)))
    if not (pattern.is_known and expects_gpu_kernels()):
        return rows
    return dataclasses.replace(rows, blocks=_known_blocks(pattern), were_blocks_sought=True)


@index_op(cache="recent", jit=False)
def _known_blocks(pattern: Pattern) -> Blocks | None:
    rows = bare_rows(pattern, blocks=tuple(range(len(pattern.shape) - 2)))
    return exact_blocks(rows, pattern.host_status[0])


@index_op(cache=None)
def _block_columns(pattern: Pattern, *, blocks: tuple[int, ...]) -> Array:
    coordinates, axes = pattern.coordinates(), (*blocks, -1)
    extents = [pattern.shape[axis] for axis in axes]
    return ravel([coordinates[axis] for axis in axes], extents, is_stored(pattern))


def with_full_axes(op: str, pattern: Pattern, extents: tuple[int, ...]) -> Pattern:
    """The pattern with more axes at its end, along which everything is stored."""
    if not extents:
        return pattern
    require_index(op, "the number of entries", pattern.capacity * math.prod(extents))
    return _with_full_axes(pattern, extents=extents)


@index_op()
def _with_full_axes(pattern: Pattern, *, extents: tuple[int, ...]) -> CooPattern:
    block = math.prod(extents)
    outer = [jnp.repeat(axis, block) for axis in pattern.coordinates()]
    position = jnp.where(is_stored(pattern)[:, None], jnp.arange(block, dtype=jnp.int32), -1)
    status = make_status(pattern.status[0] * block, pattern.error)
    return CooPattern(
        (*outer, *unravel(position.ravel(), extents)), status, pattern.shape + extents
    )


@index_op(jit=False)
def of_flags(keep: Array, *, op: str, capacity: int | None) -> CooPattern:
    """The pattern of the flags that are set. Traced flags get room for all, by default."""
    if is_known(keep):
        capacity = capacity_for(op, int(jnp.count_nonzero(keep)), capacity)
    return _of_flags(keep, capacity=keep.size if capacity is None else capacity)


@index_op(cache=None)
def _of_flags(keep: Array, *, capacity: int) -> CooPattern:
    position, count = indexing_patterns.compact(keep.ravel(), size=capacity)
    return CooPattern(
        unravel(position, keep.shape), limited(make_status(count), capacity), keep.shape
    )

"""Attention on the matrix units in Triton, for patterns made of dense blocks.

Programs visit only the blocks that hold entries, and read a mask only for the partial ones.
"""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core.errors import UnsupportedError
from jsparse._core.loops import Loop, ceil_div
from jsparse._core.settings import current_settings, using
from jsparse.kernels.blocks import BLOCK, Blocks
from jsparse.kernels.dropout_draws import if_kept
from jsparse.kernels.grids import shared_memory_bytes
from jsparse.kernels.triton import dialect as triton
from jsparse.kernels.triton.attention import (
    AttentionConfig,
    Operands,
    attend,
    forward_results,
    load_rows,
    load_statistics,
    store_rows,
    zero_rows,
)
from jsparse.kernels.triton.dialect import lanes, tile


def _item(ref: Any, position: Array) -> Array:
    return triton.load(ref, (position,), (position >= 0) & (position < ref.shape[0]))


def _blocks_along(offsets_ref: Any, line: Array, walked_ref: Any, dtype: Any) -> tuple[Array, Loop]:
    """The first block of a line, and a loop over them all, which reads rows of `walked_ref`."""
    begin, most = _item(offsets_ref, line), ceil_div(walked_ref.shape[1], BLOCK)
    steps = _item(offsets_ref, line + 1) - begin
    return begin, Loop(steps, most, dtype, triton.dot_depth(BLOCK, dtype))


def _scores(
    blocks: Blocks,
    block: Array,
    refs: Operands,
    head: Array,
    col: Array,
    products: Array,
    with_entries: bool = False,
) -> tuple[Array, Array, Any]:
    """A block's masked scores, which positions are stored, and if needed their entries."""
    strips, exists = (block, lanes(BLOCK)), (block >= 0) & (block < blocks.bits.shape[0])

    def read_mask() -> Array:
        return triton.load(blocks.bits, strips, exists)[:, None] >> lanes(BLOCK)[None, :] & 1

    mask = lax.cond(
        _item(blocks.is_full, block) > 0, lambda: jnp.ones((BLOCK, BLOCK), jnp.int32), read_mask
    )
    entry = None
    if with_entries or refs.bias is not None:
        entry = (
            triton.load(blocks.first, strips, exists)[:, None] + jnp.cumsum(mask, 1, jnp.int32) - 1
        )
    return refs.masked(products, head, entry, col[None, :], mask > 0)[0], mask > 0, entry


def _forward_kernel(
    blocks: Blocks, refs: Operands, *results: Any, scale: float, rounding: Any
) -> None:
    line, head = map(triton.pallas().program_id, (0, 1))
    row = tile(0, BLOCK)
    query = load_rows(refs.query, head, row)
    begin, loop = _blocks_along(blocks.offsets, line, refs.key, rounding)

    def scored(i: Array) -> Any:
        block = begin + i
        col = _item(blocks.cols, block) * BLOCK + lanes(BLOCK)
        keys, values = load_rows(refs.key, head, col), load_rows(refs.value, head, col)
        scores = _scores(blocks, block, refs, head, col, scale * triton.dot(query, keys.T))[0]
        kept = refs.keeps(head, row, col[None, :])
        return scores, lambda terms: triton.dot(if_kept(kept, terms).astype(values.dtype), values)

    attend(loop, scored, results, head, row)


def _weights_and_gradient(
    scores: Array, kept: Array | None, statistics: Any, g: Array, values: Array
) -> tuple[Array, Array]:
    peak, total, expected = statistics
    weights = jnp.exp(scores - peak) / total
    return if_kept(kept, weights), weights * (if_kept(kept, triton.dot(g, values.T)) - expected)


def _query_kernel(
    blocks: Blocks, refs: Operands, *others: Any, scale: float, rounding: Any
) -> None:
    statistics_ref, g_ref, d_query_ref, *d_scores_ref = others
    line, head = map(triton.pallas().program_id, (0, 1))
    row = tile(0, BLOCK)
    query, g = load_rows(refs.query, head, row), load_rows(g_ref, head, row)
    statistics = load_statistics(statistics_ref, head, row)
    begin, loop = _blocks_along(blocks.offsets, line, refs.key, rounding)

    def step(i: Array, d_query: Array) -> Array:
        block = begin + i
        col = _item(blocks.cols, block) * BLOCK + lanes(BLOCK)
        keys, values = load_rows(refs.key, head, col), load_rows(refs.value, head, col)
        products = scale * triton.dot(query, keys.T)
        scores, stored, entry = _scores(
            blocks, block, refs, head, col, products, bool(d_scores_ref)
        )
        kept = refs.keeps(head, row, col[None, :])
        d_scores = _weights_and_gradient(scores, kept, statistics, g, values)[1]
        for ref in d_scores_ref:
            entry = jnp.where(stored & (entry >= 0), entry, ref.shape[1])
            triton.store(ref, (head, entry), d_scores, entry < ref.shape[1])
        return d_query + triton.dot(d_scores.astype(keys.dtype), keys)

    d_query = loop.sum(step, zero_rows(BLOCK, refs.key))
    store_rows(d_query_ref, head, row, d_query * scale)


def _key_value_kernel(
    blocks: Blocks, refs: Operands, *others: Any, scale: float, rounding: Any
) -> None:
    statistics_ref, g_ref, d_key_ref, d_value_ref = others
    line, head = map(triton.pallas().program_id, (0, 1))
    col = tile(0, BLOCK)
    keys, values = load_rows(refs.key, head, col), load_rows(refs.value, head, col)
    begin, loop = _blocks_along(blocks.mirror_offsets, line, refs.query, rounding)

    def step(i: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        block = _item(blocks.mirror_blocks, begin + i)
        row = _item(blocks.mirror_rows, begin + i) * BLOCK + lanes(BLOCK)
        query, g = load_rows(refs.query, head, row), load_rows(g_ref, head, row)
        scores = _scores(blocks, block, refs, head, col, scale * triton.dot(query, keys.T))[0]
        kept = refs.keeps(head, row, col[None, :])
        weights, d_scores = _weights_and_gradient(
            scores, kept, load_statistics(statistics_ref, head, row), g, values
        )
        return sums[0] + triton.dot(d_scores.astype(g.dtype).T, query), sums[1] + triton.dot(
            weights.astype(g.dtype).T, g
        )

    d_key, d_value = loop.sum(step, (zero_rows(BLOCK, refs.key), zero_rows(BLOCK, refs.value)))
    store_rows(d_key_ref, head, col, d_key * scale)
    store_rows(d_value_ref, head, col, d_value)


def _padded_width(operands: Operands) -> int:
    return max(triton.power_of_two(x.shape[2]) for x in (operands.query, operands.value))


def fit_in_shared_memory(operands: Operands) -> bool:
    """Whether these kernels can be compiled for the card. A failure then would be too late.

    The gradient of the keys and values holds four tiles of rows, and some small ones of scores.
    """
    tile_bytes = BLOCK * _padded_width(operands) * operands.query.dtype.itemsize
    return 4 * tile_bytes + 16384 <= shared_memory_bytes()


def _launch(
    kernel: Any,
    name: str,
    blocks: Blocks,
    operands: Operands,
    extra: Any,
    results: Any,
    *,
    scale: float,
    interpret: bool,
    config: AttentionConfig,
) -> Any:
    if operands.query.dtype == jnp.float64 and not interpret:
        raise UnsupportedError("it has no float64 matrix product")
    operands.require_supported()
    heads, length, _ = results[0].shape
    # In TF32, the widest heads would spill kilobytes of registers.
    in_tf32 = triton.rounds_to_tf32(operands.query.dtype) and _padded_width(operands) <= 128
    # TF32 keeps float16's digits. Summing more exactly than that would only spill too.
    rounding = jnp.dtype(jnp.float16) if in_tf32 and not interpret else operands.query.dtype
    with using(dataclasses.replace(current_settings(), allows_tf32=in_tf32)):
        return triton.launch(
            functools.partial(kernel, scale=scale, rounding=rounding),
            (blocks, operands.buffers(), *extra),
            results,
            name=name,
            grid=(ceil_div(length, BLOCK), heads),
            config=config,
            interpret=interpret,
        )


def attention(blocks: Blocks, operands: Operands, **how: Any) -> Any:
    """The result and its statistics."""
    return _launch(
        _forward_kernel, "block_attention", blocks, operands, (), forward_results(operands), **how
    )


def query_grad(
    blocks: Blocks, operands: Operands, statistics: Array, g: Array, entries: int | None, **how: Any
) -> tuple[Array, Array | None]:
    """The query's gradient, and the scores' if their number of `entries` is given."""
    results = [ShapeDtypeStruct(operands.query.shape, g.dtype)]
    results += [ShapeDtypeStruct((g.shape[0], entries), statistics.dtype)] if entries else []
    out = _launch(
        _query_kernel, "block_query_grad", blocks, operands, (statistics, g), results, **how
    )
    return out[0], out[1] if entries else None


def key_value_grad(
    blocks: Blocks, operands: Operands, statistics: Array, g: Array, **how: Any
) -> Any:
    results = [ShapeDtypeStruct(x.shape, g.dtype) for x in (operands.key, operands.value)]
    return _launch(
        _key_value_kernel, "block_key_value_grad", blocks, operands, (statistics, g), results, **how
    )

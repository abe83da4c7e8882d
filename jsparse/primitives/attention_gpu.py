"""The attention kernels of both GPU dialects, behind one interface."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jsparse._core.dtypes import require_real_float
from jsparse._core.settings import current_settings
from jsparse._core.status import filler
from jsparse.kernels.mosaic import attention as mosaic_rows
from jsparse.kernels.mosaic import defaults
from jsparse.kernels.mosaic.block_attention import BlockAttention
from jsparse.kernels.triton import attention as triton_rows
from jsparse.kernels.triton import block_attention as triton_blocks
from jsparse.primitives.attention_blocks import blocks_or_rows
from jsparse.primitives.indexing_rows import Rows

Function = Callable[..., Any]


class Kernels(NamedTuple):
    """For one call. The gradients also take the statistics and the cotangent."""

    by_rows: Function
    grad_by_rows: Function
    can_use_blocks: bool
    by_blocks: Function
    query_grad_by_blocks: Function
    key_value_grad_by_blocks: Function
    marked: Function  # Makes results NaN if the pattern is invalid.

    def choose(self, rows: Rows, by_blocks: Function, by_rows: Function) -> Any:
        return blocks_or_rows(rows, by_blocks, by_rows) if self.can_use_blocks else by_rows()


def triton(rows: Rows, visible: Any, dropout: Any, inputs: Any, **how: Any) -> Kernels:
    operands = triton_rows.Operands(visible, dropout, *inputs)

    def with_operands(kernel: Function) -> Function:
        return lambda blocks, *others: kernel(blocks, operands, *others, **how)

    return Kernels(
        functools.partial(triton_rows.attention, rows.offsets, rows.cols, operands, **how),
        functools.partial(triton_rows.attention_grad, rows.offsets, rows.cols, operands, **how),
        triton_blocks.fit_in_shared_memory(operands),
        with_operands(triton_blocks.attention),
        with_operands(triton_blocks.query_grad),
        with_operands(triton_blocks.key_value_grad),
        marked=functools.partial(jax.tree.map, lambda x: x + filler(rows.status, x.dtype)),
    )


def mosaic(rows: Rows, visible: Any, dropout: Any, inputs: Any, **how: Any) -> Kernels:
    flags = None if visible is None else visible.astype(jnp.int32)
    given = mosaic_rows.Inputs(flags, dropout, *inputs)
    require_real_float(given.query.dtype)
    has_matrix_product = given.query.dtype != jnp.float64 or how["interpret"]
    tf32 = current_settings().allows_tf32 and not how["interpret"]
    on_blocks = BlockAttention(given, rows.status, tf32=tf32, **how)

    def on_rows(kernel: Function) -> Function:
        return lambda *others: kernel(rows.sorted_rows(), rows.cols, given, *others, **how)

    return Kernels(
        on_rows(mosaic_rows.attention),
        on_rows(mosaic_rows.attention_grad),
        has_matrix_product and on_blocks.fits_the_card(),
        on_blocks.forward,
        on_blocks.query_grad,
        on_blocks.key_value_grad,
        marked=lambda results: results,
    )


def triton_config(
    rows: Rows, _: Any, query: Any, key: Any, value: Any, *__: Any, **___: Any
) -> Any:
    width = max(key.shape[2], value.shape[2])
    return triton_rows.AttentionConfig.default(rows.n_rows, rows.capacity, width)


def triton_grad_config(
    rows: Rows, masks: Any, query: Any, key: Any, value: Any, *_: Any, **__: Any
) -> Any:
    """With four rows of width 32, the gradient spills registers on an A100 and an L4."""
    config = triton_config(rows, masks, query, key, value)
    is_tight = 16 < max(key.shape[2], value.shape[2]) <= 32
    return dataclasses.replace(config, rows=2) if is_tight else config


def mosaic_config(
    rows: Rows, _: Any, query: Any, key: Any, value: Any, *__: Any, **___: Any
) -> Any:
    return defaults.for_attention(key, value)

"""The fused attention primitive and its fused backward.

Heads share the pattern `rows`. `query` is `(heads, rows, width)`, `key` and `value` are
`(heads, columns, width)`, and `bias` is `(1 or heads, entries)` or None. An entry is hidden if its
bias is `-inf`, or its key is not `visible`, a boolean `(heads, columns)` or None.

In a call with dropout, the operand `visible` is a `Masks`, and `dropped` applies its `dropout`. The
dropped weights are 0, and it is for the caller to scale up the rest. A registered kernel that has
no dropout should raise `UnsupportedError` for such a call.

Grouped heads arrive as a `vmap` that does not map the keys and values.

`statistics` holds each row's largest score and its sum of exponentials, from which the backward
kernels rebuild the softmax.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core.dtypes import accumulator
from jsparse._core.infer_meta import infer_meta, require, require_rank, require_same_dtype
from jsparse._core.kernel_choice import Configs, Kernel
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.sharding import Split
from jsparse._core.status import filler, mask_padding
from jsparse.kernels.cpu import attention as native
from jsparse.kernels.cpu.configs import NativeRowsConfig
from jsparse.kernels.dropout_draws import Dropout, if_kept, is_kept
from jsparse.kernels.mosaic.configs import MosaicAttentionConfig
from jsparse.kernels.triton.attention import AttentionConfig
from jsparse.primitives import attention_gpu as gpu
from jsparse.primitives import indexing, reduction
from jsparse.primitives.indexing_masked import gather_or_zero
from jsparse.primitives.indexing_rows import Rows, require_rows
from jsparse.primitives.indexing_slots import Slots
from jsparse.primitives.matmul import masked_matmul, matmul

INPUTS = ("query", "key", "value", "bias")


class Masks(NamedTuple):
    """The two share one operand, so that kernels which users registered keep their signature."""

    visible: Any
    dropout: Dropout | None

    @classmethod
    def of(cls, operand: Any) -> "Masks":
        return operand if isinstance(operand, cls) else cls(operand, None)

    def as_operand(self) -> Any:
        return self.visible if self.dropout is None else self


@infer_meta
def attention_infer_meta(
    op: str, rows: Any, masks: Any, query: Any, key: Any, value: Any, bias: Any, *, scale: float
) -> Any:
    visible, dropout = Masks.of(masks)
    require_rows(op, rows)
    require_same_dtype(op, query=query, key=key, value=value)
    require_rank(op, "query", query, 3)
    require_rank(op, "value", value, 3)
    heads, wide = query.shape[0], accumulator(query.dtype)
    expected: list[tuple[str, Any, list[Any]]] = [
        ("query", query, [(heads, rows.n_rows, query.shape[2])]),
        ("key", key, [(heads, rows.n_cols, query.shape[2])]),
        ("value", value, [(heads, rows.n_cols, value.shape[2])]),
        ("visible", visible, [(heads, rows.n_cols)]),
        ("bias", bias, [(heads, rows.capacity), (1, rows.capacity)]),
    ]
    if dropout is not None:
        expected += [("dropout's words", x, [(heads, rows.n_rows)]) for x in dropout[:2]]
        expected += [("dropout's threshold", dropout.threshold, [(1,)])]
    for name, buffer, shapes in expected:
        if buffer is not None and buffer.shape not in shapes:
            raise ValueError(f"{op}: {name} must have shape {shapes[0]}, got {buffer.shape}")
    out = ShapeDtypeStruct((heads, rows.n_rows, value.shape[2]), query.dtype)
    return out, ShapeDtypeStruct((heads, rows.n_rows, 2), wide)


@infer_meta
def attention_grad_infer_meta(
    op: str, rows: Any, masks: Any, *operands: Any, scale: float, needs: Any
) -> Any:
    *inputs, _, _, g = operands
    shape = attention_infer_meta(op, rows, masks, *inputs, scale=scale)[0].shape
    require(g.shape == shape, op, f"g must have shape {shape}, got {g.shape}")
    if "bias" in needs:  # It is given for each head, even if they share the bias.
        inputs[3] = ShapeDtypeStruct((shape[0], rows.capacity), inputs[3].dtype)
    return tuple(x if name in needs else None for name, x in zip(INPUTS, inputs, strict=True))


def _scores(rows: Rows, visible: Any, query: Array, key: Array, bias: Any, scale: float) -> Any:
    """Each head's scores, with `-inf` for hidden entries, and which those are."""
    wide = accumulator(query.dtype)
    scores = scale * jax.vmap(lambda q, k: masked_matmul(rows, q, k))(
        query.astype(wide), key.astype(wide)
    )
    hidden = jnp.zeros(scores.shape, bool)
    if visible is not None:
        hidden |= ~jax.vmap(lambda keys: indexing.gather(rows.cols, keys))(visible)
    if bias is not None:
        hidden |= bias == -jnp.inf
        scores += bias.astype(wide)
    return jnp.where(hidden, -jnp.inf, scores), hidden


def weights_of(
    rows: Rows, visible: Any, query: Array, key: Array, bias: Any, scale: float
) -> Array:
    """The softmax, of shape `(heads, entries)`, from differentiable primitives."""
    scores, hidden = _scores(rows, visible, query, key, bias, scale)
    weights = jax.vmap(lambda head: reduction.softmax(rows.status, rows.offsets, head))(scores)
    return jnp.where(hidden, filler(rows.status, weights.dtype), weights)


def dropped(rows: Rows, dropout: Dropout | None, numbers: Array) -> Array:
    """Numbers of shape `(heads, entries)`, times 0 where the weight is dropped."""
    if dropout is None:
        return numbers
    row = rows.entry_rows()
    start, salt = (jax.vmap(gather_or_zero, (0, None))(words, row) for words in dropout[:2])
    return if_kept(is_kept(start, salt, rows.cols[None], dropout.threshold[0]), numbers)


def _weighted(rows: Rows, weights: Array, dense: Array, transposed: bool) -> Array:
    wide = dense.astype(weights.dtype)
    out = jax.vmap(lambda w, x: matmul(rows, w, x, transposed=transposed))(weights, wide)
    return out.astype(dense.dtype)


def _attention_xla(
    rows: Rows, masks: Any, query: Array, key: Array, value: Array, bias: Any, *, scale: float
) -> Any:
    visible, dropout = Masks.of(masks)
    scores, row = _scores(rows, visible, query, key, bias, scale)[0].T, rows.entry_rows()
    peak = jnp.maximum(
        jax.ops.segment_max(scores, row, rows.n_rows + 1), jnp.finfo(scores.dtype).min
    )
    terms = jnp.exp(scores - peak[row])
    total = indexing.scatter_add(Slots.of_rows(rows.offsets, row), terms, size=rows.n_rows)
    total = jnp.pad(total, ((0, 1), (0, 0)))  # The row of the padding.
    total = jnp.where(total == 0, 1, total)
    out = _weighted(rows, dropped(rows, dropout, (terms / total[row]).T), value, False)
    return out, jnp.stack([peak[:-1].T, total[:-1].T], -1)


def _from_entries(rows: Rows, inputs: Any, g: Array, parts: Any, scale: float, needs: Any) -> Any:
    """The needed gradients, from that of the query, the kept weights, and that of the scores."""
    (query, _, _, bias), (d_query, weights, d_scores) = inputs, parts
    gradients = {
        "query": lambda: d_query.astype(query.dtype),
        "key": lambda: _weighted(rows, d_scores * scale, query, True),
        "value": lambda: _weighted(rows, weights, g, True),
        "bias": lambda: _to_bias(rows, d_scores, bias),
    }
    return tuple(gradients[name]() if name in needs else None for name in INPUTS)


def _to_bias(rows: Rows, d_scores: Array, bias: Array) -> Array:
    return mask_padding(rows.status, d_scores.T).T.astype(bias.dtype)


def composed_gradients(
    rows: Rows, masks: Any, inputs: Any, g: Array, scale: float, needs: Any
) -> Any:
    """The backward pass from differentiable primitives: the XLA lowering, and the higher orders."""
    (query, key, value, bias), (visible, dropout) = inputs, Masks.of(masks)
    weights = weights_of(rows, visible, query, key, bias, scale)
    wide_g, wide_value = g.astype(weights.dtype), value.astype(weights.dtype)
    d_weights = jax.vmap(lambda g, v: masked_matmul(rows, g, v))(wide_g, wide_value)
    d_scores = jax.vmap(lambda y, g: reduction.softmax_grad(rows.status, rows.offsets, y, g))(
        weights, dropped(rows, dropout, d_weights)
    )
    d_query = _weighted(rows, d_scores * scale, key, False) if "query" in needs else None
    parts = d_query, dropped(rows, dropout, weights), d_scores
    return _from_entries(rows, inputs, g, parts, scale, needs)


def _gradients_xla(rows: Rows, masks: Any, *operands: Any, scale: float, needs: Any) -> Any:
    return composed_gradients(rows, masks, operands[:4], operands[-1], scale, needs)


def _attention_native(rows: Rows, masks: Any, *inputs: Any, scale: float, config: Any) -> Any:
    pattern = rows.offsets, rows.cols
    return native.attention(pattern, rows.status, *Masks.of(masks), inputs, scale, config)


def _gradients_native(
    rows: Rows, masks: Any, *operands: Any, scale: float, needs: Any, config: Any
) -> Any:
    *inputs, _, _, g = operands
    parts = native.attention_grad(
        (rows.offsets, rows.cols), rows.status, *Masks.of(masks), inputs, scale, g, config
    )
    return _from_entries(rows, inputs, g, parts, scale, needs)


def _is_empty(rows: Rows, inputs: Any) -> bool:
    return 0 in (rows.capacity, inputs[0].size, inputs[2].size)


def _attention_on_gpu(dialect: Any, rows: Rows, masks: Any, *inputs: Any, **how: Any) -> Any:
    if _is_empty(rows, inputs):
        return _attention_xla(rows, masks, *inputs, scale=how["scale"])
    kernels = dialect(rows, *Masks.of(masks), inputs, **how)
    out, statistics = kernels.choose(rows, kernels.by_blocks, kernels.by_rows)
    return kernels.marked(out), statistics


def _gradients_on_gpu(
    dialect: Any, rows: Rows, masks: Any, *operands: Any, needs: Any, **how: Any
) -> Any:
    *inputs, out, statistics, g = operands
    if _is_empty(rows, inputs):
        return composed_gradients(rows, masks, inputs, g, how["scale"], needs)
    kernels, wide = dialect(rows, *Masks.of(masks), inputs, **how), statistics.dtype
    expected = jnp.sum(g.astype(wide) * out.astype(wide), -1, keepdims=True)
    saved = lax.concatenate([statistics, expected], 2), g

    def by_blocks(blocks: Any) -> Any:
        d_query = d_key = d_value = d_bias = None
        if {"query", "bias"} & set(needs):
            entries = rows.capacity if "bias" in needs else None
            d_query, d_scores = kernels.query_grad_by_blocks(blocks, *saved, entries)
            d_bias = None if d_scores is None else _to_bias(rows, d_scores, inputs[3])
        if {"key", "value"} & set(needs):
            d_key, d_value = kernels.key_value_grad_by_blocks(blocks, *saved)
        named = zip(INPUTS, (d_query, d_key, d_value, d_bias), strict=True)
        return tuple(x if name in needs else None for name, x in named)

    def by_rows() -> Any:
        return _from_entries(rows, inputs, g, kernels.grad_by_rows(*saved), how["scale"], needs)

    return kernels.marked(kernels.choose(rows, by_blocks, by_rows))


def _fused(name: str, xla: Any, on_cpu: Any, on_gpu: Any, triton_config: Any) -> SparsePrimitive:
    kernels = [
        Kernel.xla(xla),
        Kernel.native(on_cpu, Configs(NativeRowsConfig)),
        Kernel.pallas(partial(on_gpu, gpu.triton), Configs(AttentionConfig, triton_config)),
        Kernel.mosaic(
            partial(on_gpu, gpu.mosaic), Configs(MosaicAttentionConfig, gpu.mosaic_config)
        ),
    ]
    heads = Split(dict.fromkeys(("visible", *INPUTS, "out", "statistics", "g"), 0), 0)
    return SparsePrimitive(name, kernels, split=heads)


attention = _fused(
    "attention", _attention_xla, _attention_native, _attention_on_gpu, gpu.triton_config
)
attention_grad = _fused(
    "attention_grad", _gradients_xla, _gradients_native, _gradients_on_gpu, gpu.triton_grad_config
)

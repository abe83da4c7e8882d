"""Attention over the pairs of a pattern."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import layout_of, public_op
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.host import is_known
from jsparse._core.inputs import as_dense
from jsparse._ops import attention_dropout
from jsparse._ops.attention_groups import in_groups
from jsparse._ops.matmul_batches import broadcasts_to
from jsparse._patterns.attention import stacked_in_groups
from jsparse._patterns.convert import as_rows_for_attention
from jsparse._patterns.guards import raise_if_invalid
from jsparse.kernels.dropout_draws import Dropout
from jsparse.primitives import attention as primitives
from jsparse.primitives.construct import mask_as

_OP = "attention"


def _require_shape(name: str, array: Any, meaning: str, *shapes: tuple[int, ...]) -> None:
    if array.shape not in shapes:
        expected = " or ".join(map(str, dict.fromkeys(shapes)))
        raise ValueError(
            f"{_OP}: {name} must have shape {expected}, which is {meaning}, got {array.shape}"
        )


@dataclasses.dataclass(frozen=True)
class _Sharing:
    """How batches and heads fall into `patterns` groups, each of which shares one pattern."""

    batch: int
    heads: int
    patterns: int
    has_batch_axis: bool

    @property
    def axes(self) -> tuple[int, ...]:
        """Those of the batch and head axes over which a pattern is shared."""
        if not self.has_batch_axis:
            return self.batch, self.heads
        return () if self.patterns == self.batch * self.heads else (self.heads,)

    def fold(self, x: Array) -> Array:
        """`(B, heads, L, ...)` as `(sharers, patterns * L, ...)`, for any number of heads."""
        batch, heads, length, *rest = x.shape
        if not self.axes:
            return x.reshape(1, batch * heads * length, *rest)
        sharers = heads if self.has_batch_axis else batch * heads
        if self.patterns == 1:  # One reshape, through which JAX can follow a sharded batch.
            return x.reshape(sharers, length, *rest)
        grouped = x.reshape(self.patterns, sharers, length, *rest).swapaxes(0, 1)
        return grouped.reshape(sharers, self.patterns * length, *rest)

    def unfold(self, x: Array, length: int) -> Array:
        sharers, _, width = x.shape
        if self.patterns != 1:
            x = x.reshape(sharers, self.patterns, length, width).swapaxes(0, 1)
        return x.reshape(self.batch, self.heads, length, width)


def _dense_inputs(query: Any, key: Any, value: Any) -> list[Array]:
    named = {"query": query, "key": key, "value": value}
    query, key, value = (as_dense(_OP, name, x) for name, x in named.items())
    if not query.ndim == key.ndim == value.ndim == 4:
        shapes = f"{query.shape}, {key.shape} and {value.shape}"
        raise ValueError(f"{_OP}: query, key and value must be (B, H, length, D), got {shapes}")
    heads, key_heads = query.shape[1], key.shape[1]
    if heads != key_heads and (0 in (heads, key_heads) or heads % key_heads):
        raise ValueError(
            f"{_OP}: the {heads} heads of query must be a multiple of the {key_heads} heads of "
            f"key. As (B, heads, length, D), their shapes are {query.shape} and {key.shape}."
        )
    _require_shape("key", key, "(B, K, S, D)", (query.shape[0], *key.shape[1:3], query.shape[3]))
    _require_shape("value", value, "(B, K, S, any)", (*key.shape[:3], value.shape[3]))
    dtype = floating(jnp.result_type(query, key, value))
    if dtype.kind == "c":
        raise TypeError(f"{_OP}: query, key and value must be real, got {dtype}")
    return [in_dtype(x, dtype) for x in (query, key, value)]


def _keeps(name: str, mask: Any) -> Array:
    """A dense mask, checked for the commonest mistake."""
    if isinstance(mask, SparseArray):
        raise TypeError(f"{_OP}: {name} must be dense. Intersect sparse masks with `*`.")
    mask = as_dense(_OP, name, mask)
    if is_known(mask) and mask.dtype.kind != "b" and (np.asarray(mask) == -np.inf).any():
        raise ValueError(
            f"{_OP}: {name} holds -inf, but it is not additive: 0 hides, "
            "and all else keeps. Pass `mask == 0`."
        )
    return mask


def _is_set(flags: Array) -> Array:
    return flags != jnp.zeros((), flags.dtype)


def _nan_if_additive(flags: Array, x: Array) -> Array:
    """What `_keeps` refuses in a known mask gives NaN in a traced one."""
    if is_known(flags) or not jnp.issubdtype(flags.dtype, jnp.floating):
        return x
    return x * jnp.where(jnp.any(flags == -jnp.inf), jnp.nan, 1.0).astype(x.dtype)


def _entry_bias(
    bias: Any, attn_mask: Any, mask: SparseArray, sharing: _Sharing, dtype: Any
) -> Array | None:
    """The bias, with `-inf` where `attn_mask` hides a pair."""
    if isinstance(bias, SparseArray):
        raise TypeError(f"{_OP}: bias has a number for each entry of the mask. Pass its .values().")
    if bias is not None:
        bias, shape = as_dense(_OP, "bias", bias, dtype), (*sharing.axes, mask.capacity)
        if bias.shape[-1:] != shape[-1:] or not broadcasts_to(bias.shape, shape):
            raise ValueError(
                f"{_OP}: bias must have one number for each entry of sparse_mask's capacity: shape "
                f"{shape}, or one that broadcasts over its leading axes. Got {bias.shape}."
            )
        if math.prod(bias.shape[:-1]) != 1:
            bias = jnp.broadcast_to(bias, shape)
        bias = bias.reshape(math.prod(bias.shape[:-1]), mask.capacity)
    if attn_mask is None:
        return bias
    attn_mask = _keeps("attn_mask", attn_mask)
    _require_shape("attn_mask", attn_mask, "(L, S)", mask.pattern.shape[-2:])
    flags = mask_as(None, mask.pattern.coordinates()[-2:], attn_mask)[None]
    bias = jnp.where(_is_set(flags), jnp.zeros((), dtype) if bias is None else bias, -jnp.inf)
    return _nan_if_additive(flags, bias)


def _dropout(
    rate: Array, key: Any, query: Array, sharing: _Sharing, extents: tuple[int, ...]
) -> Dropout:
    """Draws that do not depend on how a pattern of these `extents` is shared."""
    starts, salts, threshold = attention_dropout.drawn(_OP, rate, key, query.shape[:3])
    dropout = Dropout(sharing.fold(starts), sharing.fold(salts), threshold)
    if math.prod(extents[:-2]) == 1:
        return dropout
    return attention_dropout.on_block_diagonal(dropout, *extents[-2:])


@public_op
def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    sparse_mask: SparseArray,
    key_padding_mask: ArrayLike | None = None,
    attn_mask: ArrayLike | None = None,
    *,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    return_softmax: bool = False,
    dropout_rate: ArrayLike = 0.0,
    dropout_key: Array | None = None,
    training: bool = True,
) -> Any:
    """Compute softmax attention over only the query-key pairs that `sparse_mask` stores.

    The result is `softmax(scale * query @ key.T + bias) @ value`. A query that sees no key gives 0.
    In the shapes below there are `B` samples, `H` query heads, `K` key heads, `L` queries and `S`
    keys.

    Args:
      query: A dense array of shape `(B, H, L, D)`.
      key: A dense array of shape `(B, K, S, D)`. `H` must be a multiple of `K`, and each key head
        serves `H / K` adjacent query heads.
      value: A dense array of shape `(B, K, S, any)`.
      sparse_mask: The allowed pairs. Its shape is `(L, S)` if all samples and heads share it,
        `(B, L, S)` if each sample's heads do, or else `(B * H, L, S)`. Only its pattern is read, so
        any dense axes are ignored.
      key_padding_mask: A dense array of shape `(B, S)` in which 0 or False hides a key. It is not
        additive.
      attn_mask: A dense array of shape `(L, S)` in which 0 or False hides a pair.
      scale: The factor on the scores, which is `1 / sqrt(D)` by default.
      bias: A differentiable number for each entry of the mask, with shape `(capacity,)`. It may
        also have the leading axes that share a pattern, as in `(H, capacity)` or
        `(B, H, capacity)`.
      return_softmax: Whether to also return the weights, as a sparse array on the mask's pattern.
        Any samples and heads that share the pattern become its dense axes. They are the weights
        after any dropout.
      dropout_rate: The probability that a weight is set to 0. The others are divided by
        `1 - dropout_rate`. It may be traced, and the result is then NaN if it is not from 0 to 1.
      dropout_key: The `jax.random.key` that decides which weights are dropped.
      training: If false, nothing is dropped and `dropout_key` may be None.

    Example:
      >>> query = key = jnp.zeros((1, 1, 3, 1))  # Equal scores give the mean of what is seen.
      >>> value = jnp.array([2.0, 4.0, 9.0]).reshape(1, 1, 3, 1)
      >>> out = F.attention(query, key, value, jsparse.masks.causal(3))
      >>> print(np.asarray(out).round(3).ravel())
      [2. 3. 5.]
    """
    query, key, value = _dense_inputs(query, key, value)
    (batch, heads, length, width), n_keys, dtype = query.shape, key.shape[2], query.dtype
    shapes = [(*lead, length, n_keys) for lead in ((batch * heads,), (batch,), (), (1,))]
    pattern = sparse_mask.pattern
    name = "the pattern of sparse_mask" if sparse_mask.layout == "hybrid" else "sparse_mask"
    _require_shape(name, pattern, "(B * H, L, S), (B, L, S) or one (L, S)", *shapes)
    raise_if_invalid(_OP, pattern)
    has_batch_axis = pattern.shape[:-2] in ((batch,), (batch * heads,))
    sharing = _Sharing(batch, heads, math.prod(pattern.shape[:-2]), has_batch_axis)
    rate = attention_dropout.checked_rate(_OP, dropout_rate, dropout_key, training, dtype)
    bias = _entry_bias(bias, attn_mask, sparse_mask, sharing, accumulator(query.dtype))
    visible = None
    if key_padding_mask is not None:
        flags = _keeps("key_padding_mask", key_padding_mask)
        kept, query = _is_set(flags), _nan_if_additive(flags, query)
        _require_shape("key_padding_mask", kept, "(B, S)", (batch, n_keys))
        # Padded positions may hold anything, and 0 times NaN would be NaN.
        key, value = (jnp.where(kept[:, None, :, None], x, 0) for x in (key, value))
        visible = sharing.fold(jnp.broadcast_to(kept[:, None], key.shape[:3]))
    if scale is not None and layout_of(scale) != "scalar":
        raise TypeError(f"{_OP}: scale must be a scalar, got {layout_of(scale)}")
    if isinstance(scale, jax.Array):
        # The kernels scale in single precision at least, where half precision would overflow.
        query, key, value = (in_dtype(x, accumulator(dtype)) for x in (query, key, value))
        query, scale = query * in_dtype(scale, query.dtype), 1.0
    factor = 1 / math.sqrt(max(width, 1)) if scale is None else float(scale)  # type: ignore[arg-type]

    if not sharing.axes and key.shape[1] != heads:
        pattern = stacked_in_groups(pattern, op=_OP, group=heads // key.shape[1])
    rows = as_rows_for_attention(_OP, pattern)
    dropout = None if rate is None else _dropout(rate, dropout_key, query, sharing, pattern.shape)
    by_query = sharing.fold(query), bias, dropout
    by_key = sharing.fold(key), sharing.fold(value), visible

    def attend(by_query: Any, by_key: Any) -> Array:
        (query, bias, dropout), (key, value, visible) = by_query, by_key
        masks = primitives.Masks(visible, dropout).as_operand()
        return primitives.attention(rows, masks, query, key, value, bias, scale=factor)[0]

    def weigh(by_query: Any, by_key: Any) -> Array:
        (query, bias, dropout), (key, _, visible) = by_query, by_key
        weights = primitives.weights_of(rows, visible, query, key, bias, factor)
        return primitives.dropped(rows, dropout, weights)

    out = sharing.unfold(in_groups(attend, by_query, by_key), length)
    out = in_dtype(attention_dropout.scaled_up(out, rate), dtype)
    if not return_softmax:
        return out
    weights = attention_dropout.scaled_up(in_groups(weigh, by_query, by_key), rate).T.astype(dtype)
    layout = sparse_mask.to_sparse_coo() if sharing.axes else sparse_mask
    return out, layout.with_values(weights.reshape(sparse_mask.capacity, *sharing.axes))

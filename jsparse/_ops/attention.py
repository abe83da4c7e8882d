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
from jsparse._ops.matmul_batches import broadcasts_to
from jsparse._patterns.convert import as_rows_for_attention
from jsparse._patterns.guards import raise_if_invalid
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
        """`(B, H, L, ...)` as `(sharers, patterns * L, ...)`."""
        sharers, (length, *rest) = math.prod(self.axes), x.shape[2:]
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
    _require_shape("key", key, "(B, H, S, D)", (*query.shape[:2], key.shape[2], query.shape[3]))
    _require_shape("value", value, "(B, H, S, any)", (*key.shape[:3], value.shape[3]))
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
    _require_shape("attn_mask", attn_mask, "(L, S)", mask.shape[-2:])
    flags = mask_as(None, mask.pattern.coordinates()[-2:], attn_mask)[None]
    bias = jnp.where(_is_set(flags), jnp.zeros((), dtype) if bias is None else bias, -jnp.inf)
    return _nan_if_additive(flags, bias)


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
) -> Any:
    """Compute softmax attention over only the query-key pairs that `sparse_mask` stores.

    The result is `softmax(scale * query @ key.T + bias) @ value`. A query that sees no key gives 0.
    In the shapes below there are `B` samples, `H` heads, `L` queries and `S` keys.

    Args:
      query: A dense array of shape `(B, H, L, D)`.
      key: A dense array of shape `(B, H, S, D)`.
      value: A dense array of shape `(B, H, S, any)`.
      sparse_mask: The allowed pairs. Its shape is `(L, S)` if all samples and heads share it,
        `(B, L, S)` if each sample's heads do, or else `(B * H, L, S)`. Only its pattern is read.
      key_padding_mask: A dense array of shape `(B, S)` in which 0 or False hides a key. It is not
        additive.
      attn_mask: A dense array of shape `(L, S)` in which 0 or False hides a pair.
      scale: The factor on the scores, which is `1 / sqrt(D)` by default.
      bias: A differentiable number for each entry of the mask, with shape `(capacity,)`. It may
        also have the leading axes that share a pattern, as in `(H, capacity)` or
        `(B, H, capacity)`.
      return_softmax: Whether to also return the weights, as a sparse array on the mask's pattern.
        Any samples and heads that share the pattern become its dense axes.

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
    _require_shape("sparse_mask", sparse_mask, "(B * H, L, S), (B, L, S) or one (L, S)", *shapes)
    raise_if_invalid(_OP, sparse_mask.pattern)
    has_batch_axis = sparse_mask.shape[:-2] in ((batch,), (batch * heads,))
    sharing = _Sharing(batch, heads, math.prod(sparse_mask.shape[:-2]), has_batch_axis)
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

    rows = as_rows_for_attention(_OP, sparse_mask.pattern)
    query, key, value = map(sharing.fold, (query, key, value))
    out = primitives.attention(rows, visible, query, key, value, bias, scale=factor)[0]
    out = in_dtype(sharing.unfold(out, length), dtype)
    if not return_softmax:
        return out
    weights = primitives.weights_of(rows, visible, query, key, bias, factor).T.astype(out.dtype)
    layout = sparse_mask.to_sparse_coo() if sharing.axes else sparse_mask
    return out, layout.with_values(weights.reshape(sparse_mask.capacity, *sharing.axes))

"""Normalisation within each site or each sample, and the spreading of a sample's values."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jsparse._arrays import CooArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.host import is_known
from jsparse._core.inputs import as_dense, as_host_array
from jsparse._core.settings import standard_modes
from jsparse._core.status import fill_padding
from jsparse._ops.elementwise import through_masks
from jsparse._ops.normalization import for_each_channel
from jsparse._ops.pooling import pool_groups
from jsparse._patterns.guards import nan_grad_if_invalid, raise_if_invalid
from jsparse._patterns.slots import sample_slots
from jsparse.primitives import elementwise, indexing


def _require_epsilon(op: str, epsilon: Any) -> None:
    if is_known(epsilon):
        number = as_host_array(op, "epsilon", epsilon)
        if number.ndim or number.dtype.kind == "c" or not number >= 0:
            raise ValueError(f"{op}: epsilon must be a number of at least 0, got {epsilon!r}")


@standard_modes()
def _normalize(op: str, x: CooArray, scale: Any, bias: Any, standardize: Any) -> CooArray:
    given = for_each_channel(op, x, {"scale": scale, "bias": bias})
    dtype = floating(x.dtype)
    wide = accumulator(dtype)

    def normalized(values: Array) -> Array:
        out = standardize(values.astype(wide))
        return (out * given.get("scale", 1) + given.get("bias", 0)).astype(dtype)

    return x._with_data(through_masks(op, x._with_data(in_dtype(x.data, dtype)), normalized))


@public_op
def layer_norm(
    x: CooArray,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    epsilon: float = 1e-5,
) -> CooArray:
    """Normalise the channels of each stored site to a mean of 0 and a variance of 1.

    The channels are the last axis of `x`, which must be dense. `scale` and `bias` have one number
    for each channel. The statistics are computed in at least single precision.

    Example:
      >>> x = jsparse.to_sparse_coo([[1.0, 3.0], [0.0, 0.0]], sparse_dim=1)
      >>> print(np.asarray(F.layer_norm(x, bias=jnp.ones(2)).to_dense()).round(3))
      [[0. 2.]
       [0. 0.]]
    """
    op = "layer_norm"
    _require_epsilon(op, epsilon)

    def standardize(values: Array) -> Array:
        centred = values - values.mean(-1, keepdims=True)
        variance = jnp.square(centred).mean(-1, keepdims=True)
        # Padding has no variance, so with no epsilon it would put NaN in the gradient of `scale`.
        return centred * lax.rsqrt(fill_padding(x.pattern.padding_status, variance, 1) + epsilon)

    return _normalize(op, x, scale, bias, standardize)


@public_op
def instance_norm(
    x: CooArray,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    epsilon: float = 1e-5,
) -> CooArray:
    """Normalise each channel of each sample over that sample's stored sites.

    `x` has shape `(N, *spatial axes, C)`, and only its channels are dense. `scale` and `bias` have
    one number for each channel. There are no running statistics.

    Example:
      >>> x = jsparse.to_sparse_coo([[[1.0], [3.0], [0.0]], [[0.0], [5.0], [9.0]]], sparse_dim=2)
      >>> print(np.asarray(F.instance_norm(x).to_dense()).round(3)[..., 0])
      [[-1.  1.  0.]
       [ 0. -1.  1.]]
    """
    op = "instance_norm"
    if x.sparse_dim() < 2 or x.dense_dim() != 1:
        raise ValueError(
            f"{op}: x must have shape (N, *spatial axes, C), with only C dense, but has shape "
            f"{x.shape} and sparse_dim={x.sparse_dim()}"
        )
    _require_epsilon(op, epsilon)
    samples = sample_slots(x.pattern)

    def mean(terms: Array) -> Array:
        return pool_groups("global_pool", samples, terms, x.shape[0], "mean")

    def standardize(values: Array) -> Array:
        centred = values - indexing.gather(samples, mean(values))
        return centred * indexing.gather(samples, lax.rsqrt(mean(jnp.square(centred)) + epsilon))

    return _normalize(op, x, scale, bias, standardize)


@public_op
def broadcast(x: CooArray, per_sample: ArrayLike) -> CooArray:
    """Return an array on the pattern of `x` in which each site holds its sample's values.

    `per_sample` has shape `(N, C)`, as the result of `global_pool` has, and `C` need not be the
    channels of `x`. Add the result to `x`, multiply by it, or concatenate the two.

    Example:
      >>> x = jsparse.to_sparse_coo([[[1.0], [3.0], [0.0]], [[0.0], [5.0], [9.0]]], sparse_dim=2)
      >>> (x - F.broadcast(x, F.global_pool(x))).to_dense()[..., 0].tolist()
      [[-1.0, 1.0, 0.0], [0.0, -2.0, 2.0]]
    """
    op = "broadcast"
    per_sample = as_dense(op, "per_sample", per_sample)
    if per_sample.ndim != 2 or per_sample.shape[0] != x.shape[0]:
        raise ValueError(
            f"{op}: per_sample must have shape ({x.shape[0]}, channels), with a row for each "
            f"sample of x {x.shape}, got {per_sample.shape}"
        )
    raise_if_invalid(op, x.pattern)
    rows = nan_grad_if_invalid(x.pattern, per_sample)
    data = indexing.gather.as_op[op](sample_slots(x.pattern), rows)
    return x._on(x.pattern, elementwise.values(x.pattern.padding_status, data))

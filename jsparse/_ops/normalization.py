"""Batch normalisation over stored sites."""

from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jsparse._arrays import CooArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.inputs import as_dense
from jsparse._core.settings import standard_modes
from jsparse._ops.convolution_windows import DATA_FORMATS, require_channels_last
from jsparse._patterns.guards import raise_if_invalid
from jsparse.primitives import elementwise, normalization, reduction

Normalized = tuple[CooArray, Array, Array]


def _statistics(x: CooArray, axis_name: Hashable | None) -> tuple[Array, Array, Array]:
    """The count of stored sites, and their mean and biased variance."""

    def pooled(local: Array) -> Array:
        return local if axis_name is None else lax.psum(local, axis_name)

    status, values = x.pattern.padding_status, in_dtype(x.data, accumulator(x.dtype))
    count = pooled(x.pattern.status[0].astype(values.dtype))

    def average(terms: Array) -> Array:
        return pooled(reduction.sum(status, terms, axes=(0,))[0]) / jnp.maximum(count, 1)

    mean = average(values)
    return count, mean, average(elementwise.square(status, values - mean))


# Statistics and parameters are meant to be of a wider dtype than half-precision values.
@standard_modes()
def _normalize(
    op: str,
    x: CooArray,
    given: dict[str, Any],
    *,
    from_batch: bool,
    axis_name: Hashable | None,
    momentum: float,
    epsilon: float,
    data_format: str | None,
) -> Normalized:
    rank = x.ndim - 2
    require_channels_last(op, x, rank, data_format or DATA_FORMATS.get(rank, "channels last"))
    raise_if_invalid(op, x.pattern)
    if x.dtype.kind == "c":
        raise TypeError(f"{op}: x must be real, got {x.dtype}")
    arrays = {name: as_dense(op, name, value) for name, value in given.items() if value is not None}
    for name, array in arrays.items():
        if array.shape != x.shape[-1:]:
            raise ValueError(
                f"{op}: x has {x.shape[-1]} channels, but {name} has shape {array.shape}"
            )
    x = x._with_data(in_dtype(x.data, floating(x.dtype)))
    used = running = [
        in_dtype(arrays[name], floating(arrays[name].dtype)) for name in ("mean", "variance")
    ]
    if from_batch:
        count, *used = _statistics(x, axis_name)
        keep = jnp.where((count > 0) | jnp.isnan(used[0]), momentum, 1)
        running = [
            (keep * old + (1 - keep) * lax.stop_gradient(new)).astype(old.dtype)
            for old, new in zip(running, used, strict=True)
        ]
    wide = accumulator(x.dtype)
    factor = lax.rsqrt(used[1].astype(wide) + epsilon) * arrays.get("scale", 1)
    rows = [
        in_dtype(v, wide)[None]
        for v in (used[0], factor, arrays.get("bias", jnp.zeros_like(factor)))
    ]
    data = normalization.batch_norm.as_op[op](x.pattern.padding_status, x.data, *rows)
    return x._with_data(data), running[0], running[1]


def _uses_batch(training: bool, use_global_stats: bool | None) -> bool:
    return bool(training) if use_global_stats is None else not use_global_stats


@public_op
def batch_norm(
    x: CooArray,
    mean: ArrayLike,
    variance: ArrayLike,
    scale: ArrayLike | None,
    bias: ArrayLike | None,
    *,
    training: bool,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    use_global_stats: bool | None = None,
    data_format: str | None = None,
) -> Normalized:
    """Normalise each channel over the stored sites.

    It returns `(out, new_mean, new_variance)`, where the last two are the running statistics.

    Args:
      x: A hybrid COO array whose only dense axis holds the channels.
      mean, variance: The running statistics, with one number for each channel.
      scale, bias: One number for each channel, or None.
      training: Whether to use the batch's mean and biased variance, and to update the running
        statistics to `momentum * old + (1 - momentum) * batch`. An empty batch leaves them as they
        are.
      use_global_stats: If it is not None, it decides in place of `training`. True selects the
        running statistics, and False the batch's.
      data_format: If given, it is checked against the rank of `x`. It is "NDHWC", "NHWC", "NLC" or
        "NC".

    Example:
      >>> x = jsparse.to_sparse_coo([[1.0], [0.0], [3.0]], sparse_dim=1)
      >>> out, mean, _ = F.batch_norm(x, jnp.zeros(1), jnp.ones(1), None, None, training=True)
      >>> print(np.asarray(out.to_dense()).round(3).ravel())
      [-1.  0.  1.]
      >>> round(mean.item(), 3)  # A tenth of the way from 0 to the batch's mean, which is 2.
      0.2
    """
    return _normalize(
        "batch_norm",
        x,
        {"mean": mean, "variance": variance, "scale": scale, "bias": bias},
        from_batch=_uses_batch(training, use_global_stats),
        axis_name=None,
        momentum=momentum,
        epsilon=epsilon,
        data_format=data_format,
    )


@public_op
def sync_batch_norm(
    x: CooArray,
    mean: ArrayLike,
    variance: ArrayLike,
    scale: ArrayLike | None,
    bias: ArrayLike | None,
    *,
    training: bool,
    axis_name: Hashable,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    use_global_stats: bool | None = None,
    data_format: str | None = None,
) -> Normalized:
    """Compute `batch_norm` with statistics pooled over a named axis of `shard_map` or `vmap`.

    All stored sites along the axis `axis_name` count equally in the statistics.

    Example:
      >>> x = jsparse.to_sparse_coo([[1.0], [0.0], [3.0]], sparse_dim=1)
      >>> def normalise(x):
      ...     state = jnp.zeros(1), jnp.ones(1), None, None
      ...     return F.sync_batch_norm(x, *state, training=True, axis_name="devices")
      >>> stack = jax.tree.map(lambda *leaves: jnp.stack(leaves), x, x * 4)
      >>> _, mean, _ = jax.jit(jax.vmap(normalise, axis_name="devices"))(stack)
      >>> print(np.asarray(mean).round(3).ravel())  # A tenth of the mean of 1, 3, 4 and 12.
      [0.5 0.5]
    """
    return _normalize(
        "sync_batch_norm",
        x,
        {"mean": mean, "variance": variance, "scale": scale, "bias": bias},
        from_batch=_uses_batch(training, use_global_stats),
        axis_name=axis_name,
        momentum=momentum,
        epsilon=epsilon,
        data_format=data_format,
    )

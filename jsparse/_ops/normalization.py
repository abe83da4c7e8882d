"""Batch normalisation over stored sites."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jsparse._arrays import CooArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.host import is_known
from jsparse._core.inputs import as_dense
from jsparse._core.settings import current_settings, standard_modes, using
from jsparse._ops.convolution_windows import DATA_FORMATS, require_channels_last
from jsparse._patterns.guards import raise_if_invalid
from jsparse.primitives import normalization_batch as primitives

Normalized = tuple[CooArray, Array, Array]


def for_each_channel(op: str, x: CooArray, given: dict[str, Any]) -> dict[str, Array]:
    """Those of `given` that are not None, once they and `x` are checked."""
    raise_if_invalid(op, x.pattern)
    if x.dtype.kind == "c":
        raise TypeError(f"{op}: x must be real, got {x.dtype}")
    arrays = {name: as_dense(op, name, value) for name, value in given.items() if value is not None}
    for name, array in arrays.items():
        if array.dtype.kind == "c":
            raise TypeError(f"{op}: {name} must be real, got {array.dtype}")
        if array.shape != x.shape[-1:]:
            raise ValueError(
                f"{op}: x has {x.shape[-1]} channels, so {name} must have shape {x.shape[-1:]}, "
                f"but {name} has shape {array.shape}"
            )
    return arrays


def _statistics(x: CooArray, axis_name: Hashable | None) -> tuple[Array, Array, Array]:
    """The count of stored sites, and the rows of their mean and biased variance."""
    mean, variance = primitives.channel_moments(x.pattern.padding_status, x.data)
    count = x.pattern.status[0].astype(mean.dtype)
    if axis_name is None:
        return count, mean, variance
    total = lax.psum(count, axis_name)
    share = count / jnp.maximum(total, 1)
    pooled = lax.psum(share * mean, axis_name)
    return total, pooled, lax.psum(share * (variance + jnp.square(mean - pooled)), axis_name)


def _awaiting_relu(x: CooArray, normalize: Callable[..., Array]) -> CooArray:
    """The normalised array, which offers a `relu` after it the same pass with both in it.

    JAX then drops the plain pass, unless something else uses its result.
    """
    out = x._with_data(normalize(rectifies=False))
    if isinstance(out.data, jax.core.Tracer):
        both = using(current_settings())(functools.partial(normalize, rectifies=True))
        out._rectified = out.data, both
    return out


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
    arrays = for_each_channel(op, x, given)
    x = x._with_data(in_dtype(x.data, floating(x.dtype)))
    running = [in_dtype(arrays[n], floating(arrays[n].dtype)) for n in ("mean", "variance")]
    wide, width = accumulator(x.dtype), x.shape[-1]
    mean, variance, scale, bias = (
        in_dtype(arrays[name], wide)[None]
        if name in arrays
        else jnp.full((1, width), default, wide)
        for name, default in {"mean": 0, "variance": 1, "scale": 1, "bias": 0}.items()
    )
    if from_batch:
        count, mean, variance = _statistics(x, axis_name)
        keep = jnp.where((count > 0) | jnp.isnan(mean[0]), momentum, 1)
        running = [
            (keep * old + (1 - keep) * lax.stop_gradient(new[0])).astype(old.dtype)
            for old, new in zip(running, (mean, variance), strict=True)
        ]
    inverse_deviation = lax.rsqrt(variance + epsilon).astype(wide)
    # The rule of the training pass assumes statistics of this `x` alone, and a constant epsilon.
    if from_batch and axis_name is None and is_known(epsilon):
        primitive, factors = primitives.batch_norm_training, [inverse_deviation, scale]
    else:
        primitive, factors = primitives.batch_norm, [inverse_deviation * scale]
    operands = x.pattern.padding_status, x.data, mean, *factors, bias
    normalize = functools.partial(primitive.as_op[op], *operands)
    return _awaiting_relu(x, normalize), running[0], running[1]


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
    Under `jit`, a `relu` of `out` runs in the same passes over the values, forward and backward.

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

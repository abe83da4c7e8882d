"""Batch norm layers."""

import functools
from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers

from jsparse._arrays import CooArray
from jsparse.nn import functional
from jsparse.nn._layers.parameters import cast, float_dtype, parameter, value_of


class BatchNorm(nnx.Module):
    """A layer that applies `functional.batch_norm`, and keeps the running statistics.

    It follows the model's `train()` and `eval()` modes. The result has `dtype`, or by default the
    dtype of the input. The weight and the bias are kept in `param_dtype`, and the running
    statistics in float32.

    Example:
      >>> x = jsparse.to_sparse_coo([[1.0], [0.0], [3.0]], sparse_dim=1)
      >>> layer = jsparse.nn.BatchNorm(1)
      >>> print(np.asarray(layer(x).to_dense()).round(3).ravel())
      [-1.  0.  1.]
      >>> round(layer.mean[...].item(), 3)  # It has moved from 0 towards the batch's mean, 2.
      0.2
    """

    dtype: Any = None  # For layers that were pickled before they had one.

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str | None = None,
        use_global_stats: bool | None = None,
        *,
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        op, shape = type(self).__name__, (num_features,)
        self.dtype = float_dtype(op, "dtype", dtype)
        how = rngs, float_dtype(op, "param_dtype", param_dtype)
        self.weight = parameter("weight_attr", weight_attr, initializers.ones, shape, *how)
        self.bias = parameter("bias_attr", bias_attr, initializers.zeros, shape, *how)
        self.mean = nnx.BatchStat(jnp.zeros(shape, jnp.float32))
        self.variance = nnx.BatchStat(jnp.ones(shape, jnp.float32))
        self.momentum, self.epsilon, self.data_format = momentum, epsilon, data_format
        self.use_global_stats = use_global_stats
        self.use_running_average = False  # The name that Flax's train() and eval() set.
        self.axis_name: Hashable | None = None

    def set_view(self, use_running_average: bool | None = None) -> None:
        """What `nnx.view` calls."""
        if use_running_average is not None:
            self.use_running_average = use_running_average

    def __call__(self, x: CooArray) -> CooArray:
        synced = functools.partial(functional.sync_batch_norm, axis_name=self.axis_name)
        normalize: Any = functional.batch_norm if self.axis_name is None else synced
        out, mean, variance = normalize(
            cast(x, self.dtype),
            *map(value_of, (self.mean, self.variance, self.weight, self.bias)),
            training=not self.use_running_average,
            momentum=self.momentum,
            epsilon=self.epsilon,
            use_global_stats=self.use_global_stats,
            data_format=self.data_format,
        )
        if mean is not value_of(self.mean):
            self.mean[...], self.variance[...] = mean, variance
        return out


class SyncBatchNorm(BatchNorm):
    """A `BatchNorm` whose statistics are pooled over a named axis of `shard_map` or `vmap`.

    Example:
      >>> x = jsparse.to_sparse_coo([[1.0], [0.0], [3.0]], sparse_dim=1)
      >>> def normalise(x):
      ...     return jsparse.nn.SyncBatchNorm(1, axis_name="devices")(x).values()
      >>> stack = jax.tree.map(lambda *leaves: jnp.stack(leaves), x, x * 4)
      >>> out = jax.jit(jax.vmap(normalise, axis_name="devices"))(stack)
      >>> print(np.asarray(out).round(2).ravel())  # 1, 3, 4 and 12 are normalised together.
      [-0.96 -0.48 -0.24  1.67]
    """

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str | None = None,
        *,
        axis_name: Hashable,
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        settings = num_features, momentum, epsilon, weight_attr, bias_attr, data_format
        super().__init__(*settings, dtype=dtype, param_dtype=param_dtype, rngs=rngs)
        self.axis_name = axis_name

    @staticmethod
    def convert_sync_batchnorm(layer: nnx.Module, axis_name: Hashable) -> Any:
        """Return a copy of the model `layer` in which every `BatchNorm` pools over `axis_name`.

        Example:
          >>> from flax import nnx
          >>> model = nnx.Sequential(jsparse.nn.BatchNorm(1), jsparse.nn.ReLU())
          >>> synced = jsparse.nn.SyncBatchNorm.convert_sync_batchnorm(model, "devices")
          >>> [type(layer).__name__ for layer in synced.layers]
          ['SyncBatchNorm', 'ReLU']
        """
        converted = nnx.clone(layer)
        for _, module in nnx.iter_graph(converted):
            if isinstance(module, BatchNorm):
                module.__class__, module.axis_name = SyncBatchNorm, axis_name
        return converted

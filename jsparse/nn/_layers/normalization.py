"""Batch norm layers."""

import functools
from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers

from jsparse._arrays import CooArray
from jsparse.nn import functional
from jsparse.nn._layers.parameters import parameter, value_of


class BatchNorm(nnx.Module):
    """`functional.batch_norm` with its state. It follows the model's `train()` and `eval()`."""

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
        rngs: nnx.Rngs | None = None,
    ) -> None:
        shape = (num_features,)
        self.weight = parameter("weight_attr", weight_attr, initializers.ones, shape, rngs)
        self.bias = parameter("bias_attr", bias_attr, initializers.zeros, shape, rngs)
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
            x,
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
    """`BatchNorm` with statistics pooled over a named axis of `shard_map` or `vmap`."""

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
        rngs: nnx.Rngs | None = None,
    ) -> None:
        super().__init__(
            num_features, momentum, epsilon, weight_attr, bias_attr, data_format, rngs=rngs
        )
        self.axis_name = axis_name

    @staticmethod
    def convert_sync_batchnorm(layer: nnx.Module, axis_name: Hashable) -> Any:
        """A copy of `layer` in which every `BatchNorm` pools over `axis_name`."""
        converted = nnx.clone(layer)
        for _, module in nnx.iter_graph(converted):
            if isinstance(module, BatchNorm):
                module.__class__, module.axis_name = SyncBatchNorm, axis_name
        return converted

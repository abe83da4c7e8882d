"""Layers that normalise within each site or each sample, and so keep no statistics."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers

from jsparse._arrays import CooArray
from jsparse._arrays.dispatch import layout_of
from jsparse.nn import functional
from jsparse.nn._layers.graph_inputs import as_width, is_number
from jsparse.nn._layers.parameters import cast, float_dtype, parameter, value_of


class _LocalNorm(nnx.Module):
    _function: ClassVar[Callable[..., CooArray]]

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        *,
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        op = type(self).__name__
        if not is_number(epsilon) or not epsilon >= 0:
            raise ValueError(f"{op}: epsilon must be a number of at least 0, got {epsilon!r}")
        self.num_features, self.epsilon = as_width(op, "num_features", num_features), epsilon
        self.dtype, shape = float_dtype(op, "dtype", dtype), (self.num_features,)
        how = rngs, float_dtype(op, "param_dtype", param_dtype)
        self.weight = parameter("weight_attr", weight_attr, initializers.ones, shape, *how)
        self.bias = parameter("bias_attr", bias_attr, initializers.zeros, shape, *how)

    def __call__(self, x: CooArray) -> CooArray:
        if layout_of(x) == "hybrid" and x.shape[-1:] != (self.num_features,):
            raise ValueError(
                f"{type(self).__name__}: x must have shape (..., {self.num_features}), "
                f"got {x.shape}"
            )
        weight, bias = value_of(self.weight), value_of(self.bias)
        return type(self)._function(cast(x, self.dtype), weight, bias, self.epsilon)


class LayerNorm(_LocalNorm):
    """A layer that applies `functional.layer_norm` with its own weight and bias.

    It normalises the channels of each stored site. The result has `dtype`, or by default the dtype
    of the input.

    Example:
      >>> x = jsparse.to_sparse_coo([[1.0, 3.0], [0.0, 0.0]], sparse_dim=1)
      >>> print(np.asarray(jsparse.nn.LayerNorm(2)(x).to_dense()).round(3))
      [[-1.  1.]
       [ 0.  0.]]
    """

    _function = functional.layer_norm


class InstanceNorm(_LocalNorm):
    """A layer that applies `functional.instance_norm` with its own weight and bias.

    It normalises each channel over the stored sites of each sample, in training and in evaluation
    alike. The result has `dtype`, or by default the dtype of the input.

    Example:
      >>> x = jsparse.to_sparse_coo([[[1.0], [3.0], [0.0]], [[0.0], [5.0], [9.0]]], sparse_dim=2)
      >>> print(np.asarray(jsparse.nn.InstanceNorm(1)(x).to_dense()).round(3)[..., 0])
      [[-1.  1.  0.]
       [ 0. -1.  1.]]
    """

    _function = functional.instance_norm

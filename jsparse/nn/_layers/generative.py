"""Layers that generate the sites of a finer grid."""

from typing import Any

import jax.numpy as jnp
from flax import nnx

from jsparse._arrays import CooArray
from jsparse.nn import functional
from jsparse.nn._layers.capacities import CapacityLayer
from jsparse.nn._layers.windows import SpreadingConvolution, hashable


class _TransposedConvolution(SpreadingConvolution):
    """Its arguments are in the order of the dense transposed convolutions of Paddle."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str | None = None,
        *,
        capacity: int | None = None,
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        window = kernel_size, stride, padding, dilation, groups, "zeros"
        rest = weight_attr, bias_attr, data_format
        super().__init__(
            in_channels,
            out_channels,
            *window,
            *rest,
            capacity=capacity,
            dtype=dtype,
            param_dtype=param_dtype,
            rngs=rngs,
        )
        self.output_padding = hashable(output_padding)

    def _apply(self, x: CooArray, **options: Any) -> CooArray:
        return super()._apply(x, output_padding=self.output_padding, **options)


class ConvTranspose3D(_TransposedConvolution):
    """A layer that applies `functional.conv_transpose3d` with its own weight and bias.

    Its result is stored wherever a tap lands. `InverseConv3D` returns to earlier sites instead.

    Example:
      >>> from flax import nnx
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> jsparse.nn.ConvTranspose3D(1, 8, 2, stride=2, rngs=nnx.Rngs(0))(x)
      CooArray(float32[1, 2, 2, 8, 8], nnz=16, capacity=16, sparse_dim=4)
    """

    _rank = 3
    _function = functional.conv_transpose3d


class ConvTranspose2D(_TransposedConvolution):
    """A layer that applies `functional.conv_transpose2d` with its own weight and bias.

    Example:
      >>> from flax import nnx
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 4, 1), sparse_dim=3)
      >>> jsparse.nn.ConvTranspose2D(1, 8, 2, stride=2, rngs=nnx.Rngs(0))(x)
      CooArray(float32[1, 2, 8, 8], nnz=8, capacity=8, sparse_dim=3)
    """

    _rank = 2
    _function = functional.conv_transpose2d


class ConvTranspose(_TransposedConvolution):
    """A layer that applies `functional.conv_transpose`. `kernel_size` has a size for each axis.

    Example:
      >>> from flax import nnx
      >>> x = jsparse.to_sparse_coo(np.array([1.0, 2.0, 0.0, 0.0]).reshape(1, 4, 1), sparse_dim=2)
      >>> jsparse.nn.ConvTranspose(1, 8, (2,), stride=2, rngs=nnx.Rngs(0))(x)
      CooArray(float32[1, 8, 8], nnz=4, capacity=4, sparse_dim=2)
    """

    _function = functional.conv_transpose


class Upsample(CapacityLayer):
    """A layer that applies `functional.upsample` to a grid of any rank.

    If a call passes `like`, the result has its pattern, and the layer's `capacity` is not used.

    Example:
      >>> x = jsparse.to_sparse_coo(np.array([1.0, 0.0, 2.0]).reshape(1, 3, 1), sparse_dim=2)
      >>> jsparse.nn.Upsample(2)(x).to_dense().ravel().tolist()
      [1.0, 1.0, 0.0, 0.0, 2.0, 2.0]
    """

    def __init__(self, scale_factor: Any, *, capacity: int | None = None) -> None:
        super().__init__(capacity=capacity)
        self.scale_factor = hashable(scale_factor)

    def __call__(
        self, x: CooArray, like: CooArray | None = None, *, capacity: int | None = None
    ) -> CooArray:
        capacity = self._capacity_for(capacity, like)
        return functional.upsample(x, self.scale_factor, like=like, capacity=capacity)

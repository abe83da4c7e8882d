"""Convolution and pooling layers."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from flax import nnx
from jax.nn import initializers

from jsparse._arrays import CooArray
from jsparse._ops.convolution_windows import DATA_FORMATS, per_axis
from jsparse.nn import functional
from jsparse.nn._layers.parameters import parameter, value_of


def _hashable(value: Any) -> Any:
    """Flax needs to hash a layer's settings."""
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple | np.ndarray) else value


class _Conv(nnx.Module):
    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str | None = None,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        name, wanted = type(self).__name__, DATA_FORMATS[self._rank]
        if padding_mode != "zeros":
            raise ValueError(f"{name}: padding_mode must be 'zeros', got {padding_mode!r}")
        if data_format not in (None, wanted):
            raise ValueError(f"{name}: data_format must be {wanted!r}, got {data_format!r}")
        if (
            min(in_channels, out_channels, groups) < 1
            or in_channels % groups
            or out_channels % groups
        ):
            raise ValueError(
                f"{name}: groups={groups} must divide in_channels={in_channels} and "
                f"out_channels={out_channels}, all positive"
            )
        if weight_attr is False:
            raise ValueError(
                f"{name}: weight_attr cannot be False, since a convolution needs its weight"
            )
        self.kernel_size = per_axis(name, "kernel_size", kernel_size, self._rank)
        self.stride, self.padding, self.dilation = map(_hashable, (stride, padding, dilation))
        self.groups = groups
        shape = (*self.kernel_size, in_channels // groups, out_channels)
        he_normal = initializers.normal(math.sqrt(2 / math.prod(shape[:-1])))
        self.weight = parameter("weight_attr", weight_attr, he_normal, shape, rngs)
        self.bias = parameter("bias_attr", bias_attr, initializers.zeros, (out_channels,), rngs)

    def _apply(self, function: Callable[..., CooArray], x: CooArray, **options: Any) -> CooArray:
        window = {"stride": self.stride, "padding": self.padding, "dilation": self.dilation}
        return function(
            x,
            value_of(self.weight),
            bias=value_of(self.bias),
            groups=self.groups,
            **window,
            **options,
        )


class _SubmConv(_Conv):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        key: str | None = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str | None = None,
        backend: str | None = None,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        if backend not in (None, "igemm"):
            raise ValueError(
                f"{type(self).__name__}: backend must be None or 'igemm', got {backend!r}"
            )
        window = kernel_size, stride, padding, dilation, groups, padding_mode
        super().__init__(
            in_channels, out_channels, *window, weight_attr, bias_attr, data_format, rngs=rngs
        )


class Conv3D(_Conv):
    """A layer that applies `functional.conv3d` with its own weight and bias.

    `weight_attr` and `bias_attr` take a JAX initialiser, and `bias_attr=False` leaves the bias out.

    Example:
      >>> from flax import nnx
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> layer = jsparse.nn.Conv3D(1, 8, (1, 1, 3), padding="SAME", rngs=nnx.Rngs(0))
      >>> layer(x)
      CooArray(float32[1, 1, 1, 4, 8], nnz=3, capacity=3, sparse_dim=4)
    """

    _rank = 3

    def __call__(self, x: CooArray, *, capacity: int | None = None, table: Any = None) -> CooArray:
        return self._apply(functional.conv3d, x, capacity=capacity, table=table)


class Conv2D(_Conv):
    """A layer that applies `functional.conv2d` with its own weight and bias.

    Example:
      >>> from flax import nnx
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 4, 1), sparse_dim=3)
      >>> layer = jsparse.nn.Conv2D(1, 8, (1, 3), padding="SAME", rngs=nnx.Rngs(0))
      >>> layer(x)
      CooArray(float32[1, 1, 4, 8], nnz=3, capacity=3, sparse_dim=3)
    """

    _rank = 2

    def __call__(self, x: CooArray, *, capacity: int | None = None, table: Any = None) -> CooArray:
        return self._apply(functional.conv2d, x, capacity=capacity, table=table)


class InverseConv3D(_Conv):
    """A layer that applies `functional.inverse_conv3d` with its own weight and bias.

    Example:
      >>> from flax import nnx
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> coarse = F.max_pool3d(x, (1, 1, 3))
      >>> layer = jsparse.nn.InverseConv3D(1, 8, (1, 1, 3), stride=(1, 1, 3), rngs=nnx.Rngs(0))
      >>> layer(coarse, like=x)
      CooArray(float32[1, 1, 1, 4, 8], nnz=2, capacity=2, sparse_dim=4)
    """

    _rank = 3

    def __call__(self, x: CooArray, like: CooArray, *, table: Any = None) -> CooArray:
        return self._apply(functional.inverse_conv3d, x, like=like, table=table)


class SubmConv3D(_SubmConv):
    """A layer that applies `functional.subm_conv3d` with its own weight and bias.

    `key` and `backend` are accepted as in Paddle, and change nothing.

    Example:
      >>> from flax import nnx
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> jsparse.nn.SubmConv3D(1, 8, (1, 1, 3), rngs=nnx.Rngs(0))(x)
      CooArray(float32[1, 1, 1, 4, 8], nnz=2, capacity=2, sparse_dim=4)
    """

    _rank = 3

    def __call__(self, x: CooArray, *, table: Any = None) -> CooArray:
        return self._apply(functional.subm_conv3d, x, table=table)


class SubmConv2D(_SubmConv):
    """A layer that applies `functional.subm_conv2d` with its own weight and bias.

    Example:
      >>> from flax import nnx
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 4, 1), sparse_dim=3)
      >>> jsparse.nn.SubmConv2D(1, 8, (1, 3), rngs=nnx.Rngs(0))(x)
      CooArray(float32[1, 1, 4, 8], nnz=2, capacity=2, sparse_dim=3)
    """

    _rank = 2

    def __call__(self, x: CooArray, *, table: Any = None) -> CooArray:
        return self._apply(functional.subm_conv2d, x, table=table)


class MaxPool3D(nnx.Module):
    """A layer that applies `functional.max_pool3d`.

    Example:
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> jsparse.nn.MaxPool3D((1, 1, 2))(x).to_dense().ravel().tolist()
      [2.0, 0.0]
    """

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NDHWC",
    ) -> None:
        if return_mask:
            raise ValueError("MaxPool3D: there is no mask to return. InverseConv3D goes back up.")
        self.kernel_size, self.stride, self.padding = map(_hashable, (kernel_size, stride, padding))
        self.ceil_mode, self.data_format = ceil_mode, data_format

    def __call__(self, x: CooArray, *, capacity: int | None = None, table: Any = None) -> CooArray:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode, self.data_format
        return functional.max_pool3d(x, *window, capacity=capacity, table=table)

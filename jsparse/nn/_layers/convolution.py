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
    """`functional.conv3d` with a weight and a bias. `bias_attr=False` leaves the bias out."""

    _rank = 3

    def __call__(self, x: CooArray, *, capacity: int | None = None, table: Any = None) -> CooArray:
        return self._apply(functional.conv3d, x, capacity=capacity, table=table)


class Conv2D(_Conv):
    """`functional.conv2d` with a weight and a bias."""

    _rank = 2

    def __call__(self, x: CooArray, *, capacity: int | None = None, table: Any = None) -> CooArray:
        return self._apply(functional.conv2d, x, capacity=capacity, table=table)


class InverseConv3D(_Conv):
    """`functional.inverse_conv3d` with a weight and a bias."""

    _rank = 3

    def __call__(self, x: CooArray, like: CooArray, *, table: Any = None) -> CooArray:
        return self._apply(functional.inverse_conv3d, x, like=like, table=table)


class SubmConv3D(_SubmConv):
    """`functional.subm_conv3d` with a weight and a bias. `key` and `backend` change nothing."""

    _rank = 3

    def __call__(self, x: CooArray, *, table: Any = None) -> CooArray:
        return self._apply(functional.subm_conv3d, x, table=table)


class SubmConv2D(_SubmConv):
    """`functional.subm_conv2d` with a weight and a bias."""

    _rank = 2

    def __call__(self, x: CooArray, *, table: Any = None) -> CooArray:
        return self._apply(functional.subm_conv2d, x, table=table)


class MaxPool3D(nnx.Module):
    """`functional.max_pool3d` as a layer."""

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

"""The base classes of the convolution and pooling layers.

A new layer subclasses the kind that says where its result is stored, and sets `_function` and
`_rank`. A convolution without a `_rank` takes it from the length of `kernel_size`.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.nn import initializers

from jsparse._arrays import CooArray
from jsparse._arrays.dispatch import layout_of
from jsparse._ops.convolution_windows import DATA_FORMATS, per_axis
from jsparse.nn._layers.capacities import CapacityLayer
from jsparse.nn._layers.parameters import cast, float_dtype, parameter, value_of


def hashable(value: Any) -> Any:
    """Flax needs to hash a layer's settings."""
    return tuple(map(hashable, value)) if isinstance(value, list | tuple | np.ndarray) else value


class Convolution(nnx.Module):
    """A weight, a bias and a window."""

    _rank: ClassVar[int | None] = None
    _function: ClassVar[Callable[..., CooArray]]
    dtype: Any = None  # For layers that were pickled before they had one.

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
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        name = type(self).__name__
        if self._rank is None and np.ndim(kernel_size) != 1:
            raise ValueError(
                f"{name}: kernel_size must have a size for each spatial axis, got {kernel_size}"
            )
        rank = self._rank or len(kernel_size)
        if padding_mode != "zeros":
            raise ValueError(f"{name}: padding_mode must be 'zeros', got {padding_mode!r}")
        if data_format not in (None, wanted := DATA_FORMATS.get(rank)):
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
        self.kernel_size = per_axis(name, "kernel_size", kernel_size, rank)
        self.stride, self.padding, self.dilation = map(hashable, (stride, padding, dilation))
        self.groups, self.dtype = groups, float_dtype(name, "dtype", dtype)
        shape = (*self.kernel_size, in_channels // groups, out_channels)
        he_normal = initializers.normal(math.sqrt(2 / math.prod(shape[:-1])))
        how = rngs, float_dtype(name, "param_dtype", param_dtype)
        self.weight = parameter("weight_attr", weight_attr, he_normal, shape, *how)
        self.bias = parameter("bias_attr", bias_attr, initializers.zeros, (out_channels,), *how)

    def _apply(self, x: CooArray, **options: Any) -> CooArray:
        weight, bias = value_of(self.weight, self.dtype), value_of(self.bias, self.dtype)
        # The op would blame the weight's layout, which a layer's user did not choose.
        rank, n_in = weight.ndim - 2, weight.shape[-2] * self.groups
        if layout_of(x) == "hybrid" and (x.ndim, x.shape[-1]) != (rank + 2, n_in):
            raise ValueError(
                f"{type(self).__name__}: x must have shape (N, {rank} spatial axes, {n_in}), "
                f"got {x.shape}"
            )
        window = {"stride": self.stride, "padding": self.padding, "dilation": self.dilation}
        x = cast(x, self.dtype)
        return type(self)._function(x, weight, bias=bias, groups=self.groups, **window, **options)


class SpreadingConvolution(Convolution, CapacityLayer):
    """Its result has a new pattern."""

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
        capacity: int | None = None,
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        CapacityLayer.__init__(self, capacity=capacity)
        window = kernel_size, stride, padding, dilation, groups, padding_mode
        rest = weight_attr, bias_attr, data_format
        Convolution.__init__(
            self,
            in_channels,
            out_channels,
            *window,
            *rest,
            dtype=dtype,
            param_dtype=param_dtype,
            rngs=rngs,
        )

    def __call__(self, x: CooArray, *, capacity: int | None = None, table: Any = None) -> CooArray:
        return self._apply(x, capacity=self._capacity_for(capacity, table), table=table)


class SubmanifoldConvolution(Convolution):
    """Its result has the pattern of its input."""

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
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        if backend not in (None, "igemm"):
            raise ValueError(
                f"{type(self).__name__}: backend must be None or 'igemm', got {backend!r}"
            )
        window = kernel_size, stride, padding, dilation, groups, padding_mode
        rest = weight_attr, bias_attr, data_format
        super().__init__(
            in_channels,
            out_channels,
            *window,
            *rest,
            dtype=dtype,
            param_dtype=param_dtype,
            rngs=rngs,
        )

    def __call__(self, x: CooArray, *, table: Any = None) -> CooArray:
        return self._apply(x, table=table)


class InverseConvolution(Convolution):
    """Its result has the pattern of a second argument."""

    def __call__(self, x: CooArray, like: CooArray, *, table: Any = None) -> CooArray:
        return self._apply(x, like=like, table=table)


class Pooling(CapacityLayer):
    """A window without parameters. Its result has a new pattern."""

    _rank: ClassVar[int]
    _function: ClassVar[Callable[..., CooArray]]

    def __init__(
        self, *window: Any, ceil_mode: bool, data_format: str | None, capacity: int | None
    ) -> None:
        super().__init__(capacity=capacity)
        self.kernel_size, self.stride, self.padding = map(hashable, window)
        self.ceil_mode, self.data_format = ceil_mode, data_format or DATA_FORMATS[self._rank]

    def _options(self) -> dict[str, Any]:
        return {"ceil_mode": self.ceil_mode, "data_format": self.data_format}

    def __call__(self, x: CooArray, *, capacity: int | None = None, table: Any = None) -> CooArray:
        window, room = (
            (self.kernel_size, self.stride, self.padding),
            self._capacity_for(capacity, table),
        )
        return type(self)._function(x, *window, capacity=room, table=table, **self._options())


class MaxPooling(Pooling):
    """It has the arguments of Paddle's layer."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str | None = None,
        *,
        capacity: int | None = None,
    ) -> None:
        if return_mask:
            raise ValueError(
                f"{type(self).__name__}: there is no mask to return. "
                f"InverseConv{self._rank}D goes back up."
            )
        window = kernel_size, stride, padding
        super().__init__(*window, ceil_mode=ceil_mode, data_format=data_format, capacity=capacity)


class AveragePooling(Pooling):
    """It has the arguments of its function."""

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        data_format: str | None = None,
        *,
        divisor_override: int | None = None,
        capacity: int | None = None,
    ) -> None:
        window = kernel_size, stride, padding
        super().__init__(*window, ceil_mode=ceil_mode, data_format=data_format, capacity=capacity)
        self.divisor_override = divisor_override

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"divisor_override": self.divisor_override}

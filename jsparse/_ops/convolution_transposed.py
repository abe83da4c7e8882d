"""Transposed convolution that generates its own pattern."""

from typing import Any

from jax.typing import ArrayLike

from jsparse._arrays import CooArray
from jsparse._arrays.dispatch import public_op
from jsparse._ops.convolution_call import Convolution
from jsparse._ops.convolution_windows import Sizes
from jsparse._patterns.neighbours import NeighbourTable


@public_op
def conv_transpose3d(
    x: CooArray,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NDHWC",
    *,
    capacity: int | None = None,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Compute the transposed convolution of a sparse grid, stored wherever a tap lands.

    Through tap `k`, site `i` adds to site `i * stride - padding + k * dilation`. The kernel is not
    flipped, as in PyTorch. An axis of size `n` gets the size
    `(n - 1) * stride - 2 * padding + (kernel size - 1) * dilation + 1 + output_padding`. To return
    to the sites of an earlier array instead of generating new ones, use `inverse_conv3d`.

    Args:
      x: A hybrid COO array of shape `(N, D, H, W, C)` with `sparse_dim=4`.
      weight: An array of shape `(kD, kH, kW, C / groups, output channels)`.
      bias: An array of shape `(output channels,)`, which is added at the stored sites.
      stride, dilation: An int, or one for each spatial axis.
      padding: How much is cut from the ends of the result, in any form that `conv3d` takes. "SAME"
        gives the size `n * stride`.
      output_padding: How much is added to the far end of each axis. It must be less than the stride
        or the dilation.
      groups: The number of separate groups that the channels form.
      capacity: The number of output sites to make room for. The default for a traced pattern is the
        number of taps times the capacity of `x`, which is tight only if windows do not overlap.
      table: The result of `neighbour_table` with `transposed=True`, if the table was built ahead.

    Example:
      >>> x = jsparse.to_sparse_coo(np.array([1.0, 0.0, 2.0]).reshape(1, 1, 1, 3, 1), sparse_dim=4)
      >>> weight = jnp.array([1.0, 10.0]).reshape(1, 1, 2, 1, 1)
      >>> F.conv_transpose3d(x, weight, stride=(1, 1, 2)).to_dense().ravel().tolist()
      [1.0, 10.0, 0.0, 0.0, 2.0, 20.0]
    """
    convolution = Convolution.of("conv_transpose3d", x, weight, bias, groups, data_format)
    window = stride, padding, output_padding, dilation
    return convolution.transposed(*window, capacity=capacity, table=table)


@public_op
def conv_transpose2d(
    x: CooArray,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NHWC",
    *,
    capacity: int | None = None,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Compute `conv_transpose3d` in two dimensions, on a sparse grid of shape `(N, H, W, C)`.

    The weight has shape `(kH, kW, C / groups, output channels)`.

    Example:
      >>> x = jsparse.to_sparse_coo(np.array([1.0, 2.0, 0.0]).reshape(1, 1, 3, 1), sparse_dim=3)
      >>> F.conv_transpose2d(x, jnp.ones((1, 2, 1, 1))).to_dense().ravel().tolist()
      [1.0, 3.0, 2.0, 0.0]
    """
    convolution = Convolution.of("conv_transpose2d", x, weight, bias, groups, data_format)
    window = stride, padding, output_padding, dilation
    return convolution.transposed(*window, capacity=capacity, table=table)

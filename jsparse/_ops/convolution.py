"""Convolution of hybrid COO arrays with their channels last."""

from typing import Any

from jax.typing import ArrayLike

from jsparse._arrays import CooArray
from jsparse._arrays.dispatch import public_op
from jsparse._ops.convolution_call import Convolution
from jsparse._ops.convolution_windows import Sizes
from jsparse._patterns.neighbours import NeighbourTable


@public_op
def conv3d(
    x: CooArray,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NDHWC",
    *,
    capacity: int | None = None,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Convolve a sparse grid of shape `(N, D, H, W, C)` with a dense weight.

    The operation is a cross-correlation, so the kernel is not flipped. The result is stored at
    every output site whose window covers a stored input site.

    Args:
      x: A hybrid COO array with `sparse_dim=4`.
      weight: An array of shape `(kD, kH, kW, C / groups, output channels)`.
      bias: An array of shape `(output channels,)`, which is added at the stored sites.
      stride, dilation: An int, or one for each spatial axis.
      padding: "SAME", "VALID", an int, one int for each axis, a flat list `[before, after, ...]`,
        or a pair for each axis.
      groups: The number of separate groups that the channels form. With `C` groups the convolution
        is depthwise.
      capacity: The number of output sites to make room for. The default for a traced pattern is
        safe, but is often far more than is needed.
      table: The result of `neighbour_table`, if the table was built ahead.

    Example:
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> out = F.conv3d(x, jnp.ones((1, 1, 3, 1, 1)), padding="SAME")
      >>> out.to_dense().ravel().tolist()  # The pattern has grown by one site.
      [3.0, 3.0, 2.0, 0.0]
    """
    convolution = Convolution.of("conv3d", x, weight, bias, groups, data_format)
    return convolution.forwards(stride, padding, dilation, capacity=capacity, table=table)


@public_op
def conv2d(
    x: CooArray,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NHWC",
    *,
    capacity: int | None = None,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Convolve a sparse grid of shape `(N, H, W, C)`, as `conv3d` does in three dimensions.

    The weight has shape `(kH, kW, C / groups, output channels)`.

    Example:
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 4, 1), sparse_dim=3)
      >>> out = F.conv2d(x, jnp.ones((1, 3, 1, 1)), padding="SAME")
      >>> out.to_dense().ravel().tolist()  # The pattern has grown by one site.
      [3.0, 3.0, 2.0, 0.0]
    """
    convolution = Convolution.of("conv2d", x, weight, bias, groups, data_format)
    return convolution.forwards(stride, padding, dilation, capacity=capacity, table=table)


@public_op
def subm_conv3d(
    x: CooArray,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NDHWC",
    key: str | None = None,
    *,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Compute `conv3d` only at the stored sites of `x`, so that the result keeps its pattern.

    This is a submanifold convolution. A window of size `k` is centred on tap `k // 2`. As in
    Paddle, `stride` and `padding` are ignored. `key` is ignored too, because layers on the same
    pattern share their neighbour table without it.

    Example:
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> F.subm_conv3d(x, jnp.ones((1, 1, 3, 1, 1))).to_dense().ravel().tolist()
      [3.0, 3.0, 0.0, 0.0]
    """
    convolution = Convolution.of("subm_conv3d", x, weight, bias, groups, data_format)
    return convolution.forwards(stride, padding, dilation, table=table)


@public_op
def subm_conv2d(
    x: CooArray,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NHWC",
    key: str | None = None,
    *,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Compute the submanifold convolution of a sparse grid of shape `(N, H, W, C)`.

    This is `subm_conv3d` in two dimensions, and the result keeps the pattern of `x`.

    Example:
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 4, 1), sparse_dim=3)
      >>> F.subm_conv2d(x, jnp.ones((1, 3, 1, 1))).to_dense().ravel().tolist()
      [3.0, 3.0, 0.0, 0.0]
    """
    convolution = Convolution.of("subm_conv2d", x, weight, bias, groups, data_format)
    return convolution.forwards(stride, padding, dilation, table=table)


@public_op
def inverse_conv3d(
    x: CooArray,
    weight: ArrayLike,
    like: CooArray,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NDHWC",
    *,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Compute the transposed convolution from the grid of `x` back to the pattern of `like`.

    Give the kernel size, stride, padding and dilation, or else the table, of the convolution or
    pooling that led from `like` to `x`. Each pair of sites that it connected is then used in
    reverse, with the same tap of `weight`. The weight has shape
    `(kD, kH, kW, channels of x / groups, output channels)`.

    Example:
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> coarse = F.max_pool3d(x, (1, 1, 2))  # It stores one site, whose value is 2.
      >>> weight = jnp.array([1.0, 10.0]).reshape(1, 1, 2, 1, 1)
      >>> F.inverse_conv3d(coarse, weight, like=x, stride=(1, 1, 2)).to_dense().ravel().tolist()
      [2.0, 20.0, 0.0, 0.0]
    """
    convolution = Convolution.of("inverse_conv3d", x, weight, bias, groups, data_format)
    return convolution.backwards(like, stride, padding, dilation, table=table)


@public_op
def inverse_conv2d(
    x: CooArray,
    weight: ArrayLike,
    like: CooArray,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NHWC",
    *,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Compute the transposed convolution of a sparse grid of shape `(N, H, W, C)`.

    This is `inverse_conv3d` in two dimensions, and the result has the pattern of `like`.

    Example:
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 4, 1), sparse_dim=3)
      >>> weight = jnp.ones((1, 3, 1, 1))
      >>> grown = F.conv2d(x, weight, padding="SAME")  # Its values are 3, 3 and 2.
      >>> F.inverse_conv2d(grown, weight, like=x, padding="SAME").to_dense().ravel().tolist()
      [6.0, 8.0, 0.0, 0.0]
    """
    convolution = Convolution.of("inverse_conv2d", x, weight, bias, groups, data_format)
    return convolution.backwards(like, stride, padding, dilation, table=table)

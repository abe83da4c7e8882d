"""Convolutions of grids with any number of spatial axes."""

from typing import Any

from jax.typing import ArrayLike

from jsparse._arrays import CooArray
from jsparse._arrays.dispatch import public_op
from jsparse._ops.convolution_call import Convolution
from jsparse._ops.convolution_windows import Sizes
from jsparse._patterns.neighbours import NeighbourTable


@public_op
def conv(
    x: CooArray,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    capacity: int | None = None,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Compute `conv3d` on a sparse grid of any rank, with shape `(N, *spatial axes, C)`.

    All axes of `x` but the last must be sparse. The weight has shape
    `(*kernel, C / groups, output channels)`, with a kernel size for each spatial axis.

    Example:
      >>> x = jsparse.to_sparse_coo(np.array([1.0, 2.0, 0.0, 0.0]).reshape(1, 4, 1), sparse_dim=2)
      >>> F.conv(x, jnp.ones((3, 1, 1)), padding="SAME").to_dense().ravel().tolist()
      [3.0, 3.0, 2.0, 0.0]
    """
    convolution = Convolution.of("conv", x, weight, bias, groups)
    return convolution.forwards(stride, padding, dilation, capacity=capacity, table=table)


@public_op
def subm_conv(
    x: CooArray,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Compute `subm_conv3d` on a sparse grid of any rank. The result keeps the pattern of `x`.

    The shapes are as for `conv`. As in `subm_conv3d`, `stride` and `padding` are ignored.

    Example:
      >>> video = np.zeros((1, 3, 4, 4, 4, 1))  # Three frames of a volume.
      >>> video[0, :, 1, 1, 1, 0] = [1.0, 2.0, 4.0]
      >>> x = jsparse.to_sparse_coo(video, sparse_dim=5)
      >>> F.subm_conv(x, jnp.ones((3, 3, 3, 3, 1, 1))).values().ravel().tolist()
      [3.0, 7.0, 6.0]
    """
    convolution = Convolution.of("subm_conv", x, weight, bias, groups)
    return convolution.forwards(stride, padding, dilation, table=table)


@public_op
def inverse_conv(
    x: CooArray,
    weight: ArrayLike,
    like: CooArray,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Compute `inverse_conv3d` on a sparse grid of any rank, back to the pattern of `like`.

    The shapes are as for `conv`.

    Example:
      >>> x = jsparse.to_sparse_coo(np.array([1.0, 2.0, 0.0, 0.0]).reshape(1, 4, 1), sparse_dim=2)
      >>> weight = jnp.ones((2, 1, 1))
      >>> coarse = F.conv(x, weight, stride=2)
      >>> F.inverse_conv(coarse, weight, like=x, stride=2).to_dense().ravel().tolist()
      [3.0, 3.0, 0.0, 0.0]
    """
    convolution = Convolution.of("inverse_conv", x, weight, bias, groups)
    return convolution.backwards(like, stride, padding, dilation, table=table)


@public_op
def conv_transpose(
    x: CooArray,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Any = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    capacity: int | None = None,
    table: NeighbourTable | None = None,
) -> CooArray:
    """Compute `conv_transpose3d` on a sparse grid of any rank, stored wherever a tap lands.

    The shapes are as for `conv`.

    Example:
      >>> x = jsparse.to_sparse_coo(np.array([1.0, 0.0, 2.0]).reshape(1, 3, 1), sparse_dim=2)
      >>> F.conv_transpose(x, jnp.ones((2, 1, 1)), stride=2).to_dense().ravel().tolist()
      [1.0, 1.0, 0.0, 0.0, 2.0, 2.0]
    """
    convolution = Convolution.of("conv_transpose", x, weight, bias, groups)
    window = stride, padding, output_padding, dilation
    return convolution.transposed(*window, capacity=capacity, table=table)

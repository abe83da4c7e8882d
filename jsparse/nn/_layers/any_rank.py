"""Convolution layers whose number of spatial axes is the length of their `kernel_size`."""

from jsparse.nn import functional
from jsparse.nn._layers.windows import (
    InverseConvolution,
    SpreadingConvolution,
    SubmanifoldConvolution,
)


class Conv(SpreadingConvolution):
    """A layer that applies `functional.conv`. `kernel_size` has a size for each spatial axis.

    Example:
      >>> from flax import nnx
      >>> x = jsparse.to_sparse_coo(np.ones((1, 3, 4, 4, 4, 1)), sparse_dim=5)  # Three frames.
      >>> jsparse.nn.Conv(1, 8, (1, 2, 2, 2), stride=(1, 2, 2, 2), rngs=nnx.Rngs(0))(x)
      CooArray(float32[1, 3, 2, 2, 2, 8], nnz=24, capacity=24, sparse_dim=5)
    """

    _function = functional.conv


class SubmConv(SubmanifoldConvolution):
    """A layer that applies `functional.subm_conv`. `kernel_size` has a size for each spatial axis.

    Example:
      >>> from flax import nnx
      >>> x = jsparse.to_sparse_coo(np.array([1.0, 2.0, 0.0, 0.0]).reshape(1, 4, 1), sparse_dim=2)
      >>> jsparse.nn.SubmConv(1, 8, (3,), rngs=nnx.Rngs(0))(x)
      CooArray(float32[1, 4, 8], nnz=2, capacity=2, sparse_dim=2)
    """

    _function = functional.subm_conv


class InverseConv(InverseConvolution):
    """A layer that applies `functional.inverse_conv`. `kernel_size` has a size for each axis.

    Example:
      >>> from flax import nnx
      >>> x = jsparse.to_sparse_coo(np.array([1.0, 2.0, 0.0, 0.0]).reshape(1, 4, 1), sparse_dim=2)
      >>> coarse = F.conv(x, jnp.ones((2, 1, 1)), stride=2)
      >>> jsparse.nn.InverseConv(1, 8, (2,), stride=2, rngs=nnx.Rngs(0))(coarse, like=x)
      CooArray(float32[1, 4, 8], nnz=2, capacity=2, sparse_dim=2)
    """

    _function = functional.inverse_conv

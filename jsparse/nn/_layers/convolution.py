"""Convolution and pooling layers."""

from jsparse.nn import functional
from jsparse.nn._layers.windows import (
    AveragePooling,
    InverseConvolution,
    MaxPooling,
    SpreadingConvolution,
    SubmanifoldConvolution,
)


class Conv3D(SpreadingConvolution):
    """A layer that applies `functional.conv3d` with its own weight and bias.

    `weight_attr` and `bias_attr` take a JAX initialiser, and `bias_attr=False` leaves the bias out.
    `capacity` is that of the result, unless a call passes its own or a table. As in Flax, the input
    and the parameters are cast to `dtype`, and the parameters are kept in `param_dtype`.

    Example:
      >>> from flax import nnx
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> layer = jsparse.nn.Conv3D(1, 8, (1, 1, 3), padding="SAME", rngs=nnx.Rngs(0))
      >>> layer(x)
      CooArray(float32[1, 1, 1, 4, 8], nnz=3, capacity=3, sparse_dim=4)
    """

    _rank = 3
    _function = functional.conv3d


class Conv2D(SpreadingConvolution):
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
    _function = functional.conv2d


class InverseConv3D(InverseConvolution):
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
    _function = functional.inverse_conv3d


class InverseConv2D(InverseConvolution):
    """A layer that applies `functional.inverse_conv2d` with its own weight and bias.

    Example:
      >>> from flax import nnx
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 4, 1), sparse_dim=3)
      >>> coarse = F.conv2d(x, jnp.ones((1, 3, 1, 1)), stride=(1, 3))
      >>> layer = jsparse.nn.InverseConv2D(1, 8, (1, 3), stride=(1, 3), rngs=nnx.Rngs(0))
      >>> layer(coarse, like=x)
      CooArray(float32[1, 1, 4, 8], nnz=2, capacity=2, sparse_dim=3)
    """

    _rank = 2
    _function = functional.inverse_conv2d


class SubmConv3D(SubmanifoldConvolution):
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
    _function = functional.subm_conv3d


class SubmConv2D(SubmanifoldConvolution):
    """A layer that applies `functional.subm_conv2d` with its own weight and bias.

    Example:
      >>> from flax import nnx
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 4, 1), sparse_dim=3)
      >>> jsparse.nn.SubmConv2D(1, 8, (1, 3), rngs=nnx.Rngs(0))(x)
      CooArray(float32[1, 1, 4, 8], nnz=2, capacity=2, sparse_dim=3)
    """

    _rank = 2
    _function = functional.subm_conv2d


class MaxPool3D(MaxPooling):
    """A layer that applies `functional.max_pool3d`.

    Example:
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> jsparse.nn.MaxPool3D((1, 1, 2))(x).to_dense().ravel().tolist()
      [2.0, 0.0]
    """

    _rank = 3
    _function = functional.max_pool3d


class MaxPool2D(MaxPooling):
    """A layer that applies `functional.max_pool2d`.

    Example:
      >>> image = np.array([[1.0, 0.0], [6.0, 2.0]])
      >>> x = jsparse.to_sparse_coo(image.reshape(1, 2, 2, 1), sparse_dim=3)
      >>> jsparse.nn.MaxPool2D(2)(x).values().tolist()
      [[6.0]]
    """

    _rank = 2
    _function = functional.max_pool2d


class AvgPool3D(AveragePooling):
    """A layer that applies `functional.avg_pool3d`.

    Example:
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> jsparse.nn.AvgPool3D((1, 1, 2))(x).to_dense().ravel().tolist()
      [1.5, 0.0]
    """

    _rank = 3
    _function = functional.avg_pool3d


class AvgPool2D(AveragePooling):
    """A layer that applies `functional.avg_pool2d`.

    Example:
      >>> image = np.array([[1.0, 0.0], [6.0, 2.0]])
      >>> x = jsparse.to_sparse_coo(image.reshape(1, 2, 2, 1), sparse_dim=3)
      >>> jsparse.nn.AvgPool2D(2)(x).values().tolist()
      [[3.0]]
    """

    _rank = 2
    _function = functional.avg_pool2d

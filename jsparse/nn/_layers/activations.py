"""Layers without parameters."""

from flax import nnx

from jsparse._ops.elementwise import Sparse
from jsparse.nn import functional


class ReLU(nnx.Module):
    """A layer that applies `functional.relu`.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> jsparse.nn.ReLU()(x).to_dense().tolist()
      [2.0, 0.0, 0.0]
    """

    def __call__(self, x: Sparse) -> Sparse:
        return functional.relu(x)


class ReLU6(nnx.Module):
    """A layer that applies `functional.relu6`.

    Example:
      >>> x = jsparse.to_sparse_coo([8.0, 0.0, -3.0])
      >>> jsparse.nn.ReLU6()(x).to_dense().tolist()
      [6.0, 0.0, 0.0]
    """

    def __call__(self, x: Sparse) -> Sparse:
        return functional.relu6(x)


class LeakyReLU(nnx.Module):
    """A layer that applies `functional.leaky_relu`.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> jsparse.nn.LeakyReLU(0.5)(x).to_dense().tolist()
      [2.0, 0.0, -1.5]
    """

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope

    def __call__(self, x: Sparse) -> Sparse:
        return functional.leaky_relu(x, self.negative_slope)


class Softmax(nnx.Module):
    """A layer that applies `functional.softmax`.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 1.0], [0.0, -5.0, 0.0]])
      >>> print(np.asarray(jsparse.nn.Softmax()(x).to_dense()).round(3))
      [[0.5 0.  0.5]
       [0.  1.  0. ]]
    """

    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(self, x: Sparse) -> Sparse:
        return functional.softmax(x, self.axis)

"""Layers without parameters."""

from flax import nnx

from jsparse._ops.elementwise import Sparse
from jsparse.nn import functional


class ReLU(nnx.Module):
    """`functional.relu` as a layer."""

    def __call__(self, x: Sparse) -> Sparse:
        return functional.relu(x)


class ReLU6(nnx.Module):
    """`functional.relu6` as a layer."""

    def __call__(self, x: Sparse) -> Sparse:
        return functional.relu6(x)


class LeakyReLU(nnx.Module):
    """`functional.leaky_relu` as a layer."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope

    def __call__(self, x: Sparse) -> Sparse:
        return functional.leaky_relu(x, self.negative_slope)


class Softmax(nnx.Module):
    """`functional.softmax` as a layer."""

    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(self, x: Sparse) -> Sparse:
        return functional.softmax(x, self.axis)

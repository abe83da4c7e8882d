"""Neural network ops as plain functions."""

from jsparse._ops.activations import leaky_relu, relu, relu6
from jsparse._ops.reduction import softmax

__all__ = ["leaky_relu", "relu", "relu6", "softmax"]

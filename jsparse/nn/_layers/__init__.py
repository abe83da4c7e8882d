"""Flax NNX layers. Their constructors are Paddle's, with `rngs` for those that draw weights."""

from jsparse.nn._layers.activations import LeakyReLU, ReLU, ReLU6, Softmax
from jsparse.nn._layers.convolution import (
    Conv2D,
    Conv3D,
    InverseConv3D,
    MaxPool3D,
    SubmConv2D,
    SubmConv3D,
)
from jsparse.nn._layers.linear import Linear
from jsparse.nn._layers.normalization import BatchNorm, SyncBatchNorm

__all__ = [
    "BatchNorm",
    "Conv2D",
    "Conv3D",
    "InverseConv3D",
    "LeakyReLU",
    "Linear",
    "MaxPool3D",
    "ReLU",
    "ReLU6",
    "Softmax",
    "SubmConv2D",
    "SubmConv3D",
    "SyncBatchNorm",
]

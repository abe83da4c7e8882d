"""Neural network ops on sparse arrays: `functional`, and layers that need Flax."""

import importlib
from typing import TYPE_CHECKING, Any

from jsparse.nn import functional

if TYPE_CHECKING:
    from jsparse.nn._layers import *  # noqa: F403

__all__ = ["functional"]

_LAYERS = (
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
)


def __getattr__(name: str) -> Any:
    if name not in _LAYERS:
        raise AttributeError(f"module 'jsparse.nn' has no attribute {name!r}")
    try:
        importlib.import_module("flax.nnx")
    except ImportError as error:
        advice = "Run `pip install flax`, or use jsparse.nn.functional."
        raise ImportError(f"jsparse.nn.{name} needs Flax. {advice}") from error
    return getattr(importlib.import_module("jsparse.nn._layers"), name)

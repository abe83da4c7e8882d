"""The block that the convolution examples are made of."""

from typing import Any

from flax import nnx

import jsparse
from jsparse import nn


class Block(nnx.Module):
    """A convolution of the given kind, batch norm, and ReLU."""

    def __init__(self, kind: Any, n_in: int, n_out: int, *window: int, rngs: nnx.Rngs) -> None:
        self.conv = kind(n_in, n_out, *window, bias_attr=False, rngs=rngs)
        self.norm = nn.BatchNorm(n_out)

    def __call__(self, *arrays: jsparse.CooArray, **options: Any) -> jsparse.CooArray:
        return nn.functional.relu(self.norm(self.conv(*arrays, **options)))

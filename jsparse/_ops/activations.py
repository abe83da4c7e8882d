"""Activation functions of stored values."""

from typing import Any

import numpy as np
from jax.typing import ArrayLike

from jsparse._arrays import SparseArray
from jsparse._ops.dispatch import public_op
from jsparse._ops.elementwise import Sparse, apply, promoted
from jsparse.primitives import elementwise as primitives


def _ordered_dtype(op: str, x: SparseArray, *scalars: Any) -> np.dtype:
    dtype = promoted(x, *scalars)
    if dtype.kind == "c":
        raise TypeError(f"{op}: x must be real, got {dtype}")
    return dtype


@public_op
def relu(x: Sparse) -> Sparse:
    """`max(v, 0)` for each stored value `v`. The slope at 0 is 0."""
    return apply(primitives.relu, x, _ordered_dtype("relu", x))


@public_op
def relu6(x: Sparse) -> Sparse:
    """`min(max(v, 0), 6)` for each stored value `v`. The slope at 0 and at 6 is 0."""
    return apply(primitives.relu6, x, _ordered_dtype("relu6", x))


@public_op
def leaky_relu(x: Sparse, negative_slope: ArrayLike = 0.01) -> Sparse:
    """Each stored value, times `negative_slope` if it is below 0. The slope at 0 is 1."""
    dtype = _ordered_dtype("leaky_relu", x, negative_slope)
    return apply(primitives.leaky_relu, x, dtype, negative_slope=negative_slope)

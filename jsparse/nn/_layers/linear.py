"""A linear layer with a sparse weight."""

import math
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax import Array
from jax.nn import initializers

from jsparse._arrays import CsrArray, SparseArray
from jsparse._ops.construct import sparse_coo_tensor
from jsparse.nn._layers.parameters import parameter, value_of


def _random_pattern(shape: tuple[int, int], density: float, seed: int) -> CsrArray:
    if not 0 < density <= 1:
        raise ValueError(f"Linear: density must be above 0 and at most 1, got {density}")
    count = math.ceil(math.prod(shape) * density)
    positions = np.random.default_rng(seed).choice(math.prod(shape), count, replace=False)
    indices = np.stack(np.unravel_index(positions, shape))
    return sparse_coo_tensor(indices, np.zeros(count, np.float32), shape).to_sparse_csr()


class Linear(nnx.Module):
    """`x @ weight + bias` for a dense `x`, where only the weight's stored values are trained.

    Give either `density`, for random values on a pattern drawn from `pattern_seed`, or `weight`, a
    sparse array of shape `(in_features, out_features)` to start from.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        density: float | None = None,
        bias_attr: Any = None,
        *,
        weight: SparseArray | None = None,
        pattern_seed: int = 0,
        rngs: nnx.Rngs,
    ) -> None:
        shape = in_features, out_features
        if density is not None and weight is None:
            pattern = _random_pattern(shape, density, pattern_seed)
            values = jax.random.normal(rngs.params(), (pattern.capacity,), pattern.dtype)
            weight = pattern.with_values(values / math.sqrt(max(in_features * density, 1)))
        elif density is not None or weight is None:
            raise TypeError("Linear: give either density or weight")
        if not isinstance(weight, SparseArray) or weight.shape != shape:
            raise ValueError(
                f"Linear: weight must be a sparse array of shape {shape}, got {weight!r}"
            )
        self.weight = nnx.Param(weight.to_sparse_csr().freeze())
        self.bias = parameter("bias_attr", bias_attr, initializers.zeros, (out_features,), rngs)

    def __call__(self, x: Array) -> Array:
        out = x @ value_of(self.weight)
        return out if self.bias is None else out + value_of(self.bias)

"""A linear layer with a sparse weight."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.nn import initializers

from jsparse._arrays import CsrArray, SparseArray, assemble
from jsparse._core.limits import require_index
from jsparse._core.status import make_status
from jsparse._ops.construct import sparse_coo_tensor
from jsparse._patterns.csr import CsrPattern
from jsparse.nn._layers.parameters import parameter, value_of


def _random_weight(shape: tuple[int, int], density: float, rngs: nnx.Rngs) -> SparseArray:
    if not 0 < density <= 1:
        raise ValueError(f"Linear: density must be above 0 and at most 1, got {density}")
    require_index("Linear", "in_features * out_features", size := math.prod(shape))
    count = math.ceil(size * density)
    indices = jnp.unravel_index(jax.random.choice(rngs.params(), size, (count,), False), shape)
    values = jax.random.normal(rngs.params(), (count,), jnp.float32)
    return sparse_coo_tensor(
        jnp.stack(indices), values / math.sqrt(max(shape[0] * density, 1)), shape
    )


class Linear(nnx.Module):
    """A layer that computes `x @ weight + bias` for a dense `x` and a sparse weight.

    Only the weight's stored values are trained, along with the bias. Give either `density`, for a
    random weight, or `weight`, a sparse array of shape `(in_features, out_features)` to start from.
    The pattern is part of the layer's state, so checkpoints keep it.

    Example:
      >>> from flax import nnx
      >>> weight = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> layer = jsparse.nn.Linear(2, 3, weight=weight, rngs=nnx.Rngs(0))
      >>> layer(jnp.array([1.0, 10.0])).tolist()
      [1.0, 30.0, 2.0]
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        density: float | None = None,
        bias_attr: Any = None,
        *,
        weight: SparseArray | None = None,
        rngs: nnx.Rngs,
    ) -> None:
        shape = self.in_features, self.out_features = in_features, out_features
        if (density is None) == (weight is None):
            raise TypeError("Linear: give either density or weight")
        weight = weight if density is None else _random_weight(shape, density, rngs)
        if not isinstance(weight, SparseArray) or weight.shape != shape:
            raise ValueError(
                f"Linear: weight must be a sparse array of shape {shape}, got {weight!r}"
            )
        # Kept with a row for each output, which is the faster way round for the forward pass.
        by_output = weight.T.to_sparse_csr()
        self.values = nnx.Param(by_output.values())
        self.crows, self.cols = (
            nnx.Variable(x.astype(jnp.int32)) for x in (by_output.crows(), by_output.cols())
        )
        self.bias = parameter("bias_attr", bias_attr, initializers.zeros, (out_features,), rngs)

    def _by_output(self) -> CsrArray:
        buffers, extents = (self.crows[...], self.cols[...]), (self.out_features, self.in_features)
        return assemble(CsrPattern(buffers, make_status(buffers[0][-1]), extents), self.values[...])

    @property
    def weight(self) -> CsrArray:
        """The current weight, as a sparse array of shape `(in_features, out_features)`."""
        return self._by_output().T

    def __call__(self, x: Array) -> Array:
        if isinstance(x, SparseArray) or jnp.shape(x)[-1:] != (self.in_features,):
            raise ValueError(
                f"Linear: x must be dense, of shape (..., {self.in_features}), got {x.shape}"
            )
        out = (self._by_output() @ x[..., None])[..., 0]
        return out if self.bias is None else out + value_of(self.bias)

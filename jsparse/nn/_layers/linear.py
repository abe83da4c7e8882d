"""A linear layer with a sparse weight."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.nn import initializers
from jax.typing import ArrayLike

from jsparse._arrays import CsrArray, SparseArray, assemble
from jsparse._core.limits import require_index
from jsparse._core.status import make_status
from jsparse._ops.construct import sparse_coo_tensor
from jsparse._ops.indexing_carry import Carry
from jsparse._ops.indexing_rewiring import as_factors, rewire
from jsparse._patterns.csr import CsrPattern
from jsparse.nn._layers.parameters import carry_state, cast, float_dtype, parameter, value_of


def _count_for(shape: tuple[int, ...], density: float) -> int:
    if not 0 < density <= 1:
        raise ValueError(f"Linear: density must be above 0 and at most 1, got {density}")
    require_index("Linear", "in_features * out_features", size := math.prod(shape))
    return math.ceil(size * density)


def _random_weight(shape: tuple[int, int], density: float, rngs: nnx.Rngs) -> SparseArray:
    count, size = _count_for(shape, density), math.prod(shape)
    indices = jnp.unravel_index(jax.random.choice(rngs.params(), size, (count,), False), shape)
    values = jax.random.normal(rngs.params(), (count,), jnp.float32)
    return sparse_coo_tensor(
        jnp.stack(indices), values / math.sqrt(max(shape[0] * density, 1)), shape
    )


class Linear(nnx.Module):
    """A layer that computes `x @ weight + bias` for a dense `x` and a sparse weight.

    Only the weight's stored values are trained, along with the bias. Give either `density`, for a
    random weight, or `weight`, a sparse array of shape `(in_features, out_features)` to start from.
    The pattern is part of the layer's state, so checkpoints keep it, and `rewire` can change it
    without another compilation. For a sparse `x` and a dense weight, see `SiteLinear`.

    As in Flax, the input and the parameters are cast to `dtype`, and the parameters are kept in
    `param_dtype`. By default they are float32, except that a given `weight` keeps its dtype.

    Example:
      >>> from flax import nnx
      >>> weight = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> layer = jsparse.nn.Linear(2, 3, weight=weight, rngs=nnx.Rngs(0))
      >>> layer(jnp.array([1.0, 10.0])).tolist()
      [1.0, 30.0, 2.0]
    """

    dtype: Any = None  # For layers that were pickled before they had one.

    def __init__(
        self,
        in_features: int,
        out_features: int,
        density: float | None = None,
        bias_attr: Any = None,
        *,
        weight: SparseArray | None = None,
        dtype: Any = None,
        param_dtype: Any = None,
        rngs: nnx.Rngs,
    ) -> None:
        shape = self.in_features, self.out_features = in_features, out_features
        if (density is None) == (weight is None):
            raise TypeError(
                "Linear: give either density or weight. For a dense weight that is applied at "
                "each site of a sparse array, use SiteLinear."
            )
        self.dtype = float_dtype("Linear", "dtype", dtype)
        param_dtype = float_dtype("Linear", "param_dtype", param_dtype)
        weight = weight if density is None else _random_weight(shape, density, rngs)
        if not isinstance(weight, SparseArray) or weight.shape != shape:
            raise ValueError(
                f"Linear: weight must be a sparse array of shape {shape}, got {weight!r}"
            )
        # Kept with a row for each output, which is the faster way round for the forward pass.
        by_output = weight.T.to_sparse_csr()
        self.values = nnx.Param(cast(by_output.values(), param_dtype))
        self.crows, self.cols = (
            nnx.Variable(x.astype(jnp.int32)) for x in (by_output.crows(), by_output.cols())
        )
        self.bias = parameter(
            "bias_attr", bias_attr, initializers.zeros, (out_features,), rngs, param_dtype
        )

    @staticmethod
    def from_dense(layer: nnx.Linear, density: float, *, dtype: Any = None) -> "Linear":
        """Return a layer with the bias of an `nnx.Linear` and the largest of its weights.

        It keeps the share `density` of the weights, rounded up, by magnitude. Of equal weights the
        first in row-major order stay. The parameters are copies, and keep their dtype. The new
        layer computes in `dtype`.

        Example:
          >>> from flax import nnx
          >>> dense = nnx.Linear(2, 2, rngs=nnx.Rngs(0))
          >>> dense.kernel[...] = jnp.array([[1.0, -4.0], [3.0, 2.0]])
          >>> jsparse.nn.Linear.from_dense(dense, 0.5).weight.to_dense().tolist()
          [[0.0, -4.0], [3.0, 0.0]]
        """
        if not isinstance(layer, nnx.Linear):
            kind = type(layer)
            raise TypeError(
                f"Linear.from_dense: layer must be an nnx.Linear, got {kind.__module__}."
                f"{kind.__name__}"
            )
        kernel = layer.kernel[...]
        _, largest = jax.lax.top_k(jnp.abs(kernel).ravel(), _count_for(kernel.shape, density))
        indices = jnp.unravel_index(largest, kernel.shape)
        weight = sparse_coo_tensor(jnp.stack(indices), kernel[indices], kernel.shape)
        bias = value_of(layer.bias)
        bias_attr = bias is not None and (lambda *_: jnp.copy(bias))
        n_in, n_out = kernel.shape
        return Linear(
            n_in, n_out, bias_attr=bias_attr, weight=weight, dtype=dtype, rngs=nnx.Rngs(0)
        )

    def rewire(
        self,
        count: ArrayLike,
        *,
        inputs: ArrayLike | None = None,
        cotangents: ArrayLike | None = None,
        key: Array | None = None,
        optimizer: nnx.Optimizer | None = None,
        model: nnx.Module | None = None,
    ) -> Carry:
        """Drop the `count` weights of least magnitude and regrow as many, in place.

        The first arguments are those of `jsparse.rewire`, for the layer's input and the gradient of
        its output. Ties go to the first output, and then to the first input. It returns that
        function's `carry`, for the parameter `values`.

        Args:
          optimizer: An `nnx.Optimizer`, whose state for this layer's weight follows the entries.
          model: The module that `optimizer` was made for, if that is not this layer itself.

        Example:
          >>> from flax import nnx
          >>> weight = jsparse.to_sparse_csr([[0.5, 0.0, 2.0], [0.0, -3.0, 0.0]])
          >>> layer = jsparse.nn.Linear(2, 3, weight=weight, rngs=nnx.Rngs(0))
          >>> carry = layer.rewire(1, inputs=[1.0, 2.0], cotangents=[1.0, 1.0, 4.0])
          >>> layer.weight
          CsrArray(float32[2, 3], nnz=3, capacity=3, {(0, 2): 2.0, (1, 1): -3.0, (1, 2): 0.0})
        """
        op = "Linear.rewire"
        if optimizer is None and model is not None:
            raise TypeError(f"{op}: model only says whose state optimizer holds, so give both")
        if inputs is not None or cotangents is not None:
            shape = self.in_features, self.out_features
            inputs, cotangents = as_factors(op, shape, inputs, cotangents)
        # The weight is kept transposed, so the two factors of its gradient change places.
        by_output, carry = rewire(
            self._by_output(), count, inputs=cotangents, cotangents=inputs, key=key
        )
        if optimizer is not None:
            carry_state(op, carry, optimizer, self if model is None else model, self.values)
        self.values[...] = by_output.data
        self.crows[...], self.cols[...] = by_output.pattern.buffers
        return carry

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
        out = (cast(self._by_output(), self.dtype) @ cast(x, self.dtype)[..., None])[..., 0]
        return out if self.bias is None else out + value_of(self.bias, self.dtype)

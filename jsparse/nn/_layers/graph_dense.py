"""The dense weights of the graph layers, which start from the distributions that PyG's do."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.nn import initializers

from jsparse._core.dtypes import in_dtype
from jsparse.nn._layers.parameters import cast


class Dense(nnx.Linear):
    """An `nnx.Linear` whose input may also be a sparse matrix."""

    def _common(self, x: Any) -> Any:
        return jnp.dtype(self.dtype or jnp.result_type(x.dtype, self.kernel.dtype))

    def product(self, x: Any) -> Array:
        dtype = self._common(x)
        return cast(x, dtype) @ in_dtype(self.kernel[...], dtype)

    def __call__(self, inputs: Any, out_sharding: Any = None) -> Array:
        return with_bias(self.product(inputs), self.bias)


def with_bias(x: Array, bias: Any) -> Array:
    return x if bias is None else x + jnp.expand_dims(bias[...].astype(x.dtype), range(x.ndim - 1))


@dataclasses.dataclass(frozen=True)
class Maker:
    """Makes the parameters of one layer."""

    rngs: nnx.Rngs
    dtype: Any
    param_dtype: Any

    def dense(self, n_in: int, n_out: int, bias: bool, *, glorot: bool = False) -> Dense:
        def by_inputs(key: Array, shape: Any, dtype: Any) -> Array:
            return jax.random.uniform(key, shape, dtype, -(n_in**-0.5), n_in**-0.5)

        return Dense(
            n_in,
            n_out,
            use_bias=bias,
            kernel_init=initializers.glorot_uniform() if glorot else by_inputs,
            bias_init=by_inputs,
            dtype=self.dtype,
            param_dtype=self.param_dtype,
            rngs=self.rngs,
        )

    def attention(self, heads: int, width: int) -> nnx.Param:
        glorot = initializers.glorot_uniform()
        return nnx.Param(glorot(self.rngs.params(), (heads, width), self.param_dtype))

    def zeros(self, width: int) -> nnx.Param:
        return nnx.Param(jnp.zeros(width, self.param_dtype))

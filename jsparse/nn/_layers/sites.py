"""Layers that act on each stored site of a hybrid array on its own."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers

from jsparse._arrays import CooArray
from jsparse._arrays.dispatch import layout_of
from jsparse.nn import functional
from jsparse.nn._layers.graph_inputs import as_width, is_number
from jsparse.nn._layers.parameters import cast, float_dtype, parameter, value_of


class SiteLinear(nnx.Module):
    """A layer that computes `x @ weight + bias` at each stored site of a hybrid array.

    The weight is dense, with shape `(in_features, out_features)`, and starts as that of
    `nnx.Linear` does. The result has the pattern of `x`, so the bias is only added at stored sites.

    Example:
      >>> from flax import nnx
      >>> x = jsparse.to_sparse_coo([[1.0, 2.0], [0.0, 0.0]], sparse_dim=1)
      >>> ones = jax.nn.initializers.ones
      >>> layer = jsparse.nn.SiteLinear(2, 3, ones, ones, rngs=nnx.Rngs(0))
      >>> layer(x).to_dense().tolist()
      [[4.0, 4.0, 4.0], [0.0, 0.0, 0.0]]
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        *,
        dtype: Any = None,
        param_dtype: Any = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        op = "SiteLinear"
        if weight_attr is False:
            raise ValueError(f"{op}: weight_attr cannot be False, since the layer needs its weight")
        self.in_features = as_width(op, "in_features", in_features)
        self.out_features = as_width(op, "out_features", out_features)
        self.dtype = float_dtype(op, "dtype", dtype)
        shape = self.in_features, self.out_features
        how = rngs, float_dtype(op, "param_dtype", param_dtype)
        self.weight = parameter(
            "weight_attr", weight_attr, initializers.lecun_normal(), shape, *how
        )
        self.bias = parameter("bias_attr", bias_attr, initializers.zeros, shape[1:], *how)

    def __call__(self, x: CooArray) -> CooArray:
        if layout_of(x) != "hybrid":
            raise TypeError(
                f"SiteLinear: x must be a hybrid COO array with a dense last axis, got {x!r}. "
                "For a dense x, use nnx.Linear."
            )
        if x.shape[-1] != self.in_features:
            raise ValueError(
                f"SiteLinear: x must have shape (..., {self.in_features}), got {x.shape}"
            )
        out = cast(x, self.dtype) @ value_of(self.weight, self.dtype)
        return out if self.bias is None else out + value_of(self.bias, self.dtype)


class Dropout(nnx.Module):
    """A layer that applies `functional.dropout` to stored values, or to a dense array.

    Like `nnx.Dropout`, it follows `train()`, `eval()` and `nnx.view`, and draws from the stream
    `dropout` of `rngs`. A call may pass its own `deterministic` and `rngs`.

    Example:
      >>> from flax import nnx
      >>> x = jsparse.to_sparse_coo(np.ones((100, 4)), sparse_dim=1)
      >>> layer = jsparse.nn.Dropout(0.5, rngs=nnx.Rngs(0))
      >>> np.unique(layer(x).values()).tolist()
      [0.0, 2.0]
      >>> layer.eval()
      >>> np.unique(layer(x).values()).tolist()
      [1.0]
    """

    def __init__(
        self, rate: float = 0.5, *, deterministic: bool = False, rngs: nnx.Rngs | None = None
    ) -> None:
        if not is_number(rate) or not 0 <= rate <= 1:
            raise ValueError(f"Dropout: rate must be from 0 to 1, got {rate!r}")
        if not isinstance(rngs, nnx.Rngs | None):
            raise TypeError(f"Dropout: rngs must be an nnx.Rngs, got {type(rngs).__name__}")
        self.rate, self.deterministic = rate, deterministic
        self.rngs = nnx.data(None if rngs is None else rngs["dropout"].fork())

    def set_view(self, deterministic: bool | None = None) -> None:
        """What `nnx.view` calls."""
        if deterministic is not None:
            self.deterministic = deterministic

    def __call__(
        self,
        x: Any,
        *,
        deterministic: bool | None = None,
        rngs: nnx.Rngs | jax.Array | None = None,
    ) -> Any:
        if (self.deterministic if deterministic is None else deterministic) or self.rate == 0:
            return x
        if rngs is None and self.rngs is None:
            raise ValueError("Dropout: training needs rngs, in the constructor or in the call")
        source: Any = self.rngs if rngs is None else rngs
        source = source["dropout"] if isinstance(source, nnx.Rngs) else source
        return functional.dropout(x, self.rate, source() if callable(source) else source)

"""Activations and dropout, on the stored values."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.host import is_known
from jsparse._core.inputs import as_scalar
from jsparse._ops.elementwise import Sparse, apply, ordered_dtype, through_masks
from jsparse.primitives import elementwise as primitives


@public_op
def relu(x: Sparse) -> Sparse:
    """Return `max(v, 0)` for each stored value `v`.

    Values that become 0 stay stored. The derivative at 0 is 0.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> F.relu(x)
      CooArray(float32[3], nnz=2, capacity=2, {0: 2.0, 2: 0.0})
    """
    if hasattr(x, "_rectified") and x._rectified[0] is x.data:
        return x._with_data(x._rectified[1]())
    return apply(primitives.relu, x, ordered_dtype("relu", x))


@public_op
def relu6(x: Sparse) -> Sparse:
    """Return `min(max(v, 0), 6)` for each stored value `v`.

    The derivative at 0 and at 6 is 0.

    Example:
      >>> x = jsparse.to_sparse_coo([8.0, 0.0, -3.0])
      >>> F.relu6(x).to_dense().tolist()
      [6.0, 0.0, 0.0]
    """
    return apply(primitives.relu6, x, ordered_dtype("relu6", x))


@public_op
def leaky_relu(x: Sparse, negative_slope: ArrayLike = 0.01) -> Sparse:
    """Multiply each negative stored value by `negative_slope`, and keep the others.

    The derivative at 0 is 1.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> F.leaky_relu(x, 0.5).to_dense().tolist()
      [2.0, 0.0, -1.5]
    """
    dtype = ordered_dtype("leaky_relu", x, negative_slope)
    return apply(primitives.leaky_relu, x, dtype, negative_slope=negative_slope)


@public_op
def elu(x: Sparse, alpha: ArrayLike = 1.0) -> Sparse:
    """Return `alpha * (exp(v) - 1)` for each stored value `v` up to 0, and keep the others.

    The derivative at 0 is `alpha`.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(F.elu(x).to_dense()).round(3))
      [ 0.5    0.    -0.632]
    """
    return apply(primitives.elu, x, floating(ordered_dtype("elu", x, alpha)), alpha=alpha)


@public_op
def gelu(x: Sparse, approximate: bool = True) -> Sparse:
    """Return the Gaussian error linear unit of each stored value.

    As in `jax.nn.gelu`, it uses the approximation by `tanh` unless `approximate` is false.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(F.gelu(x).to_dense()).round(3))
      [ 0.346  0.    -0.159]
    """
    if isinstance(approximate, str):  # PyTorch's "none" would count as true.
        raise TypeError(f"gelu: approximate must be True or False, got {approximate!r}")
    primitive = primitives.gelu if approximate else primitives.exact_gelu
    dtype = floating(ordered_dtype("gelu", x))
    return apply(primitive, x, dtype, "gelu")


@public_op
def sigmoid(x: Sparse) -> Sparse:
    """Return `1 / (1 + exp(-v))` for each stored value `v`.

    Positions that are not stored stay 0, although the sigmoid of 0 is 0.5.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(F.sigmoid(x).to_dense()).round(3))
      [0.622 0.    0.269]
    """
    return apply(primitives.sigmoid, x, floating(ordered_dtype("sigmoid", x)))


@public_op
def silu(x: Sparse) -> Sparse:
    """Return `v * sigmoid(v)` for each stored value `v`.

    Example:
      >>> x = jsparse.to_sparse_coo([0.5, 0.0, -1.0])
      >>> print(np.asarray(F.silu(x).to_dense()).round(3))
      [ 0.311  0.    -0.269]
    """
    return apply(primitives.silu, x, floating(ordered_dtype("silu", x)))


@public_op
def dropout(x: Sparse, rate: ArrayLike, key: Array | None, *, training: bool = True) -> Sparse:
    """Set each stored number to 0 with probability `rate`, and divide the others by `1 - rate`.

    The pattern is kept, so dropped entries stay stored. Each number of a dense block is drawn on
    its own. If `training` is false, `x` is returned as it is and `key` may be None. `rate` may be
    traced, and the values are then NaN if it is not between 0 and 1.

    Example:
      >>> x = jsparse.to_sparse_coo(np.ones(1000))
      >>> dropped = F.dropout(x, 0.75, jax.random.key(0))
      >>> np.unique(dropped.values()).tolist(), dropped.nnz()
      ([0.0, 4.0], 1000)
    """
    op, dtype = "dropout", floating(x.dtype)
    if jnp.issubdtype(jnp.result_type(rate), jax.dtypes.prng_key):
        raise TypeError(f"{op}: rate is a random key. The order is dropout(x, rate, key).")
    if is_known(rate) and not 0 <= np.asarray(rate) <= 1:
        raise ValueError(f"{op}: rate must be from 0 to 1, got {rate}")
    if not training:
        return x
    if key is None:
        raise TypeError(f"{op}: key is None. Pass a jax.random.key, or training=False.")
    wide = accumulator(dtype)
    chance = 1 - jnp.asarray(as_scalar(op, "rate", rate, jnp.finfo(dtype).dtype))
    is_kept = jax.random.bernoulli(key, in_dtype(chance, np.dtype(np.float32)), x.data.shape)
    divisor = jnp.where((chance >= 0) & (chance <= 1), jnp.where(chance == 0, 1, chance), jnp.nan)

    def drop(values: Array) -> Array:
        kept = jnp.where(is_kept, in_dtype(values, wide), 0)
        return in_dtype(kept / in_dtype(divisor, wide), dtype)

    return x._with_data(through_masks(op, x, drop))

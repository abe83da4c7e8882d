"""Dropout, of stored values or of a dense array."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import floating, in_dtype
from jsparse._core.host import is_known
from jsparse._core.inputs import as_dense, as_scalar
from jsparse.kernels.dropout_draws import factor_on_kept, least_kept
from jsparse.primitives import elementwise_dropout as primitives

_OP = "dropout"


def _dropped(status: Array | None, x: Array, rate: ArrayLike, key: Array) -> Array:
    dtype = floating(x.dtype)
    share = jnp.asarray(as_scalar(_OP, "rate", rate, jnp.finfo(dtype).dtype))
    try:
        words = lax.bitcast_convert_type(jax.random.bits(key, (2,), jnp.uint32), jnp.int32)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{_OP}: key must be one jax.random.key. {error}") from None
    draws = jnp.concatenate([words, least_kept(share)[None]])
    return primitives.dropout(status, draws, in_dtype(x, dtype), factor_on_kept(share))


@public_op
def dropout(x: Any, rate: ArrayLike, key: Array | None, *, training: bool = True) -> Any:
    """Set each stored number to 0 with probability `rate`, and divide the others by `1 - rate`.

    The pattern is kept, so dropped entries stay stored. Each number of a dense block is drawn on
    its own, and `x` may also be a dense array. If `training` is false, `x` is returned as it is and
    `key` may be None. `rate` may be traced, and the values are then NaN if it is not between 0
    and 1.

    A key drops the same numbers on every backend and at every capacity. The gradient draws them
    again, so no mask is stored.

    Example:
      >>> x = jsparse.to_sparse_coo(np.ones(1000))
      >>> dropped = F.dropout(x, 0.75, jax.random.key(0))
      >>> np.unique(dropped.values()).tolist(), dropped.nnz()
      ([0.0, 4.0], 1000)
    """
    if jnp.issubdtype(jnp.result_type(rate), jax.dtypes.prng_key):
        raise TypeError(f"{_OP}: rate is a random key. The order is dropout(x, rate, key).")
    if is_known(rate) and not 0 <= np.asarray(rate) <= 1:
        raise ValueError(f"{_OP}: rate must be from 0 to 1, got {rate}")
    if not training:
        return x
    if key is None:
        raise TypeError(f"{_OP}: key is None. Pass a jax.random.key, or training=False.")
    if isinstance(x, SparseArray):
        return x._with_data(_dropped(x.pattern.padding_status, x.data, rate, key))
    return _dropped(None, as_dense(_OP, "x", x), rate, key)

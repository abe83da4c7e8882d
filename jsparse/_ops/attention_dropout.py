"""Attention's arguments for dropout, as the kernels take them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._arrays.dispatch import layout_of
from jsparse._core.dtypes import accumulator, in_dtype
from jsparse._core.host import is_known
from jsparse._core.inputs import as_scalar
from jsparse.kernels.dropout_draws import Dropout, factor_on_kept, least_kept


def checked_rate(op: str, rate: Any, key: Any, training: bool, dtype: np.dtype) -> Array | None:
    """The rate in the dtype of sums, or None if nothing is dropped."""
    if isinstance(rate, jax.Array) and jnp.issubdtype(rate.dtype, jax.dtypes.prng_key):
        raise TypeError(f"{op}: dropout_rate is a random key. Pass the key as dropout_key.")
    if layout_of(rate) != "scalar":
        raise TypeError(f"{op}: dropout_rate must be a scalar, got {layout_of(rate)}")
    if is_known(rate) and not 0 <= np.asarray(rate) <= 1:
        raise ValueError(f"{op}: dropout_rate must be from 0 to 1, got {rate}")
    if not training or (is_known(rate) and np.asarray(rate) == 0):
        return None
    if key is None:
        raise TypeError(f"{op}: dropout_key is None. Pass a jax.random.key, or training=False.")
    return jnp.asarray(as_scalar(op, "dropout_rate", rate, dtype))


def drawn(op: str, rate: Array, key: Any, shape: tuple[int, ...]) -> Dropout:
    """The dropout for queries of `shape`."""
    try:
        words = jax.random.bits(key, (2, *shape), jnp.uint32)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{op}: dropout_key must be one jax.random.key. {error}") from None
    starts, salts = lax.bitcast_convert_type(words, jnp.int32)
    return Dropout(starts, salts, least_kept(rate)[None])


def on_block_diagonal(dropout: Dropout, length: int, n_keys: int) -> Dropout:
    """The same draws, where each `length` rows have `n_keys` columns of their own."""
    rows = jnp.arange(dropout.starts.shape[1], dtype=jnp.int32)[None]
    return dropout._replace(starts=dropout.starts - rows // max(length, 1) * n_keys)


def scaled_up(x: Array, rate: Array | None) -> Array:
    """`x` with that factor, if there is a rate."""
    return x if rate is None else in_dtype(x, accumulator(x.dtype)) * factor_on_kept(rate)

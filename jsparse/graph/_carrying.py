"""Carries the features of nodes and edges over to a graph that was made from another."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core.host import is_known, suits_numpy, to_device
from jsparse._core.status import nan_if_invalid
from jsparse._patterns.guards import guarded
from jsparse.primitives import elementwise, indexing


def is_key(x: Any) -> bool:
    return jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)


def host_rows(x: np.ndarray, source: np.ndarray) -> np.ndarray:
    """`x[source]`, with zeros for the -1s that end `source`. It reads no other row of `x`."""
    count = np.count_nonzero(source >= 0)
    rows = np.zeros((len(source), *x.shape[1:]), x.dtype)
    rows[:count] = x[source[:count]]
    return rows


def carried(op: str, x: Array, source: Any, status: Any) -> Array:
    """The same in JAX, where the rows share the fate of the graph that has `status`."""
    if is_key(x):
        data = carried(op, jax.random.key_data(x), source, status)
        return jax.random.wrap_key_data(data, impl=jax.random.key_impl(x))
    if is_known(status):
        # XLA would compile again for each length. But NumPy would fetch all of a GPU's array.
        if suits_numpy((x, source)) and next(iter(x.devices())).platform == "cpu":
            return to_device(host_rows(np.asarray(x), np.asarray(source)), x)
        return indexing.gather(jnp.asarray(source), x)
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        return indexing.gather(guarded(op, status, source), x)
    return nan_if_invalid(status, indexing.gather(source, elementwise.identity(status, x)))

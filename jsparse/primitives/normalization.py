"""The primitive for log-softmax."""

import jax.numpy as jnp
from jax import Array

from jsparse._core.dtypes import accumulator
from jsparse._core.kernel_choice import Kernel
from jsparse._core.primitive import SparsePrimitive
from jsparse.primitives import indexing_patterns
from jsparse.primitives.elementwise_padding import mask_quickly
from jsparse.primitives.indexing_masked import gather_or_zero
from jsparse.primitives.reduction import row_totals


def _log_softmax(status: Array | None, offsets: Array, x: Array) -> Array:
    wide = x.astype(accumulator(x.dtype))
    rows = indexing_patterns.entry_rows(offsets, capacity=x.shape[0])
    lowest = jnp.full((offsets.shape[0], *x.shape[1:]), jnp.finfo(wide.dtype).min, wide.dtype)
    shifted = wide - gather_or_zero(lowest.at[rows].max(wide), rows)
    totals = row_totals(offsets, jnp.exp(shifted))  # 0 for a row of nothing but -inf.
    logs = shifted - jnp.log(jnp.where(totals == 0, 1, totals))
    return mask_quickly(status, logs.astype(x.dtype))


log_softmax = SparsePrimitive("log_softmax", [Kernel.xla(_log_softmax)])

"""Bindings of the kernels that find the largest or smallest entry of each group."""

import jax.numpy as jnp
from jax import Array

from jsparse._core.dtypes import accumulator, require_real_float
from jsparse._core.infer_meta import int32s
from jsparse.kernels.cpu.calls import call


def _winners(kernel: str, groups: Array, x: Array, size: int, largest: bool) -> Array:
    if x.dtype == jnp.int32 or (x.dtype.kind in "biu" and x.dtype.itemsize < 4):
        x = x.astype(jnp.int32)
    else:
        require_real_float(x.dtype)
        x = x.astype(accumulator(x.dtype))
    return call(kernel, [groups, x], [int32s(size, *x.shape[1:])], [largest])[0]


def run_winners(offsets: Array, x: Array, *, largest: bool) -> Array:
    return _winners("run_winners", offsets, x, offsets.shape[0] - 1, largest)


def slot_winners(slots: Array, x: Array, *, size: int, largest: bool) -> Array:
    return _winners("slot_winners", slots, x, size, largest)

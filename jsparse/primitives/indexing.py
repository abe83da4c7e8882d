"""Primitives that gather and scatter values between patterns."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.infer_meta import infer_meta, require, require_entries, require_indices
from jsparse._core.kernel_choice import Kernel
from jsparse._core.long_sums import long_accumulator
from jsparse._core.primitive import SparsePrimitive
from jsparse.kernels.cpu import gather_scatter as native

Coordinates = tuple[Array, ...]


def gather_or_zero(x: Array, *index: Array) -> Array:
    """`x[index]`, with zeros wherever an index is out of range."""
    if 0 in x.shape[: len(index)]:
        return jnp.zeros(index[0].shape + x.shape[len(index) :], x.dtype)
    zero = x.dtype.type(0).item()
    return x.at[index].get(mode="fill", fill_value=zero, wrap_negative_indices=False)


def add_at(total: Array, target: Array, x: Array) -> Array:
    """`total[target] += x`, leaving out targets that are out of range."""
    if total.shape[0] == 0:
        return total
    combine = total.at[target].max if total.dtype == bool else total.at[target].add
    return combine(x.astype(total.dtype), mode="drop", wrap_negative_indices=False)


@infer_meta
def gather_infer_meta(op: str, source: Any, x: Any) -> ShapeDtypeStruct:
    require_indices(op, "source", source)
    require(x.ndim > 0, op, "x must have an axis of entries, got a scalar")
    return ShapeDtypeStruct(source.shape + x.shape[1:], x.dtype)


@infer_meta
def scatter_add_infer_meta(op: str, target: Any, x: Any, *, size: int) -> ShapeDtypeStruct:
    require_indices(op, "target", target)
    require_entries(op, "x", x, target.shape[0])
    return ShapeDtypeStruct((size, *x.shape[1:]), x.dtype)


def _scatter_add(target: Array, x: Array, *, size: int) -> Array:
    with jax.enable_x64(True):
        zeros = jnp.zeros((size, *x.shape[1:]), long_accumulator(x.dtype, x.shape[0]))
        return add_at(zeros, target, x).astype(x.dtype)


gather = SparsePrimitive(
    "gather", [Kernel.xla(lambda source, x: gather_or_zero(x, source)), Kernel.native(native.take)]
)
scatter_add = SparsePrimitive(
    "scatter_add", [Kernel.xla(_scatter_add), Kernel.native(native.scatter_add)]
)

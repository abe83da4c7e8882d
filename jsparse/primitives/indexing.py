"""Primitives that gather and scatter values between patterns.

Their index operand is `Slots`, or a bare index.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from jsparse._core.infer_meta import infer_meta, require, require_entries, require_indices
from jsparse._core.kernel_choice import Kernel
from jsparse._core.long_sums import long_accumulator
from jsparse._core.primitive import SparsePrimitive
from jsparse.kernels.cpu import gather_scatter as native
from jsparse.primitives.indexing_masked import add_at, gather_or_zero
from jsparse.primitives.indexing_slots import Slots


@infer_meta
def gather_infer_meta(op: str, source: Any, x: Any) -> ShapeDtypeStruct:
    source = Slots.of(source).index
    require_indices(op, "source", source)
    require(x.ndim > 0, op, "x must have an axis of entries, got a scalar")
    return ShapeDtypeStruct(source.shape + x.shape[1:], x.dtype)


@infer_meta
def scatter_add_infer_meta(op: str, target: Any, x: Any, *, size: int) -> ShapeDtypeStruct:
    target = Slots.of(target).index
    require_indices(op, "target", target)
    require_entries(op, "x", x, target.shape[0])
    return ShapeDtypeStruct((size, *x.shape[1:]), x.dtype)


def _gather_xla(source: Slots | Array, x: Array) -> Array:
    return gather_or_zero(x, Slots.of(source).index)


def _gather_native(source: Slots | Array, x: Array) -> Array:
    return native.take(Slots.of(source).index, x)


def _scatter_add_xla(target: Slots | Array, x: Array, *, size: int) -> Array:
    slots = Slots.of(target)
    terms = 1 if slots.arrangement == "distinct" else x.shape[0]
    with jax.enable_x64(True):
        zeros = jnp.zeros((size, *x.shape[1:]), long_accumulator(x.dtype, terms))
        return add_at(zeros, slots.index, x).astype(x.dtype)


def _scatter_add_native(target: Slots | Array, x: Array, *, size: int) -> Array:
    return native.scatter_add(Slots.of(target).index, x, size=size)


gather = SparsePrimitive("gather", [Kernel.xla(_gather_xla), Kernel.native(_gather_native)])
scatter_add = SparsePrimitive(
    "scatter_add", [Kernel.xla(_scatter_add_xla), Kernel.native(_scatter_add_native)]
)
# A primitive, since `checkify` would take a bare scatter's slots of -1 for a fault.
add_indices_at = SparsePrimitive(
    "add_indices_at",
    [Kernel.xla(lambda target, x, *, size: add_at(jnp.zeros(size, x.dtype), target, x))],
)

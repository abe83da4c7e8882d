"""Primitives for arithmetic on two arrays' values."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

from jsparse._core.infer_meta import infer_meta, require, require_same_dtype
from jsparse._core.kernel_choice import Kernel
from jsparse._core.pointwise import pointwise
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.status import mask_padding
from jsparse.kernels.cpu import gather_scatter as native
from jsparse.primitives.elementwise import unary_infer_meta
from jsparse.primitives.elementwise_padding import mask_quickly
from jsparse.primitives.indexing import scatter_add_infer_meta
from jsparse.primitives.indexing_masked import add_at


@infer_meta
def add_infer_meta(
    op: str, status: Any, x_slots: Any, x: Any, y_slots: Any, y: Any, *, size: int
) -> Any:
    """Slots say where in the result an operand's entries go. None means that they stay."""
    require_same_dtype(op, x=x, y=y)
    placed = [
        values if slots is None else scatter_add_infer_meta(op, slots, values, size=size)
        for slots, values in ((x_slots, x), (y_slots, y))
    ]
    shapes = [values.shape for values in placed]
    require(shapes[0] == shapes[1], op, f"x and y have values of shapes {x.shape} and {y.shape}")
    return unary_infer_meta(op, status, placed[0])


def _unite_xla(
    status: Any, x_slots: Any, x: Array, y_slots: Any, y: Array, *, size: int, subtract: bool
) -> Array:
    y = -y if subtract else y
    if x_slots is None:
        return mask_quickly(status, x + y)
    zeros = jnp.zeros((size, *x.shape[1:]), x.dtype)
    return mask_padding(status, add_at(add_at(zeros, x_slots, x), y_slots, y))


def _unite_native(status: Any, x_slots: Any, x: Array, y_slots: Any, y: Array, **how: Any) -> Array:
    if x_slots is None:
        return _unite_xla(status, None, x, None, y, **how)  # XLA fuses it with its neighbours.
    return native.add_at_slots(status, x_slots, x, y_slots, y, **how)


def _uniting(name: str) -> SparsePrimitive:
    xla, cpu = (
        functools.partial(f, subtract=name == "subtract") for f in (_unite_xla, _unite_native)
    )
    return SparsePrimitive(name, [Kernel.xla(xla), Kernel.native(cpu)])


add = _uniting("add")
subtract = _uniting("subtract")
multiply = pointwise("multiply", lambda x, y: x * y.astype(x.dtype))
divide = pointwise("divide", lambda x, y: x / y.astype(x.dtype))
maximum = pointwise("maximum", lambda x, y: jnp.maximum(x, y.astype(x.dtype)))
minimum = pointwise("minimum", lambda x, y: jnp.minimum(x, y.astype(x.dtype)))

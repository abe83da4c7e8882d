"""Primitives for arithmetic on two arrays' values."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

from jsparse.kernels.cpu import moves as native
from jsparse.primitives.base import SparsePrimitive, infer_meta
from jsparse.primitives.checks import require, require_same_dtype
from jsparse.primitives.elementwise import like_values, pointwise
from jsparse.primitives.moves import add_at, scattered
from jsparse.primitives.padding import seal


@infer_meta
def united_values(
    op: str, tally: Any, x_slots: Any, x: Any, y_slots: Any, y: Any, *, size: int
) -> Any:
    """Slots say where in the result an operand's entries go. None means that they stay."""
    require_same_dtype(op, x=x, y=y)
    placed = [
        values if slots is None else scattered(op, slots, values, size=size)
        for slots, values in ((x_slots, x), (y_slots, y))
    ]
    shapes = [values.shape for values in placed]
    require(shapes[0] == shapes[1], op, f"x and y have values of shapes {x.shape} and {y.shape}")
    return like_values(op, tally, placed[0])


def _unite_xla(
    tally: Any, x_slots: Any, x: Array, y_slots: Any, y: Array, *, size: int, subtract: bool
) -> Array:
    y = -y if subtract else y
    if x_slots is None:
        return seal(tally, x + y)
    zeros = jnp.zeros((size, *x.shape[1:]), x.dtype)
    return seal(tally, add_at(add_at(zeros, x_slots, x), y_slots, y))


def _unite_native(tally: Any, x_slots: Any, x: Array, y_slots: Any, y: Array, **how: Any) -> Array:
    if x_slots is None:
        return _unite_xla(tally, None, x, None, y, **how)  # XLA fuses it with its neighbours.
    return native.add_at_slots(tally, x_slots, x, y_slots, y, **how)


def _uniting(name: str) -> SparsePrimitive:
    xla, cpu = (
        functools.partial(f, subtract=name == "subtract") for f in (_unite_xla, _unite_native)
    )
    return SparsePrimitive(name, xla, native=cpu)


add = _uniting("add")
subtract = _uniting("subtract")
multiply = pointwise("multiply", lambda x, y: x * y.astype(x.dtype))
divide = pointwise("divide", lambda x, y: x / y.astype(x.dtype))

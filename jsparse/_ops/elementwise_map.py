"""Applies a user's function to the stored values, and keeps padding from harming it."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core._compat import inlined_jit
from jsparse._core.inputs import as_dense, unwrapped
from jsparse._core.status import NO_ERROR
from jsparse._ops.elementwise import through_masks
from jsparse._ops.matmul_batches import broadcasts_to
from jsparse._patterns.convert import to_coo


def _ordinary_block(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Distinct numbers inside (0, 1), at which logarithms, norms and deviations are all smooth."""
    if not jnp.issubdtype(dtype, jnp.inexact):
        return jnp.ones(shape, dtype)
    return jnp.asarray(np.linspace(0.3, 0.9, math.prod(shape) + 2)[1:-1].reshape(shape), dtype)


@inlined_jit
def _with_stand_ins(count: Array, values: Array, fill: Array | None) -> Array:
    if fill is None:
        fill = jnp.where(count > 0, values[0], _ordinary_block(values.shape[1:], values.dtype))
    is_stored = lax.broadcasted_iota(jnp.int32, values.shape, 0) < count
    return jnp.where(is_stored, values, jnp.broadcast_to(lax.stop_gradient(fill), values.shape))


def _checked_result(op: str, result: Any, capacity: int) -> Array:
    result = unwrapped(result)
    if not isinstance(result, jax.Array | np.ndarray | np.generic):
        raise TypeError(f"{op}: fn must return one dense array, got {type(result).__name__}")
    if result.shape[:1] != (capacity,):
        raise ValueError(
            f"{op}: fn must return shape ({capacity}, ...), with one row for each entry of the "
            f"capacity, got {result.shape}"
        )
    return as_dense(op, "the result of fn", result)


@public_op
def map_values(
    x: SparseArray, fn: Callable[[Array], ArrayLike], *, fill: ArrayLike | None = None
) -> Any:
    """Apply any JAX function or Flax module to the stored values, and keep the pattern.

    `fn` is called once, on an array of shape `(capacity, *dense axes)`, and must return one row for
    each row of that. It may change the dtype and the dense axes. A CSR array that gains dense axes
    becomes a hybrid COO array.

    In the rows of padding, `fn` sees constant copies of the first entry, and its results there are
    dropped. A function that is smooth at the stored values therefore gets no NaN from padding, in
    its result or in any gradient, including those of parameters that it closes over. If nothing is
    stored, it sees distinct numbers between 0 and 1 instead, or ones if `x` is not floating. Pass
    `fill`, a scalar or one dense block, to choose what it sees in both cases. You need that if a
    traced pattern may be empty and `fn` is not smooth at those numbers.

    A function that combines different entries, such as a mean over axis 0 or a batch norm, counts
    the rows of padding unless you give it `x.valid_mask()`.

    Example:
      >>> x = jsparse.sparse_coo_tensor([[1]], [[3.0, 4.0]], shape=(2, 2), capacity=4)
      >>> unit = jsparse.map_values(x, lambda v: v / jnp.linalg.norm(v, axis=1, keepdims=True))
      >>> print(np.asarray(unit.to_dense()).round(3))
      [[0.  0. ]
       [0.6 0.8]]
    """
    op, block = "map_values", x.data.shape[1:]
    if not callable(fn):
        raise TypeError(f"{op}: fn must be a function of the values, got {type(fn).__name__}")
    stand_in = None if fill is None else as_dense(op, "fill", fill, x.dtype)
    if fill is not None and x.dtype.kind in "biu" and as_dense(op, "fill", fill).dtype.kind == "f":
        raise TypeError(f"{op}: fill is floating, but x has {x.dtype} values. Cast x first.")
    if stand_in is not None and not broadcasts_to(stand_in.shape, block):
        raise ValueError(
            f"{op}: fill has shape {stand_in.shape}, which does not fit the dense axes {block}"
        )

    def mapped(values: Array) -> Array:
        if x.capacity and (status := x.pattern.padding_status) is not None:
            values = _with_stand_ins(status[0], values, stand_in)
        result = _checked_result(op, fn(values), x.capacity)
        is_empty = x.pattern.is_known and x.pattern.host_status == [0, NO_ERROR]
        return lax.stop_gradient(result) if is_empty else result

    data = through_masks(op, x, mapped)
    return x._on(to_coo(x.pattern) if data.ndim > 1 else x.pattern, data)

"""Matrix and vector norms."""

import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.inputs import as_axes


def _power(sizes: Array, exponent: float) -> Array:
    """It leaves 0 as 0, with a slope of 0 where the true one is infinite."""
    is_zero = sizes == 0
    return jnp.where(is_zero, 0, jnp.where(is_zero, 1, sizes) ** exponent)


def _dense(x: Any) -> Array:
    return x.to_dense() if isinstance(x, SparseArray) else x


def _extreme(sizes: Any, ord: float, axis: int) -> Array:
    """The largest along `axis` for a positive order, and else the least."""
    if sizes.shape[axis]:
        return _dense((sizes.max if ord > 0 else sizes.min)(axis))
    if ord < 0:
        raise ValueError("norm: a negative ord takes a minimum, but its axis of x has length 0")
    return _dense(sizes.sum(axis))


def _vector_norms(sizes: SparseArray, ord: float, axes: tuple[int, ...]) -> Array:
    if math.isinf(ord):
        return _extreme(sizes, ord, *axes)

    def total(terms: Array) -> Array:
        return _dense(sizes.with_values(terms).sum(axes))

    values = sizes.values()
    if ord == 0:
        return total(jnp.sign(values))
    if ord in (1, 2):
        return total(values) if ord == 1 else _power(total(values * values), 0.5)
    norms = _power(total(_power(values, ord)), 1 / ord)
    if ord > 0:
        return norms
    # One zero makes a norm of negative order 0.
    return norms * (_vector_norms(sizes, -math.inf, axes) != 0).astype(norms.dtype)


def _matrix_norms(sizes: SparseArray, ord: Any, axes: tuple[int, ...]) -> Array:
    if ord not in (1, -1, math.inf, -math.inf):
        advice = " pca_lowrank(x, center=False) estimates the largest singular values." * (ord == 2)
        raise ValueError(
            f"norm: ord must be None, 'fro', 1, -1, inf or -inf for a matrix, got {ord!r}.{advice}"
        )
    summed, other = axes if abs(ord) == 1 else axes[::-1]
    return _extreme(sizes.sum(summed), ord, other - (other > summed))


@public_op
def norm(x: SparseArray, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """Return a norm of `x`, or its norms along one or two axes, as a dense array.

    The arguments mean what they do in `numpy.linalg.norm`, and positions that are not stored count
    as 0. A vector norm takes any number as `ord`. A matrix norm takes `"fro"`, 1, -1, `inf` or
    `-inf`. The default is the root of the sum of squares. Where a norm is 0, so is its gradient.

    Example:
      >>> x = jsparse.to_sparse_csr([[3.0, 0.0, -4.0], [0.0, 0.0, 0.0]])
      >>> jsparse.linalg.norm(x).item(), jsparse.linalg.norm(x, jnp.inf).item()
      (5.0, 7.0)
      >>> jsparse.linalg.norm(x, axis=1).tolist()
      [5.0, 0.0]
    """
    op = "norm"
    if isinstance(ord, jax.core.Tracer):
        raise TypeError(f"{op}: ord cannot be traced. Make it static in jit.")
    axes = tuple(range(x.ndim)) if axis is None else as_axes(op, "axis", axis, x.ndim)
    if len(axes) not in (1, 2) and (axis is not None or ord is not None):
        raise ValueError(f"{op}: axis must name one or two axes of shape {x.shape}, got {axis}")
    dtype = floating(x.dtype)
    sizes = abs(x if x.dtype == accumulator(dtype) else x.astype(accumulator(dtype)))
    if ord is None or (ord == "fro" and len(axes) == 2):
        norms = _vector_norms(sizes, 2, axes)
    elif len(axes) == 2:
        norms = _matrix_norms(sizes, ord, axes)
    elif isinstance(ord, numbers.Real):
        norms = _vector_norms(sizes, float(ord), axes)
    else:
        raise ValueError(f"{op}: ord must be a number for a vector norm, got {ord!r}")
    norms = in_dtype(norms, jnp.finfo(dtype).dtype)
    return jnp.expand_dims(norms, axes) if keepdims else norms

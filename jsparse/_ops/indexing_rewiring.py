"""Pruning and regrowing a weight, for dynamic sparse training."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import floating
from jsparse._core.host import is_known
from jsparse._core.inputs import as_dense
from jsparse._core.limits import require_index
from jsparse._core.settings import standard_modes
from jsparse._ops.construct_standard import _require_key
from jsparse._ops.elementwise import Sparse
from jsparse._ops.indexing_carry import Carry
from jsparse._patterns.guards import raise_if_invalid
from jsparse._patterns.rewiring import rewired


def _constant(x: Array) -> Array:
    return x if is_known(x) else lax.stop_gradient(x)


def _as_count(op: str, count: Any, weight: SparseArray) -> Any:
    given = np.asarray(count) if is_known(count) else jnp.asarray(count)
    if given.shape or given.dtype.kind not in "iu":
        advice = " For a fraction, pass jnp.int32(fraction * weight.nnz())."
        advice *= jnp.issubdtype(given.dtype, jnp.floating)
        got = repr(count) if np.isscalar(count) else f"{given.dtype}{list(given.shape)}"
        raise TypeError(f"{op}: count must be one integer, got {got}.{advice}")
    if not is_known(given):
        return given
    is_exact = weight.pattern.is_known
    most = weight.pattern.host_status[0] if is_exact else weight.capacity
    if not 0 <= int(given) <= most:
        raise ValueError(
            f"{op}: count must be from 0 to the {most} entries that the weight "
            f"{'stores' if is_exact else 'has room for'}, got {given}"
        )
    return np.int32(given)


def as_factors(
    op: str, shape: tuple[int, ...], inputs: Any, cotangents: Any
) -> tuple[Array, Array]:
    """The factors of the gradient of a weight of `shape`, as matrices of one floating dtype."""
    if inputs is None or cotangents is None:
        missing = "inputs" if inputs is None else "cotangents"
        raise TypeError(
            f"{op}: the gradient needs both inputs and cotangents, but got no {missing}"
        )
    for name, factor in (("inputs", inputs), ("cotangents", cotangents)):
        if isinstance(factor, SparseArray):
            raise TypeError(f"{op}: {name} must be dense, got a {factor.layout} array")
    x, g = as_dense(op, "inputs", inputs), as_dense(op, "cotangents", cotangents)
    if x.shape[-1:] + g.shape[-1:] != shape or x.shape[:-1] != g.shape[:-1]:
        raise ValueError(
            f"{op}: for a weight of shape {shape}, inputs and cotangents must have shapes "
            f"(..., {shape[0]}) and (..., {shape[1]}) with the same leading axes, got {x.shape} "
            f"and {g.shape}"
        )
    with standard_modes():
        dtype, batch = floating(jnp.promote_types(x.dtype, g.dtype)), math.prod(x.shape[:-1])
    x, g = (_constant(y).astype(dtype).reshape(batch, y.shape[-1]) for y in (x, g))
    return x, g


@public_op
def rewire(
    weight: Sparse,
    count: ArrayLike,
    *,
    inputs: ArrayLike | None = None,
    cotangents: ArrayLike | None = None,
    key: Array | None = None,
) -> tuple[Sparse, Carry]:
    """Drop the `count` entries of least magnitude from a matrix, and regrow as many.

    Give `inputs` and `cotangents` to regrow where the dense gradient is largest in magnitude, as
    RigL does, or `key` to regrow at random, as SET does. The gradient is computed in blocks. New
    entries are 0. The positions that were just dropped compete too, and an entry that wins its
    position back stays as it was. Ties go to the first in row-major order, and NaN is the largest.

    It returns the new weight, with the same layout, capacity and number of entries, and a function
    `carry`, which is also a pytree. `carry(values)` takes an array with an item for each old entry
    on its last axis, and moves the items to the new entries, with 0 for those that were regrown.
    `carry(state, params, where)` does that to all arrays in an optimiser's `state` that belong to
    the parameter `where(params)`. See [Sparse training](sparse-training.md).

    Args:
      weight: A matrix of floating-point values.
      count: An integer from 0 to `weight.nnz()`. It may be traced, and the result is then invalid
        if it is out of range.
      inputs: The `x` of `x @ weight`, of shape `(..., weight.shape[0])`.
      cotangents: The gradient of the loss with respect to `x @ weight`.
      key: A key from `jax.random`.

    Example:
      >>> weight = jsparse.to_sparse_csr([[0.5, 0.0, 2.0], [0.0, -3.0, 0.0]])
      >>> x, g = jnp.array([1.0, 2.0]), jnp.array([1.0, 1.0, 4.0])
      >>> weight, carry = jsparse.rewire(weight, 1, inputs=x, cotangents=g)
      >>> weight
      CsrArray(float32[2, 3], nnz=3, capacity=3, {(0, 2): 2.0, (1, 1): -3.0, (1, 2): 0.0})
      >>> carry(jnp.array([10.0, 20.0, 30.0])).tolist()
      [20.0, 30.0, 0.0]
    """
    op = "rewire"
    if weight.ndim != 2:
        raise ValueError(f"{op}: weight must have rank 2, got shape {weight.shape}")
    if not jnp.issubdtype(weight.dtype, jnp.inexact):
        raise TypeError(f"{op}: weight must hold floating-point values, got {weight.dtype}")
    if (inputs is None and cotangents is None) == (key is None):
        raise TypeError(
            f"{op}: give either inputs and cotangents, to regrow by the gradient, or key, to "
            "regrow at random"
        )
    raise_if_invalid(op, weight.pattern)
    if key is None:
        factors, width = as_factors(op, weight.shape, inputs, cotangents), weight.shape[1]
    else:
        _require_key(op, key)
        factors, width = None, 0
    candidates = weight.capacity + max(weight.capacity, width)
    require_index(op, "the number of positions that are compared at once", candidates)
    count = _as_count(op, count, weight)
    pattern, source = rewired(weight.pattern, _constant(weight.data), count, factors, key)
    if weight.is_frozen and pattern.is_known:
        pattern = pattern.freeze()
    carry = Carry(pattern, source)
    return carry(weight), carry

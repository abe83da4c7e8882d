"""Takes a traced pattern's mark to where NaN values would not carry it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from jsparse import _compat
from jsparse._modes import standard_modes
from jsparse._patterns.base import Pattern
from jsparse._patterns.tally import mark_of, raise_if_marked, raise_when_run
from jsparse.primitives import elementwise
from jsparse.primitives.base import aval_beside
from jsparse.primitives.partitioning import without_explicit_axes


def watched(pattern: Pattern, x: Array) -> Array:
    """`x`, with a gradient that is NaN throughout if `pattern` is marked.

    It goes on an operand of which an overflow may drop a part, whose gradient would read 0.
    """
    if pattern.is_known or not jnp.issubdtype(x.dtype, jnp.inexact):
        return x
    return elementwise.watch_mark(pattern.tally, x)


def guarded(op: str, pattern: Pattern, indices: Array) -> Array:
    """`indices`, which raise when they are computed if the traced `pattern` is marked.

    An exported function cannot call the host, so there they read -1 instead.
    """
    return indices | _guard.bind(pattern.tally, op=op)


def _raise(tally: Any, *, op: str) -> np.ndarray:
    raise_if_marked(op, tally)
    return np.zeros((), np.int32)


def _lower(context: Any, buffer: Any, *, op: str) -> Any:
    # A callback that only the lowering knows of is no effect, so `jit` keeps its fast dispatch,
    # and drops the check with indices that are not used.
    def guard(tally: Array) -> Array:
        if not _compat.is_export(context):
            raise_when_run(op, tally)
        return -jnp.any(mark_of(tally) != 0).astype(jnp.int32)

    local = [jax.core.ShapedArray(aval.shape, aval.dtype) for aval in context.avals_in]
    with without_explicit_axes(), standard_modes():
        return mlir.lower_fun(guard, multiple_results=False)(
            context.replace(avals_in=local), buffer
        )


def _batch(_: Any, buffers: Any, axes: Any, *, op: str) -> tuple[Array, None]:
    """One check serves the batch. A batched `cond` would call the host on every run."""
    (tally,), (axis,) = buffers, axes
    return _guard.bind(tally if axis is None else jnp.moveaxis(tally, axis, 0), op=op), None


_guard = Primitive("jsparse_raise_if_marked")
_guard.def_impl(_raise)
_guard.def_abstract_eval(lambda tally, *, op: aval_beside(tally, (), np.dtype(np.int32)))
batching.fancy_primitive_batchers[_guard] = _batch
mlir.register_lowering(_guard, _lower, cacheable=False)

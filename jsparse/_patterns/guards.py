"""Takes a pattern's error to where NaN values would not carry it."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jsparse._core import _compat, native_library
from jsparse._core.infer_meta import int32s
from jsparse._core.settings import standard_modes
from jsparse._core.status import NO_ERROR, error_of, raise_on_error, raise_when_run
from jsparse._patterns.base import Pattern
from jsparse.kernels.cpu.calls import call
from jsparse.primitives import elementwise


def raise_if_invalid(op: str, pattern: Pattern, result_dtype: Any = float) -> None:
    """Raise if a pattern is invalid, before a dense result loses the error.

    Under `jit` a floating result is NaN instead. Other results cannot be, so they raise when run.
    """
    if pattern.is_known:
        if pattern.status.ndim != 1 or pattern.host_status[1] != NO_ERROR:
            raise_on_error(op, pattern.host_status)
    elif not jnp.issubdtype(result_dtype, jnp.inexact):
        raise_when_run(op, pattern.status)


def nan_grad_if_invalid(pattern: Pattern, x: Array) -> Array:
    """`x`, with a gradient that is NaN throughout if `pattern` is invalid.

    It goes on an operand of which an overflow may drop a part, whose gradient would read 0.
    """
    if pattern.is_known or not jnp.issubdtype(x.dtype, jnp.inexact):
        return x
    return elementwise.identity(pattern.status, x)


def guarded(op: str, status: Any, indices: Array) -> Array:
    """`indices`, which raise when they are computed if the traced `status` is invalid.

    An exported function cannot call the host, so there they read -1 instead.
    """
    if indices.size == 0:  # Nothing would use the check.
        raise_when_run(op, status)
    return indices | _guard.bind(status, op=op)


def _raise(status: Any, *, op: str) -> np.ndarray:
    raise_on_error(op, status)
    return np.zeros((), np.int32)


def _lower(context: Any, buffer: Any, *, op: str, is_cpu: bool = False) -> Any:
    # A check that only the lowering knows of is no effect, so `jit` keeps its fast dispatch, and
    # drops the check with indices that are not used.
    def guard(status: Array) -> list[Array]:
        if not _compat.is_export(context):
            if is_cpu and native_library.is_available():
                return call("require_valid", [status], [int32s()])
            raise_when_run(op, status)
        return [-jnp.any(error_of(status) != 0).astype(jnp.int32)]

    with _compat.without_explicit_axes(), standard_modes():
        return _compat.local_lowering(guard, context)(buffer)


def _batch(_: Any, buffers: Any, axes: Any, *, op: str) -> tuple[Array, None]:
    """One check serves the batch. A batched `cond` would call the host on every run."""
    (status,), (axis,) = buffers, axes
    return _guard.bind(status if axis is None else jnp.moveaxis(status, axis, 0), op=op), None


_guard = Primitive("jsparse_raise_if_invalid")
_guard.def_impl(_raise)
_guard.def_abstract_eval(lambda status, *, op: _compat.aval_beside(status, (), np.dtype(np.int32)))
_compat.register_batching(_guard, _batch)
mlir.register_lowering(_guard, _lower)
mlir.register_lowering(_guard, functools.partial(_lower, is_cpu=True), platform="cpu")

"""Keeps the padding mask out of those loops of XLA's that it would slow down on a CPU.

A loop that compares each entry's number with the count is not vectorised if the rows are short,
or if single numbers do not divide evenly among the threads. It then takes 5 to 10 times as long.
Such a loop runs without the mask, and a native kernel clears the padding of its result in place.
"""

import functools
import math
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jsparse._core import _compat, native_library
from jsparse._core.settings import current_settings, standard_modes
from jsparse._core.status import mask_padding
from jsparse.kernels.cpu.padding import clear_padding

_LARGE = 1 << 16  # In fewer numbers, a slow loop costs less than another pass and a call.
_LONG_ROW = 64
_DIVIDES_EVENLY = 64  # Among the usual numbers of threads.


def _slows_a_loop(x: Array) -> bool:
    if not isinstance(x.size, int) or x.size < _LARGE or x.dtype not in (np.float32, np.float64):
        return False
    is_flat = math.prod(x.shape[1:]) == 1
    return x.size % _DIVIDES_EVENLY != 0 if is_flat else x.shape[-1] < _LONG_ROW


def mask_quickly(status: Array | None, x: Array) -> Array:
    """`mask_padding` for a lowering. It cannot be differentiated."""
    if status is None or current_settings().backend == "xla" or not _slows_a_loop(x):
        return mask_padding(status, x)
    return _mask.bind(status, x)


def _lower(context: Any, *buffers: Any, is_cpu: bool = False) -> Any:
    # A custom call would stop an export, and would gather sharded values.
    is_plain = not (_compat.is_export(context) or _compat.context_for_partitioning(context))
    mask = clear_padding if is_cpu and is_plain and native_library.is_available() else mask_padding
    with _compat.without_explicit_axes(), standard_modes(*context.avals_in):
        return _compat.local_lowering(lambda status, x: [mask(status, x)], context)(*buffers)


def _batch(axis: Any, buffers: Any, axes: Any) -> tuple[Array, int]:
    return jax.vmap(mask_padding, in_axes=tuple(axes), axis_size=axis.size)(*buffers), 0


_mask = Primitive("jsparse_mask_padding")
_mask.def_abstract_eval(lambda status, x: x)
_compat.register_batching(_mask, _batch)
mlir.register_lowering(_mask, _lower)
mlir.register_lowering(_mask, functools.partial(_lower, is_cpu=True), platform="cpu")

"""A pattern's indices as users get them: checked, in their dtype, and in memory of their own.

Those of a known pattern are known too, even under `jit`.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core._compat import eagerly
from jsparse._core.host import copied, to_device
from jsparse._core.status import raise_on_error
from jsparse._patterns import host
from jsparse._patterns.base import Pattern
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.guards import guarded


def _read(
    op: str,
    pattern: Any,
    dtype: np.dtype,
    in_numpy: Callable[[], np.ndarray],
    in_jax: Callable[[], Array],
) -> Array:
    if not pattern.is_known:
        return guarded(op, pattern.status, in_jax()).astype(dtype)
    raise_on_error(op, pattern.host_status)
    if pattern.suits_numpy:
        return to_device(in_numpy().astype(dtype), pattern.status)
    with eagerly():
        return copied(in_jax().astype(dtype))


def indices(op: str, pattern: Pattern, dtype: np.dtype, axis: int = -2) -> Array:
    """The coordinates, stacked along `axis`, which is -2 or -1."""
    return _read(
        op,
        pattern,
        dtype,
        lambda: np.moveaxis(host.padded_coordinates(pattern, pattern.capacity), 0, axis),
        lambda: jnp.stack(pattern.coordinates(), axis),
    )


def crows(op: str, pattern: CsrPattern, dtype: np.dtype) -> Array:
    return _read(op, pattern, dtype, lambda: host.restarting_offsets(pattern), pattern.crows)


def cols(op: str, pattern: CsrPattern, dtype: np.dtype) -> Array:
    return _read(op, pattern, dtype, lambda: np.asarray(pattern.cols), lambda: pattern.cols)

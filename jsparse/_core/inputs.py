"""Turns arguments as users give them into arrays, dtypes and ints, or says what is wrong."""

import operator
import warnings
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core.capacity_probe import CapacityProbe
from jsparse._core.dtypes import accumulator, in_dtype
from jsparse._core.host import counts_as_nonzero, is_known, to_device
from jsparse._core.limits import require_index

_X64_ADVICE = 'jax.config.update("jax_enable_x64", True)'


def as_dtype(op: str, name: str, dtype: Any) -> np.dtype:
    """A dtype that was asked for by name, and that JAX will not narrow."""
    if dtype in (bool, int, float, complex) and isinstance(dtype, type):
        return jax.dtypes.canonicalize_dtype(dtype)
    try:
        wanted = jnp.dtype(dtype)
        active = jax.dtypes.canonicalize_dtype(wanted)
    except TypeError:
        wanted = active = np.dtype(object)
    if not _is_numeric(wanted):
        raise TypeError(f"{op}: {name} must be a numeric dtype, got {dtype!r}")
    if active != wanted:
        raise ValueError(f"{op}: {name}={wanted} needs {_X64_ADVICE}")
    return wanted


def _is_numeric(dtype: np.dtype) -> bool:
    return jnp.issubdtype(dtype, jnp.number) or dtype == np.bool_


def as_host_array(op: str, name: str, value: Any) -> np.ndarray:
    """A concrete argument as a NumPy array of numbers."""
    try:
        host = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{op}: {name} is not a rectangular array: {error}") from None
    if not _is_numeric(host.dtype):
        raise TypeError(f"{op}: {name} must hold numbers that fit 64 bits, got dtype {host.dtype}")
    return host


def narrow(op: str, name: str, host: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`host` in `dtype`. Rounding is allowed; wrapping around and overflowing are not."""
    if host.dtype == dtype:
        return host
    if host.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(f"{op}: {name} is complex, and {dtype} would drop its imaginary part")
    with np.errstate(over="ignore", invalid="ignore"):
        out = host.astype(dtype)
    if dtype.kind in "iu":
        lost = out != (host if host.dtype.kind in "biu" else np.trunc(host))
    elif (lost := ~np.isfinite(out)).any():
        lost &= np.isfinite(host)
    if lost.any():
        advice = f" For 64 bits, call {_X64_ADVICE}." * (
            dtype == jax.dtypes.canonicalize_dtype(host.dtype)
        )
        raise ValueError(f"{op}: {name} holds {host[lost][0]}, which {dtype} cannot.{advice}")
    return out


def converted(op: str, name: str, given: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`narrow` for stored data: a lost fraction is an error, and a value lost to 0 a warning."""
    kept = narrow(op, name, given, dtype)
    if dtype.kind in "iu" and (cut := given != kept).any():
        raise ValueError(f"{op}: {name} holds {given[cut][0]}, which {dtype} cannot")
    if (lost := ~counts_as_nonzero(kept)).any() and (lost := lost & (given != 0)).any():
        message = f"{op}: {lost.sum()} values, such as {given[lost][0]}, are 0 in {dtype}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        return np.where(lost, np.zeros((), dtype), kept)
    return kept


def as_host_values(op: str, name: str, value: Any, dtype: np.dtype | None = None) -> np.ndarray:
    """A concrete argument in NumPy, in `dtype` or else in the precision that JAX would give it."""
    host = as_host_array(op, name, value)
    return narrow(op, name, host, dtype or jax.dtypes.canonicalize_dtype(host.dtype))


def unwrapped(value: Any) -> Any:
    """The array inside a holder such as `nnx.Param`, which JAX's own functions accept too."""
    if isinstance(value, jax.Array) or not hasattr(type(value), "__jax_array__"):
        return value
    return value.__jax_array__()


def as_dense(op: str, name: str, value: Any, dtype: np.dtype | None = None) -> Array:
    """A dense argument as a JAX array."""
    value = unwrapped(value)
    if isinstance(value, jax.Array) or not is_known(value):
        array = value if isinstance(value, jax.Array) else jnp.asarray(value)
        return array if dtype is None else in_dtype(array, dtype)
    return to_device(as_host_values(op, name, value, dtype).copy())


def as_scalar(op: str, name: str, value: Any, dtype: np.dtype) -> Any:
    """A scalar operand for values of `dtype`. It is not rounded to half precision."""
    if isinstance(value, jax.Array):
        return in_dtype(value, accumulator(dtype))
    if type(value) is float and dtype.kind == "f" and abs(value) < 1e38:
        return np.asarray(value, accumulator(dtype))
    return narrow(op, name, as_host_array(op, name, value), accumulator(dtype))


def as_int(op: str, name: str, value: Any) -> int:
    """An argument that must be a concrete integer."""
    if isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"{op}: {name} sets a shape, so it cannot be traced. Make it static in jit."
        )
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{op}: {name} must be an integer, got {value!r}")
    return operator.index(value)


def as_ints(op: str, name: str, value: Any) -> tuple[int, ...]:
    """An integer, or a sequence of them."""
    many = isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0
    return tuple(as_int(op, name, item) for item in (value if many else [value]))


def as_capacity(op: str, capacity: Any, name: str = "capacity") -> int | None:
    if capacity is None or isinstance(capacity, CapacityProbe):
        return capacity  # type: ignore[return-value]
    if (capacity := as_int(op, name, capacity)) < 0:
        raise ValueError(f"{op}: {name} must not be negative, got {capacity}")
    require_index(op, name, capacity)
    return capacity


def as_axes(op: str, name: str, value: Any, rank: int) -> tuple[int, ...]:
    """Distinct axes of an array of `rank`, made non-negative."""
    given = as_ints(op, name, value)
    for axis in given:
        if not -rank <= axis < rank:
            raise ValueError(
                f"{op}: {name} has {axis}, but an array of rank {rank} takes axes from "
                f"{-rank} to {rank - 1}"
            )
    axes = tuple(axis % rank for axis in given)
    if len(set(axes)) != len(axes):
        raise ValueError(f"{op}: {name} must name each axis once at most, got {list(given)}")
    return axes

"""Infer-meta functions check a primitive's operand types and give its result types."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

INFER_META: dict[str, Callable[..., Any]] = {}


def infer_meta(function: Function) -> Function:
    """Offer `<name>_infer_meta(op, *operand_types, **attributes)` to the specs, as `<name>`."""
    INFER_META[function.__name__.removesuffix("_infer_meta")] = function
    return function


def int32s(*shape: int) -> jax.ShapeDtypeStruct:
    """The type of an index result."""
    return jax.ShapeDtypeStruct(shape, np.int32)


def require(condition: bool, op: str, message: str) -> None:
    if not condition:
        raise ValueError(f"{op}: {message}")


def require_rank(op: str, name: str, buffer: Any, rank: int) -> None:
    require(buffer.ndim == rank, op, f"{name} must have rank {rank}, got shape {buffer.shape}")


def require_indices(op: str, name: str, *buffers: Any) -> None:
    """Each buffer is a vector of int32, and all are as long."""
    for buffer in buffers:
        require_rank(op, name, buffer, 1)
        if buffer.dtype != np.int32:
            raise TypeError(f"{op}: {name} must be int32, got {buffer.dtype}")
    lengths = [buffer.shape[0] for buffer in buffers]
    require(len(set(lengths)) == 1, op, f"{name} must have one length, got {lengths}")


def require_status(op: str, status: Any) -> None:
    if status is not None:
        require_indices(op, "status", status)
        require(status.shape == (2,), op, f"status must have shape (2,), got {status.shape}")


def require_entries(op: str, name: str, buffer: Any, capacity: int) -> None:
    """The buffer has one item for each entry of a pattern."""
    fits = buffer.shape[:1] == (capacity,)
    require(fits, op, f"{name} must have {capacity} entries, got shape {buffer.shape}")


def require_same_dtype(op: str, **buffers: Any) -> None:
    if len({buffer.dtype for buffer in buffers.values()}) > 1:
        found = ", ".join(f"{name} is {buffer.dtype}" for name, buffer in buffers.items())
        raise TypeError(f"{op}: operands must have one dtype, but {found}")

"""Index buffers that the native library holds, so that a program need not contain them.

A call names such an operand by its digest. The compiled program then takes a share of the buffer.
"""

import contextlib
import contextvars
import ctypes
import hashlib
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jsparse._interning import once
from jsparse.kernels.cpu import library

TARGET = "jsparse_on_held_indices"

_known: contextvars.ContextVar[Sequence[tuple[Any, int]]] = contextvars.ContextVar(
    "held", default=()
)


@once
def _registered() -> ctypes.CDLL:
    native = library.loaded()
    native.jsparse_hold.argtypes = ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64
    native.jsparse_release.argtypes = (ctypes.c_void_p,)
    type_id, type_info = native.jsparse_shares_type_id, native.jsparse_shares_type_info
    native.jsparse_hold.restype = type_id.restype = type_info.restype = ctypes.c_void_p
    capsule = jax.ffi.pycapsule
    jax.ffi.register_ffi_type(
        "jsparse_shares", {"type_id": capsule(type_id()), "type_info": capsule(type_info())}
    )
    stages: Any = {
        "instantiate": capsule(native.jsparse_take_shares),
        "execute": capsule(native.jsparse_held_handler),
    }
    jax.ffi.register_ffi_target(TARGET, stages, platform="cpu")
    return native


class Share:
    """Keeps a copy of `indices` in the library, where equal buffers are held once."""

    def __init__(self, indices: np.ndarray) -> None:
        native, indices = _registered(), np.ascontiguousarray(indices, np.int32)
        digest = hashlib.sha256(indices.data).digest()
        self.digest = int.from_bytes(digest[:8], signed=True) or 1
        share = native.jsparse_hold(self.digest, indices.ctypes.data, indices.size)
        if not share:
            raise MemoryError(f"no memory for a copy of {indices.size} constant indices")
        weakref.finalize(self, native.jsparse_release, share)


@contextlib.contextmanager
def holding(buffers: Sequence[Any], digests: Sequence[int]) -> Iterator[None]:
    """Kernels that are called inside get these buffers by their digests, unless those are 0."""
    token = _known.set([pair for pair in zip(buffers, digests, strict=True) if pair[1]])
    try:
        yield
    finally:
        _known.reset(token)


def digest_of(operand: Any) -> int:
    """0 for a buffer that is not held."""
    return next((digest for buffer, digest in _known.get() if buffer is operand), 0)


def stand_in(operand: jax.Array) -> jax.Array:
    """An empty array that tells the kernel a held operand's shape."""
    return jax.numpy.zeros((0, *operand.shape), np.int32)


def count() -> int:
    """How many buffers the library holds."""
    return _registered().jsparse_held_count()

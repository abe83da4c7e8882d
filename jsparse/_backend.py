"""Which kernels the user has asked for."""

from contextlib import AbstractContextManager
from typing import Literal

import jax

from jsparse._spec import KERNELS

# Part of jit's cache key, so that a change takes effect on functions already traced.
_requested = jax.make_user_context("auto")


def backend(name: Literal["auto", "xla", "native", "pallas"] | str) -> AbstractContextManager[None]:
    """Run the ops inside a `with` block, and their gradients, on one kind of kernel.

    `"auto"` takes the fastest kernel that can serve each op. Any other name is binding for ops
    that have such a kernel: if it cannot serve the call, `BackendError` says why. Without a GPU,
    `"pallas"` runs in the Pallas interpreter.
    """
    if name not in ("auto", *KERNELS):
        raise ValueError(f"backend: name must be one of {('auto', *KERNELS)}, got {name!r}")
    return _requested(name)


def requested_backend() -> str:
    """The name given to the innermost `backend` block."""
    return _requested.value

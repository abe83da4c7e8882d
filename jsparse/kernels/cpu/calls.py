"""Calls the compiled kernels by name."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jsparse._core import native_library
from jsparse._core.status import NO_ERROR


def call(
    kernel: str,
    operands: Sequence[jax.Array],
    results: Sequence[jax.ShapeDtypeStruct],
    attributes: Sequence[int] = (),
) -> Any:
    """Run a kernel. Under `vmap` it is still one call, which loops over the batch itself."""
    native_library.loaded()
    return jax.ffi.ffi_call(f"jsparse_{kernel}", results, vmap_method="expand_dims")(
        *operands,
        kernel=kernel,
        result_rank=np.int64(results[0].ndim),
        attributes=np.asarray(attributes, np.int64),
    )


def status_or_valid(status: jax.Array | None) -> jax.Array:
    """A buffer for a kernel that only reads a status's error."""
    return jax.numpy.full(2, NO_ERROR, np.int32) if status is None else status

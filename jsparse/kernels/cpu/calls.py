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
    in_place: bool = False,
) -> Any:
    """Run a kernel. Under `vmap` it is still one call, which loops over the batch itself.

    If it runs `in_place`, its first result gets the buffer of its first operand.
    """
    native_library.loaded()
    method, aliases = ("broadcast_all", {0: 0}) if in_place else ("expand_dims", None)
    return jax.ffi.ffi_call(
        f"jsparse_{kernel}", results, vmap_method=method, input_output_aliases=aliases
    )(
        *operands,
        kernel=kernel,
        result_rank=np.int64(results[0].ndim),
        attributes=np.asarray(attributes, np.int64),
    )


def status_or_valid(status: jax.Array | None) -> jax.Array:
    """A buffer for a kernel that only reads a status's error."""
    return jax.numpy.full(2, NO_ERROR, np.int32) if status is None else status

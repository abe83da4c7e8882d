"""Calls the compiled kernels by name."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jsparse.kernels import UNMARKED
from jsparse.kernels.cpu import held, library


def call(
    kernel: str,
    operands: Sequence[jax.Array],
    results: Sequence[jax.ShapeDtypeStruct],
    attributes: Sequence[int] = (),
) -> list[jax.Array]:
    """Run a kernel. Under `vmap` it is still one call, which loops over the batch itself."""
    library.loaded()
    target, passed = f"jsparse_{kernel}", list(operands)
    named: dict[str, Any] = {
        "kernel": kernel,
        "result_rank": np.int64(results[0].ndim),
        "attributes": np.asarray(attributes, np.int64),
    }
    if any(digests := [held.digest_of(operand) for operand in operands]):
        target, named["digests"] = held.TARGET, np.asarray(digests, np.int64)
        passed = [held.stand_in(x) if d else x for x, d in zip(operands, digests, strict=True)]
    return list(jax.ffi.ffi_call(target, results, vmap_method="expand_dims")(*passed, **named))


def int32s(*shape: int) -> jax.ShapeDtypeStruct:
    """The type of an index result."""
    return jax.ShapeDtypeStruct(shape, np.int32)


def tally_or_unmarked(tally: jax.Array | None) -> jax.Array:
    """A buffer for a kernel that only reads a tally's mark."""
    return jax.numpy.full(2, UNMARKED, np.int32) if tally is None else tally

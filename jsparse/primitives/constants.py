"""Keeps large constant patterns, such as frozen ones, out of compiled programs.

XLA takes seconds to compile a constant of 10**7 indices, and copies it several times. Once native
kernels get it by reference nothing reads the constant, and XLA drops it at the start.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.extend.mlir import ir

from jsparse.kernels.cpu import held, library

LEAST_HELD = 1 << 18  # Smaller buffers compile in no time.
_NOTE = "jsparse.digest"


def _digest(context: Any, buffer: Any, aval: Any) -> int:
    if aval.dtype != np.int32 or aval.size < LEAST_HELD or not isinstance(buffer, ir.OpResult):
        return 0
    if buffer.owner.name != "stablehlo.constant":
        return 0
    attributes = buffer.owner.attributes
    if _NOTE not in attributes:
        if (content := ir.DenseElementsAttr(attributes["value"])).is_splat:
            return 0
        share = held.Share(np.asarray(content))
        context.module_context.add_keepalive(share)
        attributes[_NOTE] = ir.StringAttr.get(str(share.digest))  # For the other ops that read it.
    return int(ir.StringAttr(attributes[_NOTE]).value)


def hold_constants(context: Any, buffers: Sequence[Any]) -> tuple[int, ...]:
    """Have the native library hold the large constants among a lowering's operands.

    Returns the digest of each, and 0 for the other operands. An export must be complete in itself.
    """
    if context.module_context.lowering_parameters.for_export or not library.is_available():
        return (0,) * len(buffers)
    return tuple(_digest(context, *pair) for pair in zip(buffers, context.avals_in, strict=True))

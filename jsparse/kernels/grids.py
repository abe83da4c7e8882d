"""Refuses a launch that is too large, before it can abort the process."""

from collections.abc import Callable
from typing import Any

import jax
from jax.custom_batching import custom_vmap

from jsparse._core.errors import UnsupportedError

# The most programs along each axis of a CUDA grid.
MOST_ALONG_X, MOST_ALONG_Y_OR_Z = 2**31 - 1, 65535


def require_at_most(count: Any, limit: int, what: str) -> None:
    if not isinstance(count, int):
        raise UnsupportedError(f"it needs a known number of {what}, not {count}")
    if count > limit:
        raise UnsupportedError(f"it takes {limit} {what} at most, not {count}")


def checked_under_vmap(operands: Any, check: Callable[[int, Any], None], batch: int = 1) -> Any:
    """`operands`, once `check(batch, operands)` has passed here and at each enclosing `vmap`.

    A launch sees neither the axes that `vmap` adds to its grid nor those added to its buffers.
    `check` gets the product of the batch sizes so far, and the operands with their batch axes.
    """
    check(batch, operands)

    @custom_vmap
    def unchanged(leaves: list[Any]) -> list[Any]:
        return leaves

    @unchanged.def_vmap
    def _(size: int, is_batched: Any, leaves: list[Any]) -> Any:
        return checked_under_vmap(leaves, check, batch * size), is_batched[0]

    leaves, tree = jax.tree.flatten(operands)
    return jax.tree.unflatten(tree, unchanged(leaves))


def least_compute_capability() -> float:
    """Of the GPUs in this process; infinite when lowering for one that is elsewhere."""
    gpus = [device for device in jax.local_devices() if device.platform == "gpu"]
    return min((float(gpu.compute_capability) for gpu in gpus), default=float("inf"))

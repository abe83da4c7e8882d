"""The limits of a GPU. A launch that passes one is refused, before it can abort the process."""

import re
from collections.abc import Callable
from typing import Any

import jax
from jax.custom_batching import custom_vmap

from jsparse._core._compat import assumed_gpu
from jsparse._core.errors import UnsupportedError

# The most programs along the first axis of a CUDA grid.
MOST_ALONG_X = 2**31 - 1

# A card that is only named has no compute capability to ask for.
_CARDS = {r"\b(A100|A30|A800)\b": 8.0, r"\b(A10G?|A40)\b|RTX 30": 8.6, r"\bL4|RTX 40": 8.9}
_SHARED_KB = {8.0: 163, 8.7: 163, 9.0: 227, 10.0: 227, 10.3: 227}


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
    """Of the GPUs in this process, or else of the card that a lowering assumes."""
    if gpus := [device for device in jax.local_devices() if device.platform == "gpu"]:
        return min(float(gpu.compute_capability) for gpu in gpus)
    card = assumed_gpu()
    return next((level for names, level in _CARDS.items() if re.search(names, card)), 9.0)


def shared_memory_bytes() -> int:
    """The most shared memory that one block may have."""
    return 1024 * _SHARED_KB.get(least_compute_capability(), 99)

"""Refuses a small dense operand that would make a huge sparse array dense."""

import math
from typing import Any

from jsparse._core.limits import MAX_INDEX

BROADCAST = "jsparse.nn.functional.broadcast(x, per_sample)"


def refuse_huge_broadcast(op: str, x: Any, dense: tuple[int, ...], advice: str = "") -> None:
    """Raise if the sparse `x` and an operand of shape `dense` give 2**31 elements or more.

    An operand that is that large itself is let through, since its owner has the memory.
    """
    rank = max(x.ndim, len(dense))
    padded = [(1,) * (rank - len(shape)) + shape for shape in (x.shape, dense)]
    if any(1 not in (a, b) and a != b for a, b in zip(*padded, strict=True)):
        return  # The op has its own error for shapes that do not broadcast.
    shape = tuple(b if a == 1 else a for a, b in zip(*padded, strict=True))
    if (size := math.prod(shape)) > max(MAX_INDEX, math.prod(dense)):
        raise ValueError(
            f"{op}: a dense operand of shape {dense} would be broadcast against the sparse "
            f"{x.shape}, for a dense result of {size} elements, but the limit is {MAX_INDEX} "
            f"(2**31 - 1). To apply each sample's row of an (N, C) array at the stored sites of x, "
            f"pass {BROADCAST} in its place. For any other dense d, pass "
            f"jsparse.full_like(x, 1) * d.{advice}"
        )

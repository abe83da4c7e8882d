"""The limit that int32 indices set."""

import math
from typing import Any

MAX_INDEX = 2**31 - 1


def require_index(op: str, what: str, size: int) -> None:
    """Refuse a size that int32 indices cannot address."""
    if size > MAX_INDEX:
        raise ValueError(f"{op}: {what} is {size}, but the limit is {MAX_INDEX} (2**31 - 1)")


def require_indexable(op: str, what: str, given: Any, axes: int | None = None) -> None:
    """The same for an argument's first `axes`, or all. It goes before the argument is copied."""
    require_index(op, what, math.prod(getattr(given, "shape", ())[:axes]))

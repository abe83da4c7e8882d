"""What must hold of an array before it leaves jsparse."""

from typing import Any

from jsparse._arrays import SparseArray, require_unstacked
from jsparse._core.host import is_known
from jsparse._patterns.guards import raise_if_invalid


def require_exportable(op: str, x: Any) -> None:
    """`x` is one sound sparse array."""
    if not isinstance(x, SparseArray):
        raise TypeError(f"{op}: x must be a CooArray or a CsrArray, got {type(x).__name__}")
    require_unstacked(op, "x", x)
    raise_if_invalid(op, x.pattern, x.dtype)


def require_on_host(op: str, x: Any) -> None:
    """The same, and its numbers can be read."""
    if isinstance(x, SparseArray) and not is_known(x):
        raise TypeError(f"{op}: x is traced. Convert it outside jit, grad and vmap.")
    require_exportable(op, x)

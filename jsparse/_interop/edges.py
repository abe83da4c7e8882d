"""Where `jsparse/__init__.py` imports `from_edges` from."""

from jsparse._ops.construct_edges import from_edges

__all__ = ["from_edges"]

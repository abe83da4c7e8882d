"""Message passing on graphs."""

from jsparse.graph._graph import Graph

__all__ = ["Graph"]

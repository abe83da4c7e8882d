"""Neural network ops on sparse arrays."""

from jsparse.nn import functional

__all__ = ["functional"]

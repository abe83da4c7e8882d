"""Public names that are on their way into `jsparse/__init__.py`."""

from jsparse._ops.construct_standard import diags, eye, random, zeros

__all__ = ["diags", "eye", "random", "zeros"]

"""Public names that are on their way into `jsparse/__init__.py`."""

from jsparse._ops.elementwise_comparison import (
    equal,
    greater,
    greater_equal,
    less,
    less_equal,
    not_equal,
)
from jsparse._ops.elementwise_complex import conj, imag, real
from jsparse._ops.elementwise_map import map_values
from jsparse._ops.elementwise_math import exp, log

__all__ = [
    "conj",
    "equal",
    "exp",
    "greater",
    "greater_equal",
    "imag",
    "less",
    "less_equal",
    "log",
    "map_values",
    "not_equal",
    "real",
]

"""Public names that are on their way into `jsparse/__init__.py`."""

from jsparse._ops.binary_extrema import maximum, minimum
from jsparse._ops.reduction import mean
from jsparse._ops.reduction_extrema import argmax, argmin, max, min

__all__ = ["argmax", "argmin", "max", "maximum", "mean", "min", "minimum"]

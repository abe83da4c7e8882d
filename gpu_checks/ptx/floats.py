"""Floating-point instructions. Those that a GPU approximates are rounded correctly here."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from gpu_checks.ptx import integers
from gpu_checks.ptx.decoding import FLOATS, INTEGERS, PAIRS, Decoder, Step, decodes

ROUNDINGS = "rn", "rz", "rm", "rp"
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    "add": (np.add, 2),
    "sub": (np.subtract, 2),
    "mul": (np.multiply, 2),
    "div": (np.divide, 2),
    "fma": (lambda a, b, c: a * b + c, 3),
    "mad": (lambda a, b, c: a * b + c, 3),
    "min": (np.fmin, 2),
    "max": (np.fmax, 2),
    "neg": (np.negative, 1),
    "abs": (np.abs, 1),
    "copysign": (lambda sign, size: np.copysign(size, sign), 2),
    "rcp": (np.reciprocal, 1),
    "sqrt": (np.sqrt, 1),
    "rsqrt": (lambda a: 1 / np.sqrt(a), 1),
    "ex2": (np.exp2, 1),
    "lg2": (np.log2, 1),
    "tanh": (np.tanh, 1),
}
_ALSO_ON_INTEGERS = "add", "sub", "mul", "div", "mad", "min", "max", "neg", "abs"


def rounded(exact: np.ndarray, dtype: np.dtype, mode: str | None) -> np.ndarray:
    nearest = np.asarray(exact).astype(dtype)
    if mode in (None, "rn"):
        return nearest
    wide = nearest.astype(np.float64)
    overshot = {"rz": abs(wide) > abs(exact), "rm": wide > exact, "rp": wide < exact}[mode]
    towards = np.array({"rz": 0, "rm": -np.inf, "rp": np.inf}[mode], dtype)
    return np.where(overshot, np.nextafter(nearest, towards), nearest)


def flushed(value: np.ndarray) -> np.ndarray:
    """With subnormal numbers made zero."""
    is_tiny = abs(value) < ml_dtypes.finfo(value.dtype).smallest_normal
    return np.where(is_tiny, value * np.zeros((), value.dtype), value)


def saturated(value: np.ndarray) -> np.ndarray:
    return np.fmin(np.fmax(value, 0), 1)


def halves(pair: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The low and the high 16 bits of a register."""
    low, high = (np.asarray(part).astype(np.uint16).view(dtype) for part in (pair, pair >> 16))
    return low, high


def paired(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return high.view(np.uint16).astype(np.uint32) << 16 | low.view(np.uint16)


@decodes(*_FUNCTIONS)
def _arithmetic(op: Decoder) -> Step:
    if op.opcode in _ALSO_ON_INTEGERS and INTEGERS.keys() & op.modifiers:
        return integers.arithmetic(op)
    kind, (function, arity) = op.need(*FLOATS, *PAIRS), _FUNCTIONS[op.opcode]
    dtype = FLOATS[kind.removesuffix("x2")]
    mode = op.take("rn") if kind == "f64" else op.take(*ROUNDINGS)
    flushes, saturates = op.take("ftz"), op.take("sat")
    op.take("approx", "full")
    if op.opcode in ("min", "max") and op.take("NaN"):
        function = np.minimum if op.opcode == "min" else np.maximum
    # NumPy rounds one float32 operation as the GPU does. All else goes through float64.
    is_native = kind == "f32" and arity == 2 and mode in (None, "rn")
    working = np.float32 if is_native else np.float64

    def compute(*values: np.ndarray) -> np.ndarray:
        values = tuple(map(flushed, values)) if flushes else values
        exact = function(*[value.astype(working, copy=False) for value in values])
        result = rounded(saturated(exact) if saturates else exact, dtype, mode)
        return flushed(result) if flushes else result

    def compute_both(*pairs: np.ndarray) -> np.ndarray:
        return paired(*map(compute, *(halves(pair, dtype) for pair in pairs)))

    return op.apply(compute_both if kind in PAIRS else compute, kind, [kind] * arity)

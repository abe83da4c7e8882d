"""Keeps a computation to one dialect, so that the other's faults and speed stay out of it."""

import dataclasses
import importlib.util
from typing import Any

import jax

from jsparse._core.primitive import PRIMITIVES
from jsparse._core.settings import Settings
from jsparse.tuning import Decision

_MODULES = {"pallas": "triton", "mosaic": "mosaic_gpu"}


def is_present(dialect: str) -> bool:
    """A dialect that is there but does not import is present, and fails its checks."""
    return importlib.util.find_spec(f"jax.experimental.pallas.{_MODULES[dialect]}") is not None


def primitives_of(dialect: str) -> set[str]:
    return {name for name, primitive in PRIMITIVES.items() if dialect in primitive.family.kernels}


def preferring(kernel: str) -> Settings:
    """Every primitive first tries the kernel of this name, or XLA if it has none.

    The pins name no op, so they are preferences: a kernel may still refuse, say, integers.
    """
    own = primitives_of(kernel)
    return Settings(pins=tuple((n, "", kernel if n in own else "xla", None) for n in PRIMITIVES))


def alone(decision: Decision, kernel: str, config: Any) -> Any:
    """A jitted function of a call's buffers. What the kernel itself calls keeps to its dialect."""
    name = decision._key.op
    pins = ((name, decision.op, kernel, config), *preferring(kernel).pins)
    call = dataclasses.replace(decision._call, settings=Settings(pins=pins))
    return jax.jit(lambda *buffers: PRIMITIVES[name].bind(call, buffers))

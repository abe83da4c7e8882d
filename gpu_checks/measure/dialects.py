"""Keeps a computation to one dialect, so that the other's faults and speed stay out of it."""

import dataclasses
import importlib.util
from contextlib import AbstractContextManager
from typing import Any

import jax

from jsparse._core.primitive import PRIMITIVES
from jsparse._core.settings import Pin, Settings, changed_settings
from jsparse.tuning import Decision

_MODULES = {"pallas": "triton", "mosaic": "mosaic_gpu"}


def is_present(dialect: str) -> bool:
    """A dialect that is there but does not import is present, and fails its checks."""
    return importlib.util.find_spec(f"jax.experimental.pallas.{_MODULES[dialect]}") is not None


def primitives_of(dialect: str) -> set[str]:
    return {name for name, primitive in PRIMITIVES.items() if dialect in primitive.family.kernels}


def _preferences(kernel: str) -> tuple[Any, ...]:
    """These pins name no op, so a kernel may still refuse a call, such as one on integers."""
    own, on_gpu = primitives_of(kernel), sorted(set().union(*map(primitives_of, _MODULES)))
    return tuple(Pin(name, "", kernel if name in own else "xla", None) for name in on_gpu)


def preferring(kernel: str) -> AbstractContextManager[None]:
    """Every primitive with GPU kernels first tries the one of this name, or else XLA."""
    # On a CPU, only the Pallas backend gives the calls the operands that they have on a GPU.
    backend = "auto" if jax.default_backend() == "gpu" else "pallas"
    return changed_settings(backend=backend, pins=_preferences(kernel))


def alone(decision: Decision, kernel: str, config: Any, exactly: bool = False) -> Any:
    """A jitted function of a call's buffers; `exactly` bars TF32.

    What the kernel itself calls keeps to its dialect.
    """
    name, allows_tf32 = decision._key.op, decision._call.settings.allows_tf32 and not exactly
    pins = (Pin(name, decision.op, kernel, config), *_preferences(kernel))
    call = dataclasses.replace(
        decision._call, settings=Settings(pins=pins, allows_tf32=allows_tf32)
    )
    return jax.jit(lambda *buffers: PRIMITIVES[name].bind(call, buffers))

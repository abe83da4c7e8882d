"""Which kernels the user has asked for."""

import contextlib
import dataclasses
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, Literal

import jax

from jsparse._interning import Interned
from jsparse._spec import KERNELS


@dataclasses.dataclass(frozen=True, eq=False)
class Settings(metaclass=Interned):
    """All that bears on the choice of a kernel. Of several pins or tables, the first counts."""

    backend: str = "auto"
    pins: tuple[tuple[str, str, Any], ...] = ()  # An op, a kernel's name, and a config or None.
    tables: tuple[Any, ...] = ()  # Results of tuning.
    observer: Any = None  # Is told of each choice.


# Part of jit's cache key, so that a change takes effect on functions already traced.
_current = jax.make_user_context(Settings())


def current_settings() -> Settings:
    return _current.value


def using(settings: Settings) -> AbstractContextManager[None]:
    return _current(settings)


@contextlib.contextmanager
def changed_settings(**changes: Any) -> Iterator[None]:
    """The current settings with another backend or observer, or with more pins or tables."""
    settings = current_settings()
    more = {
        name: changes[name] + getattr(settings, name)
        for name in changes.keys() & {"pins", "tables"}
    }
    with using(dataclasses.replace(settings, **changes | more)):
        yield


def backend(name: Literal["auto", "xla", "native", "pallas"] | str) -> AbstractContextManager[None]:
    """Run the ops inside a `with` block, and their gradients, on one kind of kernel.

    `"auto"` takes the fastest kernel that can serve each op. Any other name is binding for ops
    that have such a kernel: if it cannot serve the call, `BackendError` says why. Without a GPU,
    `"pallas"` runs in the Pallas interpreter.
    """
    if name not in ("auto", *KERNELS):
        raise ValueError(f"backend: name must be one of {('auto', *KERNELS)}, got {name!r}")
    return changed_settings(backend=name)

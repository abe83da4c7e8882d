"""Keeps one live object for each value, so that equality can be identity.

`jit` hashes and compares static arguments and pytree structures inside its cache lookup. Any Python
code that runs there may release the GIL, and another thread may then change the cache under it and
crash the process. So nothing of ours that reaches such a key defines `__eq__` or `__hash__`.
"""

import dataclasses
import functools
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")

_LIVE: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()
_LOCK = threading.RLock()


def interned(key: Hashable, value: Value) -> Value:
    """The live object that has `key`, which is `value` if there was none."""
    with _LOCK:
        return _LIVE.setdefault(key, value)


def _key_of(field: Any) -> Hashable:
    # The table's keys are strong, and would keep alive a field that refers back to its owner.
    return id(field) if type(field).__eq__ is object.__eq__ else (field,)


def once(function: Callable[[], Value]) -> Callable[[], Value]:
    """`functools.cache`, which threads that arrive together do not get past either."""
    cached, lock = functools.cache(function), threading.RLock()

    @functools.wraps(function)
    def locked() -> Value:
        with lock:
            return cached()

    return locked


class Interned(type):
    """The metaclass of a frozen dataclass with `eq=False`: equal fields give the same object."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        made = super().__call__(*args, **kwargs)
        fields = (getattr(made, field.name) for field in dataclasses.fields(made))
        return interned((cls, *map(_key_of, fields)), made)

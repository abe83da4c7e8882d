"""Methods that are attributes in other libraries, and that say so if they are used as one."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_OTHER_USES = [
    "lt",
    "le",
    "gt",
    "ge",
    "neg",
    "bool",
    "int",
    "float",
    "index",
    "len",
    "getitem",
    "array",
]


class UncalledMethod(functools.partial[Any]):
    """A bound method. With a plain one, `x.nnz == 3` and `if x.nnz` would be silently wrong."""

    def _advice(self) -> str:
        return f"{self.func.__name__} is a method of sparse arrays: write x.{self.func.__name__}()"

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(self._advice())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, UncalledMethod) and other.args[0] is self.args[0]:
            return other.func is self.func
        if isinstance(other, UncalledMethod) or not (other is None or callable(other)):
            self._refuse()
        return False

    def __hash__(self) -> int:
        return hash((self.func, self.args))

    def __getattr__(self, name: str) -> Any:
        if name in ("__name__", "__qualname__"):
            return getattr(self.func, name)
        raise AttributeError(self._advice())

    def __repr__(self) -> str:
        return f"<{self._advice()}>"


for _name in (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *_OTHER_USES):
    setattr(UncalledMethod, f"__{_name}__", UncalledMethod._refuse)


class _Binder:
    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, array: Any, owner: Any = None) -> Any:
        if array is None:
            return self.method
        bound = UncalledMethod(self.method, array)
        bound.__doc__ = self.method.__doc__
        return bound


def must_be_called(method: Method) -> Method:
    """Make any use of a method but a call raise an error that says to call it."""
    return cast(Method, _Binder(method))

"""The kernels that can serve a primitive."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jsparse.kernels import UnsupportedError

_PLATFORMS = {"native": ("cpu",), "pallas": ("cuda", "cpu")}


def _around(default: Any) -> Iterable[Any]:
    return default.candidates() if hasattr(default, "candidates") else ()


@dataclasses.dataclass(frozen=True)
class Kernel:
    """`function(*operands, **attributes)` computes one unbatched call.

    It also gets `config` if there is a `default_config(*operands, **attributes)`, and `interpret`
    if its backend is Pallas. Unless it `is_automatic`, it runs only if pinned or tuned.
    """

    name: str
    backend: str
    function: Callable[..., Any]
    default_config: Callable[..., Any] | None = None
    config_type: type | None = None
    candidates: Callable[[Any], Iterable[Any]] = _around
    is_automatic: bool = True

    def default(self, operands: Sequence[Any], attributes: dict[str, Any]) -> Any:
        """The default config for a call, or None if the kernel takes none."""
        return self.default_config and self.default_config(*operands, **attributes)

    def configs(self, operands: Sequence[Any], attributes: dict[str, Any]) -> list[Any]:
        """The default config for a call, and then the other candidates."""
        if (default := self.default(operands, attributes)) is None:
            return [None]
        return list(dict.fromkeys([default, *self.candidates(default)]))

    def run(self, platform: str | None, config: Any, *operands: Any, **attributes: Any) -> Any:
        if platform not in _PLATFORMS.get(self.backend, (platform,)):
            raise UnsupportedError(f"it runs on {' and '.join(_PLATFORMS[self.backend])} only")
        if self.default_config is not None:
            attributes["config"] = config
        if self.backend == "pallas":
            attributes["interpret"] = platform != "cuda"
        return self.function(*operands, **attributes)


@dataclasses.dataclass(frozen=True)
class Tunable:
    """A kernel's function, with its type of config and the default for a call."""

    function: Callable[..., Any]
    config_type: type
    default_config: Callable[..., Any] | None = None  # Without one, the type's own defaults.

    def kernel(self, name: str, backend: str) -> Kernel:
        default = self.default_config or (lambda *operands, **attributes: self.config_type())
        return Kernel(name, backend, self.function, default, self.config_type)

"""Neural network ops on sparse arrays: `functional`, and layers that need Flax."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from jsparse.nn import functional

if TYPE_CHECKING:
    from jsparse.nn._layers import *  # noqa: F403

__all__ = ["functional"]


def __getattr__(name: str) -> Any:
    missing = AttributeError(f"module 'jsparse.nn' has no attribute {name!r}")
    if not name[:1].isupper():  # Layers are classes, and only they are worth importing Flax for.
        raise missing
    try:
        importlib.import_module("flax.nnx")
    except ImportError as error:
        advice = "Run `pip install flax`, or use jsparse.nn.functional."
        raise ImportError(f"jsparse.nn's layers need Flax. {advice}") from error
    layers = importlib.import_module("jsparse.nn._layers")
    if name not in layers.__all__:
        raise missing
    return getattr(layers, name)


def __dir__() -> list[str]:
    if importlib.util.find_spec("flax") is None:
        return __all__
    return __all__ + importlib.import_module("jsparse.nn._layers").__all__

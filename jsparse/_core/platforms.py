"""What the XLA lowerings do differently on a GPU."""

from collections.abc import Callable
from typing import Any

from jax import lax


def by_platform(function: Callable[[Any], Any], usual: Any, on_gpu: Any) -> Any:
    """`function` of the option for the platform that it is lowered for. No branch is left."""
    if usual == on_gpu:
        return function(usual)
    return lax.platform_dependent(cuda=lambda: function(on_gpu), default=lambda: function(usual))

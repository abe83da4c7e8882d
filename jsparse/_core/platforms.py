"""What the XLA lowerings do differently on a GPU."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax

_MOST_UNROLLED = 64


def by_platform(function: Callable[[Any], Any], usual: Any, on_gpu: Any) -> Any:
    """`function` of the option for the platform that it is lowered for. No branch is left."""
    if usual == on_gpu:
        return function(usual)
    return lax.platform_dependent(cuda=lambda: function(on_gpu), default=lambda: function(usual))


def scan_taps(step: Callable[[Any, Any], Any], carry: Any, taps: Any) -> Any:
    """`lax.scan` over the taps of a window, which on a GPU leaves no loop if they are few."""
    are_few = jax.tree.leaves(taps)[0].shape[0] <= _MOST_UNROLLED
    return by_platform(lambda unroll: lax.scan(step, carry, taps, unroll=unroll), False, are_few)

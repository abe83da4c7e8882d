"""Parameters from Paddle's `weight_attr` and `bias_attr`: None, False, or a JAX initialiser."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx


def parameter(
    name: str, attr: Any, default: Any, shape: tuple[int, ...], rngs: nnx.Rngs | None
) -> Any:
    """A float32 `nnx.Param`, or None if `attr` is False."""
    if attr is False:
        return None
    initialiser = default if attr is None or attr is True else attr
    if not callable(initialiser):
        raise TypeError(
            f"{name} must be None, False or a jax.nn.initializers function, got {attr!r}"
        )
    key = jax.random.key(0) if rngs is None else rngs.params()
    return nnx.Param(initialiser(key, shape, jnp.float32))


def value_of(variable: Any) -> Any:
    return None if variable is None else variable.get_value()

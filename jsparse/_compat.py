"""What depends on the version of JAX, or on its internals."""

import functools
from typing import Any

import jax

# From jax 0.11, `inline=True` leaves a call in the jaxpr, behind which constants cannot be seen.
_WHILE_TRACING = jax.Inline.JAX_EARLY if hasattr(jax, "Inline") else True

# `jax.jit` for its caches and quick dispatch alone.
inlined_jit = functools.partial(jax.jit, inline=_WHILE_TRACING)


def is_export(context: Any) -> bool:
    """Whether a lowering is for `jax.export`."""
    return context.module_context.lowering_parameters.for_export

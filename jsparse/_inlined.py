"""`jax.jit` for its caches and quick dispatch alone."""

import functools

import jax

# From jax 0.11, `inline=True` leaves a call in the jaxpr, behind which constants cannot be seen.
_WHILE_TRACING = jax.Inline.JAX_EARLY if hasattr(jax, "Inline") else True

inlined_jit = functools.partial(jax.jit, inline=_WHILE_TRACING)

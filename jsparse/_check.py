"""Turns the marks that patterns get under `jit` into errors."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jsparse._patterns.base import Pattern
from jsparse._patterns.tally import raise_if_marked, raise_when_run, require_int32
from jsparse.kernels import UNMARKED

Tree = TypeVar("Tree")


def require_sound(op: str, pattern: Pattern, result_dtype: Any = float) -> None:
    """Raise if a pattern is marked, before a dense result loses the mark.

    Under `jit` a floating result is NaN instead. Other results cannot be, so they raise when run.
    """
    if pattern.is_known:
        if pattern.tally.ndim != 1 or pattern.host_tally[1] != UNMARKED:
            raise_if_marked(op, pattern.host_tally)
    elif not jnp.issubdtype(result_dtype, jnp.inexact):
        raise_when_run(op, pattern.tally)


def check(x: Tree) -> Tree:
    """Raise if any sparse array in the pytree `x` overflowed or got bad indices under `jit`.

    An overflow raises `CapacityError` with the capacity that was needed. Inside `jit` the same
    message arrives in JAX's runtime error, when the function runs. Returns `x`.
    """
    for node in jax.tree.leaves(x, is_leaf=lambda node: isinstance(node, Pattern)):
        if isinstance(node, Pattern):
            require_int32("check", "an array", node.tally)
            require_sound("check", node, int)
    return x

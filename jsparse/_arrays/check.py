"""Raises the errors that arrays have recorded under `jit`."""

from typing import TypeVar

import jax

from jsparse._core.status import Checkable, require_int32
from jsparse._patterns.base import Pattern
from jsparse._patterns.guards import raise_if_invalid

Tree = TypeVar("Tree")


def check(x: Tree) -> Tree:
    """Raise an error if any sparse array or graph in the pytree `x` is invalid, or else return `x`.

    An array is invalid if, for example, it overflowed or was given bad indices under `jit`. An
    overflow raises `CapacityError`, with the capacity that was needed. Inside `jit`, the same
    message arrives in JAX's runtime error when the function runs.

    Example:
      >>> x = jsparse.to_sparse_coo([2.0, 0.0, -3.0])
      >>> shrunk = jax.jit(lambda x: x.with_capacity(1))(x)
      >>> try:
      ...     jsparse.check(shrunk)
      ... except jsparse.CapacityError as error:
      ...     print(error.needed)
      2
    """
    for node in jax.tree.leaves(x, is_leaf=lambda node: isinstance(node, Pattern | Checkable)):
        if isinstance(node, Checkable):
            node._raise_if_invalid("check")
        elif isinstance(node, Pattern):
            require_int32("check", "an array", node.status)
            raise_if_invalid("check", node, int)
    return x

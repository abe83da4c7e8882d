"""What a sample is."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

# A shape for each layout, for ops that take any. A hybrid array's last axis is dense.
SHAPES = {"coo": (4, 5), "hybrid": (4, 3, 2), "csr": (4, 5), "batched_csr": (3, 4, 5)}


@dataclasses.dataclass(frozen=True)
class Dense:
    """A differentiable dense argument, drawn from `domain`. With shape () it is a scalar."""

    shape: tuple[int, ...]
    domain: tuple[float, float] = (-2, 2)


@dataclasses.dataclass(frozen=True)
class Sparse:
    """A sparse argument with a random pattern and values drawn from `domain`."""

    layout: str
    shape: tuple[int, ...] = ()
    domain: tuple[float, float] = (-2, 2)
    dense_dim: int = 0

    def __post_init__(self):
        object.__setattr__(self, "shape", self.shape or SHAPES[self.layout])
        object.__setattr__(self, "dense_dim", self.dense_dim or int(self.layout == "hybrid"))


class Masked(NamedTuple):
    """A sparse array as references see it: dense float64, and which positions are stored."""

    dense: Any
    stored: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Sample:
    """`call(*args)` must equal `reference(*args)`, which takes and gives `Masked` for sparse."""

    op: str
    args: tuple[Dense | Sparse, ...]
    call: Callable
    reference: Callable
    note: str = ""
    when_traced: dict = dataclasses.field(default_factory=dict)  # More keywords for `call`.
    keeps_known_pattern: bool = True  # False where the result's pattern depends on dense values.
    is_redundant: bool = False  # Another sample gives the same primitives the same kind of input.

    def __str__(self):
        layouts = [arg.layout for arg in self.args if isinstance(arg, Sparse)]
        return "-".join([self.op, *layouts, *filter(None, [self.note])])


def reduce_stored(terms, stored, reduce, axis):
    """The sum, mean, maximum or minimum of the terms that are stored, and 0 if none is."""
    stored = np.broadcast_to(stored, terms.shape)
    if reduce in ("sum", "mean"):
        sums = jnp.where(stored, terms, 0).sum(axis)
        return sums if reduce == "sum" else sums / np.maximum(stored.sum(axis), 1)
    sign = 1 if reduce == "max" else -1
    return jnp.where(stored.any(axis), sign * jnp.where(stored, sign * terms, -1e9).max(axis), 0)

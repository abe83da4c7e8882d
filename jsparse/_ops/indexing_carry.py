"""Moves what is kept for each entry of a weight onto the weight's rewired pattern."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._arrays import SparseArray
from jsparse._core.inputs import as_dense
from jsparse._ops.indexing_carry_trees import is_one_array, map_state_of, shape_of
from jsparse._patterns.base import Pattern
from jsparse.primitives.indexing_picks import picked_values
from jsparse.primitives.indexing_slots import Slots

_OP = "rewire's carry"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Carry:
    """The function that `rewire` returns."""

    pattern: Pattern
    source: Array  # The old entry at each new one, or -1.

    def __call__(
        self, state: Any, params: Any = None, where: Callable[[Any], Any] | None = None
    ) -> Any:
        if params is not None:
            return map_state_of(_OP, self._moved, state, params, where, self.pattern.capacity)
        if where is not None or not is_one_array(state):
            raise TypeError(
                f"{_OP}: for more than one array, say which belong to the weight, as in "
                'carry(state, params, lambda p: p["w"])'
            )
        if shape_of(state)[-1:] != (self.pattern.capacity,):
            raise ValueError(
                f"{_OP}: the array must have shape (..., {self.pattern.capacity}), one item for "
                f"each entry of the capacity, got {shape_of(state)}"
            )
        return self._moved(state)

    def _moved(self, leaf: Any) -> Any:
        if isinstance(leaf, SparseArray):
            if leaf.shape != self.pattern.shape:
                raise ValueError(
                    f"{_OP}: the weight has shape {self.pattern.shape}, got a sparse array of "
                    f"shape {leaf.shape}"
                )
            return leaf._on(self.pattern, self._moved(leaf.data))
        by_entry = jnp.moveaxis(as_dense(_OP, "state", leaf), -1, 0)
        status, source = self.pattern.padding_status, Slots.distinct(self.source)
        return jnp.moveaxis(picked_values.as_op["rewire"](status, source, by_entry), 0, -1)

"""Carries changes to Flax NNX variables out of a trace. It never imports Flax itself."""

import sys
from typing import Any

import jax


def is_stateful(node: Any) -> bool:
    nnx = sys.modules.get("flax.nnx")
    return nnx is not None and isinstance(node, nnx.Module | nnx.Rngs | nnx.Variable)


class Modules:
    """The modules among some nodes. A trace may change only variables that were made inside it."""

    def __init__(self, nodes: list[Any]) -> None:
        self._nodes = nodes
        self._originals = {i: node for i, node in enumerate(nodes) if is_stateful(node)}
        self._nnx: Any = sys.modules["flax.nnx"] if self._originals else None

    def _variables(self) -> Any:
        return self._nnx.to_flat_state(self._nnx.state(self._copies, self._nnx.Variable))

    def copied(self) -> list[Any]:
        """Inside the trace: the nodes, with copies of the modules that hold the same arrays."""
        if not self._originals:
            return self._nodes
        self._copies = self._nnx.merge(*self._nnx.split(self._originals), copy=True)
        self._before = {path: jax.tree.leaves(variable) for path, variable in self._variables()}
        return [self._copies.get(i, node) for i, node in enumerate(self._nodes)]

    def changes(self) -> Any:
        """Inside the trace: the variables of the copies that have been set since, or None."""
        if not self._originals:
            return None
        changed = [
            (path, variable)
            for path, variable in self._variables()
            if [*map(id, jax.tree.leaves(variable))] != [*map(id, self._before.get(path, ()))]
        ]
        return self._nnx.from_flat_state(changed) if changed else None

    def update(self, changes: Any) -> None:
        """Outside the trace: set those variables in the modules that were given."""
        for i in changes or ():
            self._nnx.update(self._originals[i], changes[i])

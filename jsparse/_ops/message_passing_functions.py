"""Runs a user's function of one edge over all edges, as a loop over blocks of them."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core import _compat
from jsparse._core.dtypes import in_dtype
from jsparse._core.primitive import varying_like
from jsparse._core.settings import settings_for_call
from jsparse._ops.message_passing_named import mean_of, working_dtype
from jsparse.primitives.message_passing_blocks import Block, Ends, Loop, Operand
from jsparse.primitives.message_passing_loop import edge_loop

_KINDS = ("sender", "receiver", "edge")


@dataclasses.dataclass(frozen=True)
class EdgeFunction:
    """A function of one edge, traced once. What it closes over has become shared operands."""

    name: str
    ends: Ends
    operands: list[Array]
    kinds: tuple[str, ...]
    on_block: Callable[..., list[Array]]
    rows: list[Any]  # The type of each result, for one edge.
    tree: Any
    width: Any

    @classmethod
    def trace(cls, op: str, function: Callable[..., Any], ends: Ends, *features: Any) -> Self:
        """`features` are the pytrees for senders, receivers and edges."""
        tree: Any
        leaves, tree = jax.tree.flatten(features)
        leaves = [varying_like(leaf, ends.status) for leaf in leaves]
        kinds = [kind for kind, x in zip(_KINDS, features, strict=True) for _ in jax.tree.leaves(x)]
        types = [_compat.aval_beside(t, t.shape[1:], t.dtype) for t in map(jax.typeof, leaves)]

        def flat(*rows: Any) -> Any:
            try:
                result = function(*tree.unflatten(rows))
            except TypeError as error:
                names = (
                    n for n, x in zip(("src", "dst", "edge"), features, strict=True) if x is None
                )
                missing = "".join(
                    f" No {name} was given, so its argument is None." for name in names
                )
                error.add_note(f"{op} calls its function as f(s, d, e), for one edge.{missing}")
                raise
            if not jax.tree.leaves(result):
                raise TypeError(f"{op}: the function must return arrays, got {result!r}")
            return result

        traced = _compat.trace_open(flat, types)
        in_axes = [None] * len(traced.constants) + [0] * len(leaves)

        def on_block(block: Block, *given: Any) -> list[Array]:
            return jax.vmap(traced.function, in_axes, axis_size=len(block.numbers))(*given)

        return cls(
            getattr(function, "__name__", "function"),
            ends,
            [*traced.constants, *leaves],
            ("shared",) * len(traced.constants) + tuple(kinds),
            on_block,
            traced.results,
            traced.tree,
            _widest(traced),
        )

    def _loop(self, body: Any, kind: str, dtypes: Any, operands: Any, kinds: Any) -> list[Array]:
        length = len(self.ends.senders) if kind == "edge" else len(self.ends.receiver_offsets) - 1
        axes = _compat.varying_axes(self.ends.status)
        types = tuple(
            _compat.also_varying(_compat.aval_beside(row, (length, *row.shape), dtype), axes)
            for row, dtype in zip(self.rows, dtypes, strict=True)
        )
        kinds, results = tuple(map(Operand, kinds)), (kind,) * len(types)
        loop = Loop(self.name, body, kinds, results, types, self.width, settings_for_call())
        return edge_loop(loop, self.ends, operands)

    def _each(self, kind: str, dtypes: list[np.dtype]) -> list[Array]:
        def body(block: Block, *given: Any) -> list[Array]:
            return list(map(in_dtype, self.on_block(block, *given), dtypes))

        return self._loop(body, kind, dtypes, self.operands, self.kinds)

    def _best(self, kind: str) -> list[Array]:
        """One loop finds the winners. A second, which can be differentiated, sums them alone."""
        held, count = list(map(lax.stop_gradient, self.operands)), len(self.rows)
        winners = self._loop(self.on_block, kind, [np.dtype(np.int32)] * count, held, self.kinds)

        def body(block: Block, *given: Any) -> list[Array]:
            return [
                jnp.where(
                    won == jnp.expand_dims(block.numbers, range(1, x.ndim)), x, jnp.zeros_like(x)
                )
                for won, x in zip(given, self.on_block(block, *given[count:]), strict=False)
            ]

        operands, kinds = winners + self.operands, ("receiver",) * count + self.kinds
        return self._loop(body, "receiver", [row.dtype for row in self.rows], operands, kinds)

    def mapped(self) -> Any:
        return self.tree.unflatten(self._each("edge", [row.dtype for row in self.rows]))

    def reduced(self, op: str, reduce: str) -> Any:
        dtypes = [working_dtype(op, row.dtype, reduce) for row in self.rows]
        if reduce in ("max", "min"):
            return self.tree.unflatten(self._best("largest" if reduce == "max" else "smallest"))
        results = self._each("receiver", dtypes)
        if reduce == "mean":
            pairs = zip(results, self.rows, strict=True)
            results = [mean_of(x, self.ends.receiver_offsets, row.dtype) for x, row in pairs]
        return self.tree.unflatten(results)


def _widest(traced: _compat.Traced) -> Any:
    sizes = [math.prod(getattr(t, "shape", ())) for t in (*traced.results, *traced.dependent)]
    return max((size for size in sizes if isinstance(size, int)), default=1)

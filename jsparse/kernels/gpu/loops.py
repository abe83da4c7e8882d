"""Loops whose sums stay accurate however many steps they take.

A long loop is cut into runs. A run adds as a short loop does, and the runs' sums are added with
Kahan's compensation. Where static shapes show that one run is enough, that is all there is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

Step = Callable[[Array, Any], Any]

# Equal float32 terms are the worst case: added in sequence, 256 of them are up to 4e-6 off.
RUN = 256
# Half precision is summed in float32, and its own rounding hides the error of a longer run.
_RUNS = {"float32": RUN, "complex64": RUN, "bfloat16": 32 * RUN, "float16": 32 * RUN}


def is_long(terms: Any, dtype: DTypeLike) -> bool:
    """Whether this many terms, added in sequence, may give a result of `dtype` that is off."""
    run = _RUNS.get(np.dtype(dtype).name)
    return run is not None and (not isinstance(terms, int) or terms > run)


def ceil_div(a: Any, b: int) -> Any:
    return (a + (b - 1)) // b


def loop(steps: Any, body: Step, state: Any) -> Any:
    """`lax.fori_loop` from 0, on int32 whether or not 64-bit types are enabled."""
    return lax.fori_loop(jnp.int32(0), jnp.int32(steps), body, state)


class Compensated(NamedTuple):
    """A sum, and what rounding has taken from it. Both may be pytrees."""

    total: Any
    lost: Any

    @classmethod
    def start(cls, total: Any) -> "Compensated":
        return cls(total, jax.tree.map(jnp.zeros_like, total))

    def plus(self, terms: Any) -> "Compensated":
        def rounding(before: Array, term: Array, after: Array) -> Array:
            lost = term - (after - before)
            # An infinite sum must stay infinite, and here it gives NaN.
            return jnp.where(jnp.abs(lost) < jnp.inf, lost, jnp.zeros_like(lost))

        terms = jax.tree.map(jnp.add, terms, self.lost)
        total = jax.tree.map(jnp.add, self.total, terms)
        return Compensated(total, jax.tree.map(rounding, self.total, terms, total))


def _scaled(sums: Any, factor: Array) -> Any:
    return jax.tree.map(
        lambda x: x * factor.reshape(factor.shape + (1,) * (x.ndim - factor.ndim)), sums
    )


class Loop(NamedTuple):
    """A loop of `steps`, which are never more than `most`, for a result of `dtype`.

    A step adds `depth` terms one after the other, as a matrix product does.
    """

    steps: Any
    most: int
    dtype: DTypeLike
    depth: int = 2  # For a step that adds the sum of a tile, which has an error of its own.

    def _over_runs(
        self, step: Step, start: Any, merge: Callable[[Any, Any], Any], state: Any
    ) -> Any:
        run = max(_RUNS[np.dtype(self.dtype).name] // self.depth, 1)

        def add_run(nth: Array, state: Any) -> Any:
            steps = jnp.minimum(self.steps - nth * run, run)
            return merge(state, loop(steps, lambda i, part: step(nth * run + i, part), start))

        return loop(ceil_div(self.steps, run), add_run, state)

    def sum(self, step: Step, zeros: Any) -> Any:
        """`loop` for a `step` that adds to its state."""
        if not is_long(self.most * self.depth, self.dtype):
            return loop(self.steps, step, zeros)
        return self._over_runs(step, zeros, Compensated.plus, Compensated.start(zeros)).total

    def softmax(self, step: Step, lowest: Array, zeros: Any) -> Any:
        """`loop` on the largest score so far, and on sums that are relative to it."""
        if not is_long(self.most * self.depth, self.dtype):
            return loop(self.steps, step, (lowest, zeros))

        # The sums are relative to an anchor that trails the peak. Rescaling them at each small
        # rise would round them each time.
        def merge(state: Any, run: Any) -> Any:
            peak = jnp.maximum(state[0], run[0])
            anchor = jnp.where(peak > state[1] + 1, peak, state[1])
            sums = _scaled(state[2], jnp.exp(state[1] - anchor))
            return peak, anchor, sums.plus(_scaled(run[1], jnp.exp(run[0] - anchor)))

        nothing = lowest, lowest, Compensated.start(zeros)
        peak, anchor, sums = self._over_runs(step, (lowest, zeros), merge, nothing)
        return peak, _scaled(sums.total, jnp.exp(anchor - peak))

"""Loops whose sums stay accurate however many steps they take.

A long loop is cut into runs. A run adds as a short loop does, and the runs' sums are added with
Kahan's compensation. Where static shapes show that one run is enough, that is all there is.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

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


def flushed(total: Any, recent: Any) -> tuple[Any, Any]:
    """`total + recent`, and what rounding took from it, to which the next terms are added.

    This is Kahan's summation, on pytrees.
    """

    def rounding(before: Array, term: Array, after: Array) -> Array:
        lost = term - (after - before)
        # An infinite sum must stay infinite, and here it gives NaN.
        return jnp.where(jnp.abs(lost) < jnp.inf, lost, jnp.zeros_like(lost))

    after = jax.tree.map(jnp.add, total, recent)
    return after, jax.tree.map(rounding, total, recent, after)


@dataclasses.dataclass(frozen=True)
class Loop:
    """A loop of `steps`, which are never more than `most`, for a result of `dtype`.

    A step adds `depth` terms one after the other, as a matrix product does.
    """

    steps: Any
    most: int
    dtype: DTypeLike
    depth: int = 2  # For a step that adds the sum of a tile, which has an error of its own.

    @property
    def is_long(self) -> bool:
        return is_long(self.most * self.depth, self.dtype)

    def _repeat(self, start: Any, stop: Any, body: Step, state: Any) -> Any:
        return lax.fori_loop(jnp.int32(start), jnp.int32(stop), body, state)

    def scaled(self, sums: Any, factor: Array) -> Any:
        """Sums, with those of each row multiplied by its factor."""
        return jax.tree.map(lambda x: x * jnp.expand_dims(factor, range(factor.ndim, x.ndim)), sums)

    def _in_runs(self, step: Step, flush: Callable[[Any, Any], Any], state: Any) -> Any:
        """`state` is a pair. A run steps its second part, and `flush` takes both to a new pair."""
        run = max(_RUNS[np.dtype(self.dtype).name] // self.depth, 1)

        def add_run(nth: Array, state: Any) -> Any:
            stop = jnp.minimum((nth + 1) * run, jnp.int32(self.steps))
            return flush(state[0], self._repeat(nth * run, stop, step, state[1]))

        return self._repeat(0, ceil_div(self.steps, run), add_run, state)[0]

    def sum(self, step: Step, zeros: Any) -> Any:
        """`loop` for a `step` that adds to its state."""
        if not self.is_long:
            return self._repeat(0, self.steps, step, zeros)

        # A run could start from what was lost, but block attention's gradient would then spill.
        def flush(before: Any, run: Any) -> Any:
            return flushed(before[0], jax.tree.map(jnp.add, run, before[1])), zeros

        return self._in_runs(step, flush, ((zeros, zeros), zeros))[0]

    def softmax(self, step: Step, lowest: Array, zeros: Any) -> Any:
        """`loop` on the largest score so far, and on sums that are relative to it."""
        if not self.is_long:
            return self._repeat(0, self.steps, step, (lowest, zeros))

        # The totals are relative to an anchor that trails the peak. Rescaling them at each small
        # rise would round them each time.
        def flush(before: Any, run: Any) -> Any:
            (peak, old_anchor, totals), (run_peak, recent) = before, run
            anchor = jnp.where(run_peak > old_anchor + 1, run_peak, old_anchor)
            totals, lost = flushed(
                self.scaled(totals, jnp.exp(old_anchor - anchor)),
                self.scaled(recent, jnp.exp(run_peak - anchor)),
            )
            return (jnp.maximum(peak, run_peak), anchor, totals), (anchor, lost)

        nothing = (lowest, lowest, zeros), (lowest, zeros)
        peak, anchor, totals = self._in_runs(step, flush, nothing)
        return peak, self.scaled(totals, jnp.exp(anchor - peak))

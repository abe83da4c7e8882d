"""The native kernels that find the largest or smallest entry of each group."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jsparse._core import native_library
from jsparse.primitives.indexing_slots import Slots
from jsparse.primitives.reduction_extrema import slot_extrema
from tests.helpers import needs_native


@needs_native
@pytest.mark.extended(but={"dtype": "float32"})
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_each_instruction_set_finds_the_first_winner(dtype, use_instruction_set):
    """Runs of every length around a vector's, of which the last ends with the buffer."""
    rng = np.random.default_rng(0)
    lengths = np.array([*rng.permutation(50), 9000, 3])
    index, starts = np.repeat(np.arange(52, dtype="i4"), lengths), np.cumsum(lengths) - lengths
    wide = rng.integers(-20, 20, (len(index), 19)).astype(dtype)
    if dtype != "int32":
        wide[rng.random(wide.shape) < 0.01] = np.nan

    @jax.jit
    def winners(index, x):
        slots = Slots(index, "rising"), Slots(index)
        return [slot_extrema(s, x, size=52, largest=i == 0)[1] for i, s in enumerate(slots)]

    for x in (wide, wide[:, 0].copy()):
        runs = list(zip(starts, np.split(x, starts[1:]), strict=True))
        nobody = np.full(x.shape[1:], -1)
        expected = [
            [start + find(run, 0) if len(run) else nobody for start, run in runs]
            for find in (np.argmax, np.argmin)
        ]
        for name in native_library.instruction_sets():
            use_instruction_set(name)
            np.testing.assert_array_equal(winners(index, jnp.asarray(x)), expected, name)

"""No index makes a native kernel leave its buffers. `make test-sanitized` makes sure of it."""

import os

import jax
import numpy as np
import pytest

from jsparse._core import native_library
from tests.helpers import needs_native
from tests.kernels.fuzzing import CALLS, Draw

pytestmark = needs_native
SEEDS = range(int(os.environ.get("JSPARSE_TESTS_SEEDS", 3)))


def is_array(leaf):
    return isinstance(leaf, np.ndarray)


def compiled_call(kernel, seed):
    """A function of the contents. Each array is a buffer of its own, so a sanitizer guards it."""
    binding, *arguments = CALLS[kernel](Draw(seed, 0))
    leaves, tree = jax.tree.flatten(arguments)

    @jax.jit
    def call(arrays):
        arrays = iter(arrays)
        return binding(*tree.unflatten([next(arrays) if is_array(x) else x for x in leaves]))

    def with_contents(contents):
        _, *arguments = CALLS[kernel](Draw(seed, contents))
        return jax.tree.leaves(call(list(filter(is_array, jax.tree.leaves(arguments)))))

    return with_contents


def test_every_kernel_has_a_random_call():
    reads_no_index = ["require_valid"]
    assert sorted([*CALLS, *reads_no_index]) == native_library.kernel_names()


@pytest.mark.parametrize("kernel", CALLS)
def test_corrupt_indices_do_no_harm(kernel, use_instruction_set):
    for seed in SEEDS:
        call = compiled_call(kernel, seed)
        for name in native_library.instruction_sets():
            use_instruction_set(name)
            sound = list(map(np.array, call(0)))
            for contents in range(1, 8):
                jax.block_until_ready(call(contents))
            np.testing.assert_equal(list(map(np.array, call(0))), sound, f"seed {seed}")

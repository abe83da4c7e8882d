import itertools

import jax
import numpy as np
import pytest

from jsparse._core import native_library
from jsparse.kernels.triton import dialect as triton


@pytest.fixture
def use_instruction_set():
    """Switches to an instruction set until the test ends."""
    before = native_library.active_instruction_set()
    yield native_library.use_instruction_set
    native_library.use_instruction_set(before)


@pytest.fixture(params=native_library.instruction_sets() if native_library.is_available() else [])
def instruction_set(request, use_instruction_set):
    use_instruction_set(request.param)


class AccessLog:
    """What a GPU would punish and the interpreter forgives."""

    def __init__(self):
        self.accesses, self.out_of_bounds, self.written_twice = 0, 0, 0
        self._written = {}

    def record(self, shape, store_id, mask, *index):
        mask, *index = np.broadcast_arrays(mask, *index)
        self.accesses += 1
        for axis, size in zip(index, shape, strict=True):
            self.out_of_bounds += int((mask & ((axis < 0) | (axis >= size))).sum())
        if store_id is not None:
            writes = self._written.setdefault(store_id, np.zeros(shape, int))
            np.add.at(writes, tuple(axis[mask] for axis in index), 1)
            self.written_twice = max(self.written_twice, int((writes > 1).sum()))

    def assert_clean(self):
        jax.effects_barrier()
        assert self.accesses
        assert (self.out_of_bounds, self.written_twice) == (0, 0)
        self._written.clear()


@pytest.fixture
def access_log(monkeypatch):
    """Watches every load and store of the Triton kernels that are traced during a test."""
    log, store_ids, load, store = AccessLog(), itertools.count(), triton.load, triton.store

    def watch(ref, store_id, index, mask):
        shape = ref.shape
        jax.debug.callback(lambda *seen: log.record(shape, store_id, *seen), mask, *index)

    def watched_load(ref, index, mask, other=0):
        watch(ref, None, index, mask)
        return load(ref, index, mask, other)

    def watched_store(ref, index, value, mask):
        watch(ref, next(store_ids), index, mask)
        store(ref, index, value, mask)

    monkeypatch.setattr(triton, "load", watched_load)
    monkeypatch.setattr(triton, "store", watched_store)
    jax.clear_caches()
    yield log
    jax.clear_caches()

"""First calls from many threads. The generic tests do the same for each op."""

import copy
import pickle

import jax
import pytest

import jsparse
from jsparse import tuning
from jsparse._core.settings import current_settings
from tests.helpers import build, run_python

MANY_FROZEN_ARRAYS = """
from concurrent.futures import ThreadPoolExecutor
import jax, numpy as np, jsparse

n = 200_000
columns = np.random.default_rng(0).integers(0, 2, (64, n))
arrays = [
    jsparse.sparse_coo_tensor([np.arange(n), cols], np.full(n, i, np.float32), (n, 2)).freeze()
    for i, cols in enumerate(columns)
]
total = jax.jit(lambda a: a.values().sum())
with ThreadPoolExecutor(8) as pool:
    print([int(out) // n for out in pool.map(total, arrays)] == list(range(64)))
"""

# Nothing has loaded the native library yet, and the pattern is large enough to be held in it.
FIRST_PRODUCT_OF_THE_PROCESS = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import jax, numpy as np, jsparse

sys.setswitchinterval(1e-5)
a, start = jsparse.to_sparse_csr(np.ones((600, 600))).freeze(), threading.Barrier(8)

def product(width):
    start.wait(60)
    return float(jax.jit(lambda a, x: (a @ x).mean())(a, np.ones((600, width))))

with ThreadPoolExecutor(8) as pool:
    print({round(mean) for mean in pool.map(product, range(1, 9))})
"""


@pytest.mark.extended
def test_many_frozen_arrays_through_one_jitted_function():
    assert run_python("-c", MANY_FROZEN_ARRAYS).stdout == "True\n"


@pytest.mark.extended
def test_the_first_product_of_a_process():
    assert run_python("-c", FIRST_PRODUCT_OF_THE_PROCESS).stdout == "{600}\n"


def test_equal_frozen_patterns_are_one_object_however_they_are_made(layout):
    x = build({(0, 1): 1, (1, 0): 2}, (2, 3), layout).freeze()
    with jsparse.backend("xla"):
        restored = jax.export.deserialize(jax.export.export(jax.jit(jsparse.sin))(x).serialize())
    others = [
        build({(1, 0): 7, (0, 1): 8}, (2, 3), layout).freeze(),
        x.thaw().freeze(),
        x.T.T,
        x.with_capacity(5).with_capacity(None),
        pickle.loads(pickle.dumps(x)),
        copy.deepcopy(x),
        jsparse.io.from_state(jsparse.io.to_state(x)),
        restored.call(x),
    ]
    assert [other.pattern is x.pattern for other in others] == [True] * len(others)


def test_equal_settings_are_one_object():
    def settings(prefetch):
        with (
            jsparse.backend("xla"),
            tuning.pin("mv", config=tuning.NativeProductConfig(prefetch=prefetch)),
        ):
            return current_settings()

    kept = settings(8)
    assert (settings(8) is kept, settings(16) is kept) == (True, False)

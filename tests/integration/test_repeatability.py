"""Threads, cores, nesting and long runs change no bit of a result, and leak nothing."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import jsparse
from jsparse.nn import functional
from tests.helpers import needs_native, run_python
from tests.integration import workload
from tests.kernels.matrices import skewed

pytestmark = [needs_native, pytest.mark.usefixtures("x32")]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's process interfaces")


def test_eight_threads_at_once():
    inputs = workload.inputs()

    def run(_):
        with jax.enable_x64(False):  # Each thread has a mode of its own.
            return workload.digest(workload.step(*inputs))

    alone = run(None)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(run, range(32), timeout=300)) == {alone}


@pytest.mark.extended
@on_linux
def test_another_process_pinned_to_one_core():
    pinned = run_python("-m", "tests.integration.workload", XLA_FLAGS=os.environ["XLA_FLAGS"])
    assert pinned.stdout.strip() == workload.digest(workload.step(*workload.inputs()))


def test_kernels_nested_in_scan_and_vmap():
    a, x, voxels, weight = workload.inputs()
    scales = 2 ** np.arange(10, dtype=np.float32).reshape(2, 5) / 32

    def results(scale):
        return workload.results(a * scale, x, voxels * scale, weight)

    nested = jax.jit(lambda scales: jax.lax.map(jax.vmap(results), scales))(scales)
    alone = jax.jit(results)
    for at in np.ndindex(scales.shape):
        assert workload.digest([out[at] for out in nested]) == workload.digest(alone(scales[at]))


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.extended
@on_linux
def test_ten_thousand_steps_compile_once_and_leak_nothing():
    graphs = [jsparse.from_scipy(skewed(300, 300, seed), "f", capacity=9000) for seed in range(3)]
    x, optimizer, traces = np.ones((300, 32), np.float32), optax.adam(1e-3), []
    params = jsparse.from_scipy(skewed(32, 32), "f").freeze()

    @jax.jit
    def step(params, state, graph):
        traces.append(None)
        loss, gradient = jax.value_and_grad(
            lambda w: ((functional.softmax(graph) @ (x @ w)) ** 2).mean()
        )(params)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(params, updates), state, loss

    state, marks = optimizer.init(params), []
    for i in range(10_001):
        params, state, loss = step(params, state, graphs[i % 3])
        if i in (1000, 10_000):
            marks.append((float(loss), resident_bytes(), len(jax.live_arrays())))
    (first_loss, *before), (last_loss, *after) = marks
    assert (len(traces), after[1]) == (1, before[1])
    assert after[0] - before[0] < 9000 * 500, "500 bytes a step is less than any buffer in it"
    assert last_loss < first_loss

"""Every op when threads make its first call together, and when its results are donated."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import pytest

from jsparse.kernels import superlu_cache
from tests.generic.problem import Problem
from tests.generic.selection import on_samples
from tests.helpers import assert_close, densify

THREADS = 4


def fresh_arguments(problem, frozen):
    """On buffers of their own, or on the one frozen pattern that has their content."""
    templates = [
        t if t is None else t.freeze() if frozen else jax.device_put(t, may_alias=False)
        for t in problem.templates
    ]
    return problem.arguments(templates, list(map(jnp.array, problem.inputs)))


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@on_samples("safety")
def test_threads_make_the_first_call_together(sample, eager_switching):
    problem, start = Problem(sample, seed=2), threading.Barrier(THREADS)
    jitted = jax.jit(lambda *args: densify(sample.call(*args)))

    def first_call(_):
        args = fresh_arguments(problem, frozen=True)
        start.wait(60)
        return jitted(*args)

    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(first_call, range(THREADS), timeout=300))
    assert_close(results, [jax.jit(problem.expected)(problem.inputs)] * THREADS)


def python_comparisons(function, *args):
    """The types of ours on which `function(*args)` runs an `__eq__` or `__hash__` in Python."""
    seen = set()

    def watch(frame, event, _):
        if event == "call" and frame.f_code.co_name in ("__eq__", "__hash__"):
            seen.add(type(frame.f_locals.get("self")))

    sys.setprofile(watch)
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    seen.discard(superlu_cache.Matrix)  # It is compared while a solve runs, in no cache of JAX's.
    return {kind for kind in seen if kind.__module__.startswith("jsparse")}


@on_samples("safety")
def test_no_python_runs_in_the_lookup_of_a_compiled_function(sample):
    """It could release the GIL there, which crashes a process that has threads."""
    problem = Problem(sample)

    def trace(*args):
        return jax.make_jaxpr(jax.jit(sample.call))(*args)

    trace(*fresh_arguments(problem, frozen=True))
    assert python_comparisons(trace, *fresh_arguments(problem, frozen=True)) == set()
    assert python_comparisons(sample.call, *fresh_arguments(problem, frozen=True)) == set()


def donate(tree):
    """What donation does to a tree's buffers, whichever of them XLA would have reused."""
    for leaf in jax.tree.leaves(tree):
        leaf.delete()


@on_samples("safety")
@pytest.mark.parametrize("frozen", [False, True], ids=["unfrozen", "frozen"])
def test_donating_a_result_spares_the_next(sample, frozen):
    problem = Problem(sample)
    args = fresh_arguments(problem, frozen)
    first, second = sample.call(*args), sample.call(*args)
    # Arguments may share buffers with a result, as the manual says. Frozen patterns may not.
    given = set(map(id, jax.tree.leaves(args)))
    exposed = [first, first.thaw()] if hasattr(first, "thaw") else first
    donate({id(x): x for x in jax.tree.leaves(exposed) if id(x) not in given})
    expected = jax.jit(problem.expected)(problem.inputs)
    assert_close([densify(second), densify(sample.call(*args))], [expected] * 2)

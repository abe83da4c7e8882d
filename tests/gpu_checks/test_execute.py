"""The command that executes kernels: its references, its comparison, and its workers."""

import functools
import sys

import jax
import numpy as np
import pytest

import jsparse
from gpu_checks import execute, pinning, workers
from gpu_checks.problems import PROBLEMS
from jsparse._core.primitive import PRIMITIVES

ONE_OF_EACH = [
    "product 8, vmapped",
    "product 36, sampled",
    "softmax 3",
    "attention by rows 7",
    "convolution in narrow groups",
    "duplicates 16",
    "messages, sum of mul 20 by 20",
    "messages, max of mul 64 by 1",
    "pooling, max 7",
    "pooling, avg 7",
]


@functools.cache
def on_xla(name, dtype):
    problem = PROBLEMS[name]()
    operands, g = execute.arguments(problem, dtype)
    with jsparse.backend("xla"):
        step = jax.jit(functools.partial(execute.with_gradients, problem))
        results = step(problem.structure, operands, g)
    return problem, results, problem.reference(*(x.astype(float) for x in (*operands, g)))


@pytest.mark.extended(but={"name": "softmax 3"})
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_xla_agrees_with_the_reference_and_a_small_error_does_not(name, x32):
    problem, results, references = on_xla(name, "float32")
    for result, expected in zip(results, references, strict=True):
        assert execute.compare(result, expected, problem, "highest") is None
        assert "are wrong" in execute.compare(result * (1 + 2**-12), expected, problem, "highest")
        assert "are wrong" in execute.compare(result * np.nan, expected, problem, "default")


@pytest.mark.extended
def test_the_problems_reach_every_op_that_has_a_gpu_kernel_and_corrupt_its_indices(x32):
    problems = [PROBLEMS[name]() for name in ONE_OF_EACH]
    on_gpu = {op for dialect in pinning.KERNEL_OF for op in pinning.ops_with(dialect, PRIMITIVES)}
    assert {op for problem in problems for op in problem.ops} == on_gpu
    for problem in problems:
        assert problem.corruptions
        for corrupt in problem.corruptions.values():
            leaves = jax.tree.leaves(corrupt(problem.structure))
            assert min(np.min(leaf) for leaf in leaves) == -(2**31)


WORKER = """
import os, sys
from gpu_checks import ptx, workers

def fail(error):
    raise error

jobs = {
    "*good": lambda: "a note",
    "crashes": lambda: os._exit(3),
    "too large": lambda: fail(ValueError("it does not fit")),
    "wrong": lambda: fail(ptx.Fault("out of bounds")),
    "*required": lambda: fail(ValueError("it spills")),
}
workers.work(jobs.items(), int(sys.argv[2]))
"""


@pytest.mark.extended
def test_jobs_go_on_past_a_crash_and_a_fault_fails_any_config(tmp_path, monkeypatch, capsys):
    (tmp_path / "some_jobs.py").write_text(WORKER)
    monkeypatch.setenv("PYTHONPATH", ":".join([str(tmp_path), *sys.path]))
    monkeypatch.setattr("sys.argv", ["command"])
    results = list(workers.run_groups("some_jobs", [["group"]], 1))
    assert [result.status for result in results] == ["ok", "unfit", "unfit", "FAIL", "FAIL"]
    assert (workers.report(results[:3]), workers.report(results), workers.report([])) == (0, 1, 1)
    assert "ok    good: a note" in capsys.readouterr().out

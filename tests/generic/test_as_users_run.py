"""Every op as users run it: with x64 off, on one device, and with all of XLA's optimisations.

The other tests turn these around, and XLA reads its flags once, so the ops run in another process.
"""

import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse._core.spec import OP_SPECS
from tests.generic.problem import Problem
from tests.generic.samples import SAMPLES
from tests.generic.selection import on_samples
from tests.helpers import assert_close

TOLERANCE = 2e-5
MATRIX = np.float32([[1, 0, 2], [0, 3, 0], [4, 0, 5], [0, 6, 0]])
LEFT, RIGHT = np.float32([[1, 2], [0, 1], [3, 1], [2, 2]]), np.float32([[1, 0], [2, 1], [1, 3]])


def settings():
    return jax.enable_x64.value, os.environ.get("XLA_FLAGS"), jax.device_count()


@pytest.fixture(scope="session")
def as_a_user():
    """Calls a function of this module in a process that has JAX's default settings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with pytest.MonkeyPatch.context() as patch:
            for name in ("XLA_FLAGS", "JAX_ENABLE_X64", "JAX_NUM_CPU_DEVICES"):
                patch.delenv(name, raising=False)
            assert pool.submit(settings).result(300) == (False, None, 1)
        yield lambda function, *args: pool.submit(function, *args).result(300)


def result_and_gradient(function, inputs):
    def loss(inputs):
        out = function(inputs)
        return jnp.sum(out * np.cos(np.arange(out.size)).reshape(out.shape)), out

    return jax.grad(loss, has_aux=True)(inputs)[::-1]


def single_precision(sample):
    return Problem(sample, padding=2, dtype=np.float32)


def run_sample(index):
    problem = single_precision(SAMPLES[index])

    @jax.jit
    def step(templates, inputs):
        return result_and_gradient(functools.partial(problem.actual, templates), inputs)

    return jax.device_get(step(problem.templates, problem.inputs))


@on_samples("as users")
def test_results_and_gradients(sample, as_a_user):
    actual, problem = as_a_user(run_sample, SAMPLES.index(sample)), single_precision(sample)
    expected = jax.jit(lambda x: result_and_gradient(problem.expected, x))(problem.inputs)
    assert actual[0].dtype == (bool if sample.op == "isnan" else np.float32)
    assert_close(actual, expected, TOLERANCE)


def by_rows():
    mesh = jax.sharding.Mesh(jax.devices(), "d")
    return jsparse.distributed.shard_rows(jsparse.to_sparse_csr(MATRIX), mesh, "d")


def sharded_product():
    a = by_rows()
    return a.join(jax.jit(lambda a, x: a @ x)(a, a.split(RIGHT, 1)))


def sharded_samples():
    a = by_rows()
    out = jax.jit(jsparse.distributed.masked_matmul)(a.split(LEFT), a.split(RIGHT, 1), a)
    return out.values()[0]


def count_of_random(key):
    return (jsparse.random(key, (4, 3), 7).to_dense() != 0).sum()


# These ops have no samples. Each has a call, and what it must give.
COMPOSITES = {
    "eye": (jax.jit(lambda: jsparse.eye(4, 3, k=-1) @ RIGHT), np.eye(4, 3, -1) @ RIGHT),
    "zeros": (
        jax.jit(lambda: (jsparse.zeros((4, 3)) + jsparse.to_sparse_csr(MATRIX)).to_dense()),
        MATRIX,
    ),
    "random": (lambda: jax.jit(count_of_random)(jax.random.key(0)), 7),
    "is_same_shape": (lambda: jsparse.is_same_shape(jsparse.to_sparse_csr(MATRIX), MATRIX), True),
    "pca_lowrank": (
        lambda: jax.jit(jsparse.pca_lowrank)(jsparse.to_sparse_csr(MATRIX))[1],
        np.linalg.svd(MATRIX - MATRIX.mean(0), compute_uv=False),
    ),
    "distributed.RowSharded.__matmul__": (sharded_product, MATRIX @ RIGHT),
    "distributed.masked_matmul": (sharded_samples, (LEFT @ RIGHT.T)[MATRIX != 0]),
}


def run_composite(op):
    return np.asarray(COMPOSITES[op][0]())


@pytest.mark.parametrize("op", sorted(OP_SPECS.keys() - {sample.op for sample in SAMPLES}))
def test_composites(op, as_a_user):
    assert_close(as_a_user(run_composite, op), COMPOSITES[op][1], TOLERANCE)

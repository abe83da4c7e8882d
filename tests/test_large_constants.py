"""A large frozen pattern stays out of the compiled program, and is hashed once."""

import gc
import hashlib
import weakref

import jax
import numpy as np
import pytest
import scipy.sparse
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jsparse
from jsparse.kernels.cpu import held
from jsparse.primitives.constants import LEAST_HELD
from tests.helpers import assert_close, needs_native, run_python
from tests.kernels.matrices import small_integers

pytestmark = needs_native
X = small_integers(1000, 4)


def large(seed=0):
    matrix = scipy.sparse.random_array((1000, 1000), density=0.3, format="csr", rng=seed)
    assert matrix.nnz > LEAST_HELD
    return matrix


def frozen(matrix, layout="csr"):
    return jsparse.from_scipy(matrix.asformat(layout)).freeze()


def loss(a, x):
    return ((a @ x) ** 2).sum() / 2


def constant_indices(compiled):
    lines = compiled.as_text().splitlines()
    return [line for line in lines if " constant(" in line and "s32[300000]" in line]


def test_a_step_holds_no_indices_and_is_right(layout):
    matrix = large()
    a = frozen(matrix, layout)
    compiled = jax.jit(jax.grad(loss, (0, 1))).lower(a, X).compile()
    assert constant_indices(compiled) == []
    out, (rows, cols) = matrix @ X, matrix.tocoo().coords
    assert_close(compiled(a, X), ((out[rows] * X[cols]).sum(1), matrix.T @ out), 1e-9)


def test_patterns_of_one_size_are_kept_apart_under_vmap():
    matrices = large(), large(1)

    @jax.jit
    def products(arrays, scales):
        return jax.vmap(lambda scale: [(a * scale) @ X for a in arrays])(scales)

    actual = products(list(map(frozen, matrices)), np.array([1.0, 2.0]))
    assert_close(actual, [np.stack([m @ X, 2 * m @ X]) for m in matrices], 1e-9)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_with_operands_sharded_over_devices(kind):
    matrix, mesh = large(), jax.make_mesh((4,), ("d",), (kind,))
    a, x = frozen(matrix), jax.device_put(X, NamedSharding(mesh, P(None, "d")))
    assert_close(jax.jit(jsparse.matmul)(a, x), matrix @ X, 1e-9)
    with jax.set_mesh(mesh):
        assert_close(jax.jit(lambda a, x: a @ x)(a, x), matrix @ X, 1e-9)


def test_the_indices_last_as_long_as_the_program_and_no_longer():
    def count():
        jax.clear_caches()
        gc.collect()
        return held.count()

    before, matrix = count(), large(2)
    a = frozen(matrix)
    compiled = jax.jit(lambda x, a=a: a @ x).lower(X).compile()
    del a
    count()
    assert_close(compiled(X), matrix @ X, 1e-9)
    del compiled
    assert count() == before


def test_jax_can_pass_the_indices_that_a_loop_reads_as_arguments():
    program = """
import jax
from tests.test_large_constants import X, constant_indices, frozen, large
twice = jax.jit(lambda a, x: jax.lax.fori_loop(0, 2, lambda _, x: a @ x, x))
print(constant_indices(twice.lower(frozen(large()), X).compile()))
"""
    assert run_python("-c", program, JAX_USE_SIMPLIFIED_JAXPR_CONSTANTS="1").stdout == "[]\n"


def in_scan(a, x):
    return jax.lax.scan(lambda total, _: (total + loss(a, x), None), 0.0, length=1)[0]


def in_cond(a, x):
    return jax.lax.cond(x[0, 0] < 9, lambda: loss(a, x), lambda: 0.0)


def in_shard_map(a, x):
    mesh, specs = jax.sharding.Mesh(jax.devices()[:2], "d"), (P(), P(None, "d"))
    return jax.shard_map(
        lambda a, x: jax.lax.psum(loss(a, x), "d"), mesh=mesh, in_specs=specs, out_specs=P()
    )(a, x)


def on_xla(a, x):
    with jsparse.backend("xla"):
        return loss(a, x)


@pytest.mark.parametrize(
    "nested", [jax.jit(loss), jax.checkpoint(loss), in_scan, in_cond, in_shard_map, on_xla]
)
def test_nesting_brings_no_indices_in(nested):
    matrix = large()
    a = frozen(matrix)
    lowered = jax.jit(jax.grad(nested, 1)).lower(a, X)
    assert len(lowered.as_text()) < 200_000
    assert_close(lowered.compile()(a, X), matrix.T @ (matrix @ X), 1e-9)
    assert_close(jax.grad(nested, 1)(a, X), matrix.T @ (matrix @ X), 1e-9)


@pytest.mark.parametrize("shape", [(LEAST_HELD, 1000), (1000, LEAST_HELD)])
def test_few_entries_on_a_long_axis_bring_no_offsets_in(shape):
    matrix = scipy.sparse.random_array(shape, density=1e-5, rng=0)
    a, x = frozen(matrix, "coo"), small_integers(shape[1], 2)
    lowered = jax.jit(jax.grad(in_scan, 1)).lower(a, x)
    assert len(lowered.as_text()) < 500_000
    assert_close(lowered.compile()(a, x), matrix.T @ (matrix @ x), 1e-9)


def test_a_closed_over_pattern_is_dropped_from_the_program():
    matrix = large()
    a = jsparse.from_scipy(matrix)
    compiled = jax.jit(lambda x: a @ x).lower(X).compile()
    assert constant_indices(compiled) == []
    assert_close(compiled(X), matrix @ X, 1e-9)


def test_tracing_keeps_no_pattern_alive():
    a = frozen(large(3))  # No other test has passed this pattern to `jit`.
    jax.jit(lambda x, a=a: jax.grad(loss, 1)(a, x))(X)
    columns = weakref.ref(a.pattern.cols)
    del a
    gc.collect()
    assert columns() is None


def test_an_export_is_complete_in_itself():
    allowed = [jax.export.DisabledSafetyCheck.custom_call("jsparse_spmm")]
    export = jax.export.export(jax.jit(jsparse.matmul), disabled_checks=allowed)
    assert held.TARGET not in export(frozen(large()), X).mlir_module()


def test_calls_hash_nothing(monkeypatch):
    a, step = frozen(large()), jax.jit(lambda a: a - 1e-9 * jax.grad(loss)(a, X))
    a = step(a)
    monkeypatch.setattr(hashlib, "sha256", lambda *_: pytest.fail("a pattern was hashed again"))
    assert step(step(a)).pattern is a.pattern

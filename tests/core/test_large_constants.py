"""A large frozen pattern is a constant on which XLA does no work while it compiles."""

import gc
import hashlib
import re
import weakref

import jax
import numpy as np
import pytest
import scipy.sparse
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jsparse
from jsparse._patterns.inspection import rows_for_products
from tests.helpers import assert_close, run_python
from tests.kernels.matrices import small_integers

X = small_integers(1000, 4)


def large(seed=0):
    return scipy.sparse.random_array((1000, 1000), density=0.3, format="csr", rng=seed)


def frozen(matrix, layout="csr"):
    return jsparse.from_scipy(matrix.asformat(layout)).freeze()


def loss(a, x):
    return ((a @ x) ** 2).sum() / 2


def large_constants(text):
    """The types of a compiled program's constants that have 100,000 numbers or more."""
    shapes = re.findall(r"= (\w+)\[([\d,]+)\]\S* constant\(", text)
    return [(dtype, dims) for dtype, dims in shapes if np.prod(np.int64(dims.split(","))) >= 10**5]


def test_the_gradients_are_right(layout):
    matrix = large()
    out, (rows, cols) = matrix @ X, matrix.tocoo().coords
    gradients = jax.jit(jax.grad(loss, (0, 1)))(frozen(matrix, layout), X)
    assert_close(gradients, ((out[rows] * X[cols]).sum(1), matrix.T @ out), 1e-9)


@pytest.mark.parametrize("backend", ["xla", "auto"])
@pytest.mark.parametrize(
    "function",
    [
        loss,
        lambda a, x: (jsparse.nn.functional.softmax(a) @ x).sum(),
        lambda a, x: jsparse.sum((a.T * x[:, 0]) ** 2),
        lambda a, x: (a.to_dense() @ x).sum(),
    ],
    ids=["product", "softmax", "transpose", "to_dense"],
)
def test_xla_derives_no_constants_from_the_indices(function, backend):
    with jsparse.backend(backend):
        compiled = jax.jit(jax.value_and_grad(function, (0, 1))).lower(frozen(large()), X).compile()
    schedules = rows_for_products("test", frozen(large()).pattern, X.dtype).schedules or ()
    given = {("s32", str(size)) for size in (300_000, *map(len, schedules))}
    assert set(large_constants(compiled.as_text())) <= given


@pytest.mark.extended
def test_with_jaxs_flag_the_indices_are_arguments():
    program = f"""
import jax
from {__name__} import X, frozen, large, large_constants
twice = jax.jit(lambda a, x: jax.lax.fori_loop(0, 2, lambda _, x: a @ x, x))
print(large_constants(twice.lower(frozen(large()), X).compile().as_text()))
"""
    assert run_python("-c", program, JAX_USE_SIMPLIFIED_JAXPR_CONSTANTS="1").stdout == "[]\n"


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


def in_scan(a, x):
    return jax.lax.scan(lambda total, _: (total + loss(a, x), None), 0.0, length=1)[0]


def in_cond(a, x):
    return jax.lax.cond(x[0, 0] < 9, lambda: loss(a, x), lambda: 0.0)


def in_shard_map(a, x):
    mesh, specs = jax.sharding.Mesh(jax.devices()[:2], "d"), (P(), P(None, "d"))
    return jax.shard_map(
        lambda a, x: jax.lax.psum(loss(a, x), "d"), mesh=mesh, in_specs=specs, out_specs=P()
    )(a, x)


@pytest.mark.parametrize(
    "nested", [jax.jit(loss), jax.checkpoint(loss), in_scan, in_cond, in_shard_map]
)
def test_inside_other_transformations(nested):
    matrix = large()
    for gradient in (jax.grad(nested, 1), jax.jit(jax.grad(nested, 1))):
        assert_close(gradient(frozen(matrix), X), matrix.T @ (matrix @ X), 1e-9)


def test_tracing_keeps_no_pattern_alive():
    a = frozen(large(3))  # No other test has passed this pattern to `jit`.
    jax.jit(lambda x, a=a: jax.grad(loss, 1)(a, x))(X)
    columns = weakref.ref(a.pattern.cols)
    del a
    gc.collect()
    assert columns() is None


def test_calls_hash_nothing(monkeypatch):
    a, step = frozen(large()), jax.jit(lambda a: a - 1e-9 * jax.grad(loss)(a, X))
    a = step(a)
    monkeypatch.setattr(hashlib, "sha256", lambda *_: pytest.fail("a pattern was hashed again"))
    assert step(step(a)).pattern is a.pattern

"""Static capacity, dynamic count, and overflow."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse import CapacityError
from tests.helpers import assert_canonical, assert_close, build, entries_of


def diagonal(count, layout="coo", **options):
    return build({(i, i): i + 1 for i in range(count)}, (10, 10), layout, **options)


def test_capacity_grows_and_shrinks(layout):
    x = diagonal(3, layout)
    for resized, capacity in [
        (x.with_capacity(8), 8),
        (x.with_capacity(8).with_capacity(4), 4),
        (x.with_capacity(8).with_capacity(None), 3),
        (x.freeze().with_capacity(5), 5),
        (jax.jit(lambda x: x.with_capacity(3))(x.with_capacity(8)), 3),
    ]:
        assert_canonical(resized)
        assert (resized.capacity, entries_of(resized)) == (capacity, entries_of(x))


def test_one_trace_serves_all_counts_and_too_many_are_reported(layout):
    traces = []

    @jax.jit
    def total(x):
        traces.append(x)
        return (x @ jnp.ones(10)).sum()

    assert [total(diagonal(n, layout).with_capacity(8)) for n in (3, 5, 7)] == [6, 15, 28]
    assert len(traces) == 1
    with pytest.raises(
        CapacityError, match="9 entries do not fit capacity 8. Pass capacity=9"
    ) as e:
        diagonal(9, layout).with_capacity(8)
    assert e.value.needed == pickle.loads(pickle.dumps(e.value)).needed == 9


@pytest.mark.parametrize(
    "make",
    [
        lambda d, n: jsparse.to_sparse_coo(d, capacity=n),
        lambda d, n: jsparse.to_sparse_csr(d, capacity=n),
        lambda d, n: jsparse.to_sparse_csr(jsparse.to_sparse_coo(d), capacity=n),
        lambda d, n: jsparse.transpose(jsparse.to_sparse_csr(d), capacity=n),
        lambda d, n: jsparse.sparse_coo_tensor(d.nonzero(size=3), d.sum(0), (3, 3), capacity=n),
        lambda d, n: jsparse.sparse_csr_tensor(
            np.arange(4), d.argmax(1), d.sum(1), (3, 3), capacity=n
        ),
    ],
)
def test_overflow_raises_when_known_and_marks_when_traced(make):
    dense, traced = jnp.eye(3), jax.jit(make, static_argnums=1)
    assert_close(traced(dense, 3).to_dense(), dense)
    with pytest.raises(CapacityError, match="3 entries do not fit capacity 2"):
        make(dense, 2)
    for capacity in (0, 2):
        marked = traced(dense, capacity)
        assert np.isnan(marked.data).all()
        assert np.isnan(jax.jit(jsparse.to_dense)(marked)).all()
        assert np.isnan(jax.jit(jsparse.matmul)(marked, dense)).all()
        with pytest.raises(CapacityError, match="capacity=3 or more"):
            jsparse.check({"nested": [marked]})


def test_every_export_of_a_marked_array_raises(layout):
    marked = jax.jit(lambda x: x.with_capacity(2).with_capacity(9))(diagonal(5, layout))
    methods = ["to_dense", "values", "indices", "crows", "cols", "nnz", "freeze"]
    exports = [getattr(marked, name) for name in methods]
    for export in [*exports, lambda: jsparse.to_scipy(marked), lambda: marked @ np.ones(10)]:
        with pytest.raises(CapacityError) as error:
            export()
        assert error.value.needed == 5


def test_check_reports_the_largest_need_in_a_stack():
    stack = jnp.stack([jnp.arange(6.0) < n for n in (1, 5, 4)])
    with pytest.raises(CapacityError, match="capacity=5"):
        jsparse.check(jax.vmap(lambda d: jsparse.to_sparse_coo(d, capacity=2))(stack))


@pytest.mark.parametrize("finish", [jsparse.check, jsparse.to_dense], ids=["check", "integers"])
def test_jit_raises_where_nan_cannot_tell(finish):
    run = jax.jit(lambda x: finish(x.with_capacity(2)))
    assert jsparse.to_dense(run(diagonal(2, dtype=int, capacity=5))).sum() == 3
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="capacity=5 or more"):
        jax.block_until_ready(run(diagonal(5, dtype=int)))
    jax.block_until_ready(run(diagonal(2, dtype=int, capacity=5)))


def test_the_gradient_of_an_overflow_is_nan(layout):
    def loss(x, w):
        return (x.with_capacity(2) @ w)[9]

    assert np.isnan(jax.jit(jax.grad(loss, 1))(diagonal(5, layout), jnp.ones(10))).all()


@pytest.mark.parametrize(
    ("op", "slope"),
    [
        (jsparse.sqrt, 0.25),
        (lambda x: x**-1, -1 / 16),
        (lambda x: x**0.5, 0.25),
        (jsparse.acosh, 15**-0.5),
    ],
)
def test_padding_has_no_gradient_of_any_order(op, slope):
    x = build({0: 4}, (3,), capacity=2)

    def loss(values):
        return op(x.with_values(values)).values().sum()

    assert_close(jsparse.grad(lambda x: op(x).values().sum())(x).data, np.array([slope, 0]))
    hessian = jax.jit(jax.hessian(loss))(x.data)
    assert np.isfinite(hessian).all()
    assert np.count_nonzero(hessian) == 1


@pytest.mark.parametrize("op", [jsparse.sin, jsparse.sqrt, lambda x: x * 0.5, lambda x: x**0])
@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_floats_computed_from_an_overflow_are_nan(op, dtype):
    x = build({0: 1, 1: 2}, (3,), dtype=dtype)
    out = jax.jit(lambda x: op(x.with_capacity(1)).data)(x)
    assert out.dtype.kind == "i" or np.isnan(out).all()


@pytest.mark.parametrize("scalar", [np.inf, np.nan, 0.0, -1.0, 2.0])
def test_no_scalar_reaches_padding(scalar):
    def padding(x):
        results = x * scalar, x / scalar, x**scalar, jsparse.scale(x, 1, scalar)
        return [out.data[1] for out in results]

    assert jax.jit(padding)(build({0: 2}, (3,), capacity=2)) == [0] * 4

"""Sparse @ sparse, and its plans."""

import jax
import numpy as np
import pytest
import scipy.sparse

import jsparse
from tests.helpers import (
    assert_canonical,
    assert_close,
    build,
    entries_of,
    on_cpu_backends,
    primitives_in,
    temporary_bytes,
)
from tests.kernels.matrices import corrupted, skewed
from tests.ops.matmul.operands import random_sparse

P, Q = {(0, 0): 1, (0, 1): 2, (1, 1): 3}, {(0, 0): 4, (1, 0): 5, (1, 1): 6}


@on_cpu_backends
def test_gradients_lie_on_the_inputs_patterns(backend, layout):
    both = jsparse.value_and_grad(lambda p, q: jsparse.sum(p @ q), (0, 1))
    total, (dp, dq) = both(build(P, (2, 2), layout), build(Q, (2, 2), layout))
    assert (total, dp.data.tolist(), dq.data.tolist()) == (59, [4, 11, 11], [1, 5, 5])


@pytest.mark.extended(but={"backend": "native"})
@on_cpu_backends
def test_counts_and_memory_follow_the_real_products(backend, layout):
    eye = jsparse.from_scipy(scipy.sparse.eye_array(1000, format=layout))
    assert (eye @ eye).capacity == (eye * eye).capacity == 1000
    large = jax.eval_shape(lambda x: x.with_capacity(10**5), build({}, (10**5, 10**5), layout))
    gradient = jsparse.grad(lambda x: jsparse.sum(jsparse.matmul(x, x, capacity=10**5)))
    assert temporary_bytes(gradient, large) < 30e6


@pytest.mark.extended(but={"backend": "native"})
@on_cpu_backends
def test_many_chunks_and_threads_match_scipy(backend):
    a, b = skewed(150, 300), skewed(300, 5000, seed=1)
    x, y, expected = jsparse.from_scipy(a), jsparse.from_scipy(b), a @ b

    def loss(x, y):
        out = jsparse.matmul(x, y, capacity=expected.nnz + 7)
        return jsparse.sum(out * out) / 2, out

    (dx, dy), out = jax.jit(jsparse.grad(loss, (0, 1), has_aux=True))(x, y)
    assert out.nnz() == expected.nnz
    expected.sort_indices()
    assert_close((out.cols()[:-7], out.values()[:-7]), (expected.indices, expected.data))
    assert_close(dx.to_dense(), (expected @ b.T).toarray() * (a.toarray() != 0))
    assert_close(dy.to_dense(), (a.T @ expected).toarray() * (b.toarray() != 0))
    with pytest.raises(jsparse.CapacityError, match=f"capacity={expected.nnz} or more"):
        jsparse.check(jax.jit(lambda x, y: jsparse.matmul(x, y, capacity=9))(x, y))


@pytest.mark.parametrize("backend", ["native"], indirect=True)
def test_wild_indices_leave_results_finite(backend):
    x = jsparse.from_scipy(skewed(200, 200))
    gradient = jax.jit(
        jsparse.grad(lambda x, y: jsparse.sum(jsparse.matmul(x, y, capacity=10**5) + x))
    )
    for seed in range(4):
        assert np.isfinite(gradient(corrupted(x, seed), corrupted(x, seed + 9)).data).all()


@pytest.mark.extended
@on_cpu_backends
def test_huge_and_nearly_empty_matrices(backend, x32):
    top = 2**31 - 2
    x = build({(top, 5): 2, (top, top): 3, (7, 9): 1}, (top + 1,) * 2, capacity=4)
    y = build({(5, top): 10, (top, top): 100, (top, 0): 1000}, (top + 1,) * 2)
    assert entries_of(x @ y) == {(top, 0): 3000, (top, top): 320}
    gradient = jax.jit(jsparse.grad(lambda x, y: jsparse.sum(jsparse.matmul(x, y, capacity=3))))
    assert entries_of(gradient(x, y)) == {(7, 9): 0, (top, 5): 10, (top, top): 1100}


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((4,), (4,)),
        ((4,), (2, 4, 3)),
        ((3, 4), (4,)),
        ((3, 4), (2, 4, 5)),
        ((2, 1, 3, 4), (3, 4, 2)),
    ],
)
def test_shapes_broadcast_as_in_numpy(left, right):
    (x, a, _), (y, b, _) = (
        random_sparse(s, "csr" if len(s) in (2, 3) else "coo") for s in (left, right)
    )
    out = jax.jit(lambda x, y: jsparse.matmul(x, y, capacity=40))(x, y)
    if out.ndim:
        assert_canonical(out)
    assert_close(jsparse.to_dense(out), a @ b)


def test_integers_and_complex_numbers():
    out = build(P, (2, 2), dtype="int32") @ build(Q, (2, 2), dtype="int32")
    assert (out.dtype, entries_of(out)) == (
        "int32",
        {(0, 0): 14, (0, 1): 12, (1, 0): 15, (1, 1): 18},
    )
    assert entries_of(build(P, (2, 2)) * 1j @ build(Q, (2, 2)))[1, 1] == 18j


def test_a_plan_skips_the_symbolic_phase(layout):
    p, q = build(P, (2, 2), layout), build(Q, (2, 2), layout)
    plan = jsparse.matmul_plan(p, q)

    def product(p, q, plan):
        return jsparse.matmul(p * 2, q, plan=plan)

    assert entries_of(jax.jit(product)(p, q, plan)) == entries_of((p @ q) * 2)
    assert primitives_in(product, p, q, plan) == ["multiply", "matmul"]
    assert primitives_in(jsparse.matmul, p.freeze(), q.freeze()) == ["matmul"]
    assert entries_of(product(build(P, (2, 2), layout), q.freeze(), plan))[0, 0] == 28


def test_a_plan_for_other_patterns_is_refused(layout):
    p, q = build(P, (2, 2), layout), build(Q, (2, 2), layout)
    plan = jsparse.matmul_plan(p, q)
    with pytest.raises(ValueError, match="matmul: the plan's y was made for another pattern"):
        jsparse.matmul(p, p, plan=plan)
    with pytest.raises(ValueError, match="the plan's x was made for .* capacity 3, but got .* 4"):
        jsparse.matmul(p.with_capacity(4), q, plan=plan)
    stale = jax.jit(lambda x, y: jsparse.matmul(x, y, plan=plan))(q, q)
    assert np.isnan(stale.data).all()
    with pytest.raises(ValueError, match="other patterns than it was made for"):
        jsparse.check(stale)


def test_errors_say_what_to_pass():
    p = build(P, (2, 2))
    with pytest.raises(TypeError, match="matmul: with traced patterns.* Pass capacity="):
        jax.jit(jsparse.matmul)(p, p)
    with pytest.raises(jsparse.CapacityError, match="matmul: 3 entries .* Pass capacity=3"):
        jsparse.matmul(p, p, capacity=2)
    with pytest.raises(TypeError, match="capacity and plan are for sparse @ sparse"):
        jsparse.matmul(p, np.ones(2), capacity=2)
    with pytest.raises(TypeError, match="matmul_plan: y must be coo.* got dense"):
        jsparse.matmul_plan(p, np.ones(2))

"""Arithmetic on two arrays."""

import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from tests.helpers import (
    assert_canonical,
    assert_close,
    build,
    entries_of,
    on_cpu_backends,
    primitives_in,
)
from tests.kernels.matrices import skewed

P, Q = {(0, 0): 1, (0, 1): 2}, {(0, 1): 4, (1, 1): 5}


def test_the_pattern_of_each_result(layout):
    x, y = build(P, (2, 2), layout), build(Q, (2, 2))
    assert entries_of(x + y) == {(0, 0): 1, (0, 1): 6, (1, 1): 5}
    assert entries_of(x - build(P, (2, 2))) == {(0, 0): 0, (0, 1): 0}
    assert entries_of(x * y) == {(0, 1): 8}
    assert entries_of(x / y) == {(0, 0): np.inf, (0, 1): 0.5}
    assert entries_of(sum([x, y, y])) == {(0, 0): 1, (0, 1): 10, (1, 1): 10}
    assert {out.layout for out in (x + y, x * y, x / y)} == {layout}


def test_traced_results_have_safe_bounds(layout):
    x, y = build(P, (9, 9), layout, capacity=3), build(Q, (9, 9), layout, capacity=5)
    outs = jax.jit(lambda x, y: (x + y, x * y, y * x, x / y))(x, y)
    assert [out.capacity for out in outs] == [8, 3, 3, 3]


@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_a_shared_pattern_skips_the_merge(op, layout):
    x = build(P, (2, 2), layout)
    assert len(primitives_in(lambda x: op(x, jsparse.sin(x)), x)) == 2
    assert len(primitives_in(op, x.freeze(), build(P, (2, 2), layout).freeze())) == 1


def test_a_loop_carry_keeps_its_capacity():
    v = jax.lax.fori_loop(0, 5, lambda _, v: v + v, build({0: 1, 3: 2}, (4,)))
    assert (v.to_dense().tolist(), v.capacity) == ([32, 0, 0, 64], 2)


def test_the_divisor_gets_a_finite_gradient_beside_a_division_by_zero():
    dx, dy = jsparse.grad(lambda x, y: (x / y).values()[1], (0, 1))(
        build(P, (2, 2)), build(Q, (2, 2))
    )
    assert (dx.data[1], dy.data.tolist()) == (0.25, [-0.125, 0])


def test_dense_operands_on_either_side():
    x, bias = build({0: [1, 2], 2: [3, 4]}, (3, 2)), np.array([10.0, 20.0])
    assert entries_of(bias - x) == {0: [9, 18], 2: [7, 16]}
    assert entries_of(bias * x) == {0: [10, 40], 2: [30, 80]}
    assert (bias[None] - x).tolist() == [[9, 18], [10, 20], [7, 16]]
    assert entries_of(x * np.array([[2], [np.nan], [np.inf]])) == {0: [2, 4], 2: [np.inf, np.inf]}


def test_promotion():
    whole, flags = build(P, (2, 2), dtype="int32"), build(Q, (2, 2), dtype=bool)
    assert [(whole + flags).dtype, (whole / whole).dtype, (flags * flags).dtype] == [
        "i4",
        "f4",
        "?",
    ]
    assert entries_of(flags + build(P, (2, 2), dtype=bool)) == dict.fromkeys(P | Q, True)
    assert entries_of(whole - build(Q, (2, 2), dtype=complex))[1, 1] == -5


@pytest.mark.extended(but={"backend": "native"})
@on_cpu_backends
def test_a_large_union_matches_scipy(backend, layout):
    a, b = skewed(1200, 1000), skewed(1200, 1000, seed=1)
    x, y = (jsparse.from_scipy(m.asformat(layout), capacity=m.nnz + 9) for m in (a, b))
    for out, expected in zip(
        jax.jit(lambda x, y: (x + y, x * y))(x, y), (a + b, a * b), strict=True
    ):
        assert_canonical(out)
        assert out.nnz() == expected.nnz
        assert_close(out.to_dense(), expected.toarray())


@on_cpu_backends
@pytest.mark.parametrize(("side", "layout"), [(70_000, "csr"), (70_000, "coo"), (2**31 - 1, "coo")])
def test_more_positions_than_int32_holds(backend, side, layout, x32):
    x = build({(side - 1, side - 2): 7, (side - 2, side - 1): 1, (0, 5): 2}, (side, side), layout)
    expected = {(0, 5): 2, (5, 0): 2, (side - 2, side - 1): 8, (side - 1, side - 2): 8}
    assert entries_of(jax.jit(lambda x: x + x.T)(x)) == expected


def test_a_broadcast_gradient_is_summed_in_float32():
    x = jsparse.to_sparse_coo(jnp.ones((4096, 2), jnp.bfloat16), 1)
    gradient = jax.grad(lambda scale: jsparse.sum(x * scale))(jnp.ones(2, jnp.bfloat16))
    assert gradient.tolist() == [4096, 4096]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda x: x + build({}, (2, 3)),
            ValueError,
            r"add: x has shape \(2, 2\), but y .*\(2, 3\)",
        ),
        (lambda x: x + 1, ValueError, r"add: y has shape \(\).*jsparse.scale"),
        (
            lambda x: np.ones(2) - x,
            ValueError,
            r"subtract: x has shape \(2,\).*whole shape \(2, 2\)",
        ),
        (lambda x: x * np.ones(3), ValueError, r"multiply: .* y has shape \(3,\), which do not"),
        (lambda x: jsparse.add(x, x.T, capacity=2), jsparse.CapacityError, "add: 3 .*capacity=3"),
        (lambda x: jsparse.multiply(x, x.T, capacity=0), jsparse.CapacityError, "capacity=1"),
    ],
)
def test_bad_operands_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(build(P, (2, 2)))

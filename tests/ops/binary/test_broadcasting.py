"""Sparse operands of `multiply` and `divide` that broadcast."""

import jax
import numpy as np
import pytest

import jsparse
from tests.generic.problem import stored_positions
from tests.helpers import (
    assert_canonical,
    assert_close,
    build,
    densify,
    entries_of,
    from_mask,
    on_cpu_backends,
)

HUGE = 10**9


def seeds(count):
    return [0, 1, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(2, count))]


def operand(rng, shape):
    """An array of a random layout, with padding."""
    rank = rng.integers(1, len(shape) + 1)
    layout = "csr" if rank == len(shape) and rank in (2, 3) and rng.random() < 0.5 else "coo"
    mask = rng.random(shape[:rank]) < 0.7
    values = rng.uniform(1, 2, (mask.sum(), *shape[rank:]))
    return from_mask(mask, values, layout, mask.sum() + rng.integers(3))


@pytest.mark.extended(but={"backend": "native", "seed": 0})
@on_cpu_backends
@pytest.mark.parametrize("seed", seeds(12))
def test_random_shapes_match_numpy(backend, seed):
    rng = np.random.default_rng(seed)
    for _ in range(2):
        whole = rng.integers(2, 5, rng.integers(2, 5))
        shapes = (np.where(rng.random(len(whole)) < 0.35, 1, whole) for _ in "xy")
        x, y = (operand(rng, tuple(shape[rng.integers(2) :].tolist())) for shape in shapes)
        for out in (jax.jit(jsparse.multiply)(x, y), x * y):
            assert_canonical(out)
            assert_close(densify(out), np.asarray(densify(x)) * np.asarray(densify(y)))
            assert (stored_positions(out) == stored_positions(x) & stored_positions(y)).all()
        assert out.capacity == out.nnz() or x.pattern.has_entries_of(y.pattern)


@pytest.mark.extended(but={"seed": 0})
@pytest.mark.parametrize("seed", seeds(8))
def test_a_sparse_operand_is_repeated_to_meet_a_dense_one(seed):
    rng = np.random.default_rng(seed)
    for _ in range(2):
        whole = rng.integers(2, 5, rng.integers(2, 5))
        shapes = [np.where(rng.random(len(whole)) < odds, 1, whole) for odds in (0.5, 0.2)]
        x, y = operand(rng, tuple(shapes[0][rng.integers(2) :].tolist())), rng.random(shapes[1]) + 1
        dense, quotient = np.asarray(densify(x)), jax.jit(jsparse.divide)(x, y)
        for out, expected in ((y * x, y * dense), (quotient, dense / y)):
            assert_canonical(out)
            assert_close(densify(out), expected)
            assert (stored_positions(out) == (expected != 0)).all()


def test_sums_of_rows_meet_dense_features_as_they_do_in_scipy():
    a, features = build({(0, 0): 1, (0, 2): 3, (2, 2): 4}, (3, 3), "csr"), np.ones((3, 2))

    @jax.jit
    def combined(a, features):
        rows = a.sum(1, keepdims=True)
        return features / rows, features - rows, a.sum(0) + features.T

    rows = np.array([[4.0], [0], [4]])
    expected = ([[0.25] * 2, [np.inf] * 2, [0.25] * 2], features - rows, [[2, 1, 8]] * 2)
    for out, wanted in zip(combined(a, features), expected, strict=True):
        np.testing.assert_array_equal(out, wanted)


def test_results_follow_the_operand_that_is_not_broadcast():
    a = build({(0, 0): 1, (0, 2): 3, (2, 2): 4}, (3, 3), "csr", capacity=5)
    weights = build({2: 10}, (3,))
    left, right, shares = jax.jit(lambda a, w: (w * a, a * w, a / a.sum(1, keepdims=True)))(
        a, weights
    )
    assert entries_of(left) == entries_of(right) == {(0, 2): 30, (2, 2): 40}
    assert entries_of(shares) == {(0, 0): 0.25, (0, 2): 0.75, (2, 2): 1}
    assert {(out.layout, out.capacity) for out in (left, right, shares)} == {("csr", 5)}
    assert entries_of(a / weights) == {(0, 0): np.inf, (0, 2): 0.3, (2, 2): 0.4}


def test_dense_axes_broadcast_on_one_pattern():
    x = build({0: [1, 3], 2: [2, 2]}, (3, 2))
    totals = x.sum(1, keepdims=True)
    assert entries_of(x / totals) == {0: [0.25, 0.75], 2: [0.5, 0.5]}
    assert entries_of(totals * x) == {0: [4, 12], 2: [8, 8]}
    assert (totals * x).pattern.has_entries_of(x.pattern)


def test_a_huge_array(x32):
    last = HUGE - 1
    a = build({(0, 7): 1, (0, last): 3, (last, 7): 2}, (HUGE, HUGE))

    @jax.jit
    def broadcasts(a):
        rows = a.sum(1, keepdims=True)
        return a / rows, a * a.max(0), rows * a.sum(0)

    shares, scaled, outer = broadcasts(a)
    assert entries_of(shares) == {(0, 7): 0.25, (0, last): 0.75, (last, 7): 1}
    assert entries_of(scaled) == {(0, 7): 2, (0, last): 9, (last, 7): 4}
    assert entries_of(outer) == {(0, 7): 12, (0, last): 12, (last, 7): 6, (last, last): 6}
    assert outer.capacity == 9


def test_an_outer_product_that_is_too_large_is_loud():
    column, row = (jsparse.to_sparse_coo(np.ones(shape)) for shape in ((70_000, 1), (1, 70_000)))
    with pytest.raises(ValueError, match="multiply: the number of entries is 4900000000"):
        column * row
    with pytest.raises(ValueError, match="multiply: without capacity=, .* is 4900000000"):
        jax.jit(jsparse.multiply)(column, row)
    with pytest.raises(jsparse.CapacityError):
        jsparse.check(jax.jit(lambda x, y: jsparse.multiply(x, y, capacity=9))(column, row))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x * x.T, ValueError, r"multiply: x has shape \(2, 3\) and y .* not broadcast"),
        (lambda x: 1 / x, TypeError, r"divide: x has shape \(\), .* x / y.to_dense"),
        (lambda x: np.ones(3) / x, ValueError, r"sparse y \(2, 3\) does not broadcast"),
        (lambda x: np.ones(2) * x, ValueError, r"x has shape \(2,\) and y has shape \(2, 3\)"),
        (lambda x: x - x[:1], ValueError, r"pass jsparse.full_like\(x, 1\) \* y"),
        (lambda x: x[:1] / x, ValueError, r"divide: y has shape \(2, 3\), .* to \(1, 3\)"),
        (
            lambda x: jsparse.multiply(x[:, :1], x[:1], capacity=3),
            jsparse.CapacityError,
            "multiply: 4 entries .*capacity=4",
        ),
    ],
)
def test_bad_operands_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(build({(0, 0): 1, (0, 2): 2, (1, 0): 3}, (2, 3)))

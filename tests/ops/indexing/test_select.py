"""Keeping entries, and reading diagonals."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from tests.helpers import assert_close, build, compilations, entries_of, from_mask
from tests.ops.forms import example, on_each_form

ENTRIES = {(0, 0): 1.0, (0, 2): -4.0, (1, 1): 0.0, (2, 0): 3.0}


def test_flags_for_padding_are_ignored(layout):
    x, keep = build(ENTRIES, (3, 3), layout, capacity=6), np.array([0, 1, 1, 0, 1, 1], bool)
    for select in (jsparse.select, jax.jit(jsparse.select)):
        assert entries_of(select(x, keep)) == {(0, 2): -4, (1, 1): 0}


def test_a_mask_on_another_pattern_is_false_where_it_stores_nothing(layout):
    x = build(ENTRIES, (3, 3), layout)
    keep = build({(0, 0): False, (0, 1): True, (2, 0): True}, (3, 3), dtype=bool)
    assert entries_of(jsparse.select(x, keep)) == {(2, 0): 3}


def test_too_small_a_capacity_is_loud(layout):
    x = build(ENTRIES, (3, 3), layout)

    def total(x):
        return jsparse.eliminate_zeros(x, capacity=2).sum()

    with pytest.raises(jsparse.CapacityError, match="eliminate_zeros: 3 entries do not fit"):
        total(x)
    value, gradient = jax.jit(jsparse.value_and_grad(total))(x)
    assert np.isnan(value)
    assert np.isnan(gradient.data).all()


def test_known_arrays_compile_nothing(layout):
    x = build(ENTRIES, (3, 3), layout, capacity=13)
    with compilations() as compiled:
        jsparse.select(x, np.arange(13) > 1), jsparse.eliminate_zeros(x), jsparse.tril(x)
    assert not compiled


@pytest.mark.extended
@pytest.mark.parametrize("dtype", ["f4", "f8", "bfloat16", "i1", "i8", "u4", "bool"])
def test_top_k_orders_every_dtype_and_keeps_the_first_of_equals(dtype):
    dtype = jnp.dtype(dtype)
    if dtype.kind in "iu":
        falling = [jnp.iinfo(dtype).max, 7, 7, 1, 0, jnp.iinfo(dtype).min]
    else:
        falling = [np.nan, -np.nan, np.inf, 2, -0.0, 0, -1, -np.inf]
    values = np.array([1, 1, 0] if dtype.kind == "b" else falling, dtype)
    x = from_mask(np.ones(len(values), bool), values)
    for k in range(len(values) + 2):
        assert jsparse.top_k(x, k).indices()[0].tolist() == list(range(len(values)))[:k]


def test_top_k_by_magnitude():
    for values in (np.int8([5, -128, 127]), np.array([1, -3j, 2 + 2j])):
        out = jsparse.top_k(from_mask(np.ones(3, bool), values), 1, magnitude=True)
        assert out.indices().tolist() == [[1]]


def test_top_k_has_room_for_k_in_each_row_under_jit():
    x = jsparse.to_sparse_csr(np.arange(1.0, 13).reshape(3, 4))
    assert jax.jit(lambda x: jsparse.top_k(x, 2, axis=1))(x).capacity == 6


@pytest.mark.extended
@on_each_form
def test_diagonals_along_any_axes(layout, sparse_dim):
    x, dense = example(layout, sparse_dim)
    cases = [(0, 0, 1), (2, 0, 2), (-1, 2, 1), (9, 0, 1), (-(2**40), 1, 2)]
    names = [(name, case) for name in ("diagonal", "trace") for case in cases]
    outs = jax.jit(lambda x: [getattr(x, name)(*case) for name, case in names])(x)
    clipped = [(name, (max(case[0], -9), *case[1:])) for name, case in names]
    assert_close(outs, [getattr(dense, name)(*case) for name, case in clipped])


def test_the_trace_of_narrow_integers_does_not_wrap_around():
    assert jsparse.to_sparse_csr(np.eye(3, dtype=np.int8) * np.int8(100)).trace() == 300
    assert jsparse.to_sparse_csr(np.eye(3, dtype=bool)).trace() == 3


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: jsparse.select(x, [True]), ValueError, r"select: keep .* \(4,\).* got \(1,\)"),
        (lambda x: jsparse.select(x, np.ones((3, 3), bool)), ValueError, "mask_as"),
        (lambda x: jsparse.select(x, [0, 1, 1, 0]), TypeError, "select: keep must be boolean"),
        (lambda x: jsparse.select(x, x[:2] > 0), ValueError, r"\(3, 3\).* got \(2, 3\)"),
        (lambda x: jsparse.triu(x[0]), ValueError, "triu: x must have rank 2 or more"),
        (lambda x: jsparse.top_k(x, -1), ValueError, "top_k: k must not be negative, got -1"),
        (lambda x: jsparse.top_k(x * 1j, 1), TypeError, "magnitude=True"),
        (lambda x: x.diagonal(0, 1, -1), ValueError, "diagonal: axis1 and axis2 must name each"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(build(ENTRIES, (3, 3)))

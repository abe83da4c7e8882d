"""Constructors: canonical form, defaults, and what they refuse."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import jsparse
from jsparse import sparse_coo_tensor as coo
from jsparse import sparse_csr_tensor as csr
from tests.helpers import assert_canonical, assert_close, entries_of, on_cpu_backends, primitives_in


@on_cpu_backends
def test_entries_are_sorted_and_summed_and_zeros_stay(backend):
    x = coo([[2, 0, 2, 1, 1]], [1.0, 2.0, 3.0, 5.0, -5.0])
    assert list(entries_of(x).items()) == [(0, 2), (1, 0), (2, 4)]
    assert (x.shape, x.capacity) == ((3,), 3)


@on_cpu_backends
def test_random_entries_match_scipy(backend):
    site = st.tuples(st.integers(0, 4), st.integers(0, 5), st.integers(-9, 9))
    build = jax.jit(lambda indices, values, nnz: coo(indices, values, (5, 6), nnz=nnz))

    @given(st.lists(site, max_size=24))
    def check(entries):
        given = np.array(entries + [(-7, 99, 1)] * (24 - len(entries))).T
        x = build(given[:2], given[2].astype(float), len(entries))
        rows, cols, values = given[:, : len(entries)]
        expected = scipy.sparse.coo_array((values, (rows, cols)), shape=(5, 6))
        expected.sum_duplicates()
        assert_canonical(x)
        assert x.nnz() == expected.nnz
        assert_close(x.to_dense(), expected.toarray())

    check()


def test_every_duplicate_gets_the_whole_gradient():
    def loss(values):
        return coo([[2, 0, 2]], values).to_dense() @ jnp.array([10.0, 20.0, 30.0])

    assert_close(jax.grad(loss)(jnp.ones(3)), np.array([30, 10, 30]))


@pytest.mark.parametrize("dtype", [bool, "int8", "int32", "uint32", "float16", "complex64"])
def test_duplicates_are_summed_in_any_dtype(dtype):
    x = coo([[1, 0, 1]], [1, 0, 1], dtype=dtype)
    assert x.dtype == dtype
    assert entries_of(x) == {0: 0, 1: True if dtype is bool else 2}


def test_default_shapes():
    assert coo([[0, 2], [4, 1]], np.ones((2, 7))).shape == (3, 5, 7)
    assert csr([0, 1, 1, 2], [4, 1], [1, 2]).shape == (3, 5)
    assert csr([0, 1, 2, 0, 0, 1], [4, 1, 0], [1, 2, 3]).shape == (2, 2, 5)
    assert coo([[], []], []).shape == (0, 0)


def test_batched_crows_restart_and_counts_may_differ():
    crows = [0, 2, 3, 0, 0, 0, 0, 1, 3]
    x = csr(crows, [0, 2, 1, 1, 0, 2], np.arange(6.0), (3, 2, 3))
    assert x.crows().tolist() == crows
    assert x.cols().tolist() == [0, 2, 1, 1, 0, 2]
    assert list(entries_of(x)) == [(0, 0, 0), (0, 0, 2), (0, 1, 1), (2, 0, 1), (2, 1, 0), (2, 1, 2)]


@pytest.mark.parametrize("promise", [False, True])
def test_assume_canonical_skips_the_sort(promise):
    indices, crows, values = jnp.array([[0, 1], [1, 0]]), jnp.array([0, 1, 2]), jnp.ones(2)
    options = {"shape": (2, 2), "assume_canonical": promise}
    for build in (
        lambda i, c: coo(i, values, **options),
        lambda i, c: csr(c, i[1], values, **options),
    ):
        assert ("group_coordinates" in primitives_in(build, indices, crows)) != promise
        assert entries_of(jax.jit(build)(indices, crows)) == {(0, 1): 1, (1, 0): 1}


def test_the_input_is_copied():
    indices, values = np.array([[0, 1]], np.int32), np.array([1.0, 2.0])
    x = coo(indices, values, assume_canonical=True)
    indices[:], values[:] = 0, 9
    assert entries_of(x) == {0: 1, 1: 2}


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: coo([[0], [7]], [1], (3, 3)), ValueError, r"indices\[1, 0\] is 7.* range .* 3"),
        (lambda: coo([[0, -1]], [1, 2], (3,)), ValueError, r"indices\[0, 1\] is -1.* negative"),
        (lambda: coo([[2**32]], [1], (3,)), ValueError, "is 4294967296"),
        (lambda: coo([[0.5]], [1]), TypeError, "indices must be integers, got float64"),
        (lambda: coo([0, 1], [1, 2]), ValueError, r"\(sparse_dim, nnz\), got \(2,\)"),
        (lambda: coo([[0, 1], [0]], [1, 2]), ValueError, "indices is not a rectangular"),
        (lambda: coo([[0, 1]], [1, 2, 3]), ValueError, r"2 entries, but values has shape \(3,\)"),
        (lambda: coo([[0]], [1], (2, 2)), ValueError, r"1 sparse axes.*got \(2, 2\)"),
        (lambda: coo([[0]], [[1, 2]], (2, 3)), ValueError, r"\(2,\) as in values, got \(2, 3\)"),
        (lambda: coo([[0]], [1], (-2,)), ValueError, "shape must not be negative"),
        (lambda: coo([[0]], [1], (2.5,)), TypeError, "shape must be an integer, got 2.5"),
        (lambda: coo([[0]], [1], (2**31,)), ValueError, "2147483648, but the limit is 2147483647"),
        (lambda: coo([[0]], ["a"]), TypeError, "values must hold numbers"),
        (lambda: coo([[0]], [1], dtype="word"), TypeError, "dtype must be a numeric dtype"),
        (lambda: coo([[0]], [300], dtype="int8"), ValueError, "300, which int8 cannot"),
        (lambda: coo([[0]], [1j], dtype=float), TypeError, "imaginary part"),
        (lambda: coo([[0]], [1], nnz=2), ValueError, "nnz must be from 0 to the 1 .* got 2"),
        (lambda: coo([[0]], [1], capacity=-1), ValueError, "capacity must not be negative"),
        (lambda: coo([[1, 0]], [1, 2], assume_canonical=True), ValueError, "entry 1 is out of"),
        (lambda: coo([[1, 1]], [1, 2], assume_canonical=True), ValueError, "entry 1 .* duplicate"),
        (lambda: jax.jit(lambda i: coo(i, [1]))(np.array([[0]])), TypeError, "Pass shape="),
        (lambda: csr([0, 2, 1, 2], [0, 1], [1, 2], (3, 3)), ValueError, r"crows\[2\] is 1 after 2"),
        (lambda: csr([1, 2], [0, 1], [1, 2], (1, 3)), ValueError, r"start at 0.*crows\[0\] is 1"),
        (lambda: csr([0, 1], [0, 1], [1, 2], (1, 3)), ValueError, "end at 1 entries.* have 2"),
        (lambda: csr([0, 3], [0, 1], [1, 2], (1, 3)), ValueError, "end at 3 entries.* have 2"),
        (lambda: csr([0, 1], [0], [1], (2, 3)), ValueError, "calls for 3 crows, got 2"),
        (lambda: csr([0, 1], [3], [1], (1, 3)), ValueError, r"cols\[0\] is 3.* axis 1 of size 3"),
        (lambda: csr([0, 1], [0], [1, 2]), ValueError, r"cols has 1 entries.* shape \(2,\)"),
        (lambda: csr([0, 1], [0], [[1, 2]]), ValueError, "values must have rank 1"),
        (lambda: csr([0, 1], [0], [1], (1,)), ValueError, r"rank 2 or 3, got \(1,\)"),
        (lambda: csr([0, 2], [1, 0], [1, 2], assume_canonical=True), ValueError, "out of order"),
    ],
)
def test_bad_input_is_named(build, error, message):
    with pytest.raises(error, match=rf"^sparse_c.._tensor: .*{message}"):
        build()


@pytest.mark.parametrize(("values", "message"), [([2**40], "int32"), ([1e300], "float32")])
def test_values_are_not_narrowed_silently(x32, values, message):
    with pytest.raises(ValueError, match=f"which {message} cannot.*jax_enable_x64"):
        coo([[0]], np.array(values))
    with pytest.raises(ValueError, match="dtype=float64 needs .*jax_enable_x64"):
        coo([[0]], [1], dtype="float64")


@on_cpu_backends
@pytest.mark.parametrize("promise", [False, True])
def test_bad_traced_indices_are_marked(backend, promise):
    options = {"shape": (2, 3), "assume_canonical": promise}
    from_indices = jax.jit(lambda indices, nnz: coo(indices, [1.0, 2.0], nnz=nnz, **options))
    from_crows = jax.jit(lambda crows, cols: csr(crows, cols, [1.0, 2.0], **options))
    for x, fault in [
        (from_indices(np.array([[0, 1], [0, 3]]), 2), "out of range"),
        (from_indices(np.array([[0, -1], [0, 0]]), 2), "negative"),
        (from_indices(np.array([[0, 2**32 + 1], [0, 0]]), 2), "out of range"),
        (from_indices(np.array([[0, 1], [0, 0]]), 3), "nnz"),
        (from_crows(np.array([0, 1, 2]), np.array([0, 3])), "out of range"),
        (from_crows(np.array([0, 3, 2]), np.array([0, 1])), "crows"),
        (from_crows(np.array([0, 1, 1]), np.array([0, 1])), "crows"),
        (from_crows(np.array([1, 1, 2]), np.array([0, 1])), "crows"),
    ]:
        assert np.isnan(jax.jit(jsparse.mv)(x, np.ones(3))).all()
        with pytest.raises(ValueError, match=f"check: .*bad input under jit.*{fault}"):
            jsparse.check(x)


def test_padded_buffers_without_their_count_are_told_to_pass_it():
    a = coo([[0, 1], [1, 0]], [1.0, 2.0], capacity=5)
    for rebuild in (
        lambda a, **nnz: coo(a.indices(), a.values(), a.shape, **nnz),
        lambda a, **nnz: csr(a.crows(), a.cols(), a.values(), a.shape, **nnz),
    ):
        with pytest.raises(ValueError, match="are padding, pass nnz=2"):
            rebuild(a)
        with pytest.raises(ValueError, match="For padding, pass nnz="):
            jsparse.check(jax.jit(rebuild)(a))
        assert entries_of(rebuild(a, nnz=2)) == entries_of(a)

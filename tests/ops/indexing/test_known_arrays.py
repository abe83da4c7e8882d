"""Indexing a known array compiles nothing, and equals the traced result."""

import tracemalloc

import jax
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import jsparse
from tests.helpers import assert_canonical, assert_close, compilations
from tests.ops.construct.host_data import edges, matrix

pytestmark = pytest.mark.usefixtures("x32")


@pytest.mark.parametrize("frozen", [False, True])
def test_a_new_index_compiles_nothing(layout, frozen):
    expected = matrix(1700).toarray()
    a = jsparse.from_scipy(matrix(1700, layout), capacity=1800)
    a, (row, col) = a.freeze() if frozen else a, edges(1700)[:, 0]
    keys = [row, -1, (row, col), (5, 7), np.s_[1000:2000], np.s_[:, col], np.s_[::-7, None, 3:]]
    with compilations() as seen:
        parts = [a[key] for key in keys]
    assert seen == []
    assert_close([jsparse.to_dense(part) for part in parts], [expected[key] for key in keys])


def test_a_new_slice_of_the_dense_axes_compiles_nothing():
    a = jsparse.from_edges(edges(9), np.arange(45.0).reshape(9, 5), capacity=12)
    with compilations() as seen:
        parts = a[..., :3], a[:, :, 1::2]
    assert seen == []
    assert_close([part.data for part in parts], [a.data[:, :3], a.data[:, 1::2]])


def test_indexing_reads_only_the_rows_that_are_wanted(layout):
    a = jsparse.from_scipy(scipy.sparse.eye_array(10**6, format=layout))
    tracemalloc.start()
    try:
        counts = a[1000:2000].nnz(), a[7].nnz(), a[::1000].nnz(), a[9, 9]
        assert tracemalloc.get_traced_memory()[1] < 400_000
    finally:
        tracemalloc.stop()
    assert counts == (1000, 1, 1000, 1)


@pytest.mark.extended(but={"layout": "coo"})
@pytest.mark.parametrize("layout", ["coo", "hybrid", "batched_csr"])
def test_any_key_gives_what_numpy_gives(layout):
    values = np.arange(120.0).reshape(6, 5, 4) * (np.random.default_rng(0).random((6, 5, 4)) < 0.6)
    a = jsparse.to_sparse_coo(values, 2 if layout == "hybrid" else 3, capacity=130)
    a = a.to_sparse_csr() if "csr" in layout else a
    bound = st.none() | st.integers(-7, 7)
    step = st.sampled_from([None, 1, 2, -1, -3, 2**40])
    item = st.integers(-4, 3) | st.builds(slice, bound, bound, step) | st.none()

    @given(st.lists(item, max_size=3).map(tuple))
    def check(key):
        out, traced = a[key], jax.eval_shape(lambda a: a[key], a)
        assert (type(out) is type(traced)) or not isinstance(out, jsparse.SparseArray)
        if isinstance(out, jsparse.SparseArray):
            assert_canonical(out)
            assert out.sparse_dim() == traced.sparse_dim()
            out = jsparse.to_scipy(out).toarray() if out.size else np.zeros(out.shape)
        assert_close(out, values[key])

    check()

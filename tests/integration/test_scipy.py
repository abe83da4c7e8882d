"""Conversions from and to SciPy."""

import jax
import numpy as np
import pytest
import scipy.sparse

import jsparse
from tests.helpers import (
    assert_close,
    build,
    entries_of,
)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", ["coo", "csr", "csc", "bsr", "dia", "dok", "lil"])
def test_every_scipy_format_comes_back(format, kind):
    dense = np.array([[0, 1.5, 0], [2, 0, -3]])
    x = jsparse.from_scipy(getattr(scipy.sparse, f"{format}_{kind}")(dense), capacity=9)
    back = jsparse.to_scipy(x)
    assert x.layout == back.format == ("coo" if format == "coo" else "csr")
    assert (back.nnz, back.toarray().tolist()) == (3, dense.tolist())


def test_scipy_input_is_left_alone_and_stored_zeros_stay():
    matrix = scipy.sparse.csr_array(([1.0, 0.0, 2.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    assert entries_of(jsparse.from_scipy(matrix)) == {(0, 0): 0, (0, 2): 3}
    assert matrix.indices.tolist() == [2, 0, 2]


def test_other_ranks_and_half_precision_export_as_coo():
    dense = np.arange(12.0).reshape(2, 3, 2) % 3
    for x in (jsparse.to_sparse_csr(dense), jsparse.to_sparse_coo(dense, 2).astype("bfloat16")):
        assert jsparse.to_scipy(x).toarray().tolist() == dense.tolist()
        assert_close(jsparse.from_scipy(jsparse.to_scipy(x)).to_dense(), dense)


def test_scipy_conversions_refuse_what_they_cannot_keep(x32):
    with pytest.raises(ValueError, match="from_scipy: matrix holds 1099511627776"):
        jsparse.from_scipy(scipy.sparse.csr_array(np.array([[2**40]])))
    with pytest.raises(TypeError, match="must be from scipy.sparse, got ndarray"):
        jsparse.from_scipy(np.eye(2))
    with pytest.raises(TypeError, match="to_scipy: x is traced"):
        jax.jit(jsparse.to_scipy)(build({0: 1}, (1,)))

"""Picks and joins against SciPy, at sizes that the kernels share among threads."""

import jax
import numpy as np
import pytest
import scipy.sparse

import jsparse
from tests.helpers import assert_canonical, on_cpu_backends
from tests.kernels.matrices import skewed

pytestmark = on_cpu_backends
SMALL = scipy.sparse.csr_array(np.array([[1.0, 0, 2], [0, 0, 0], [0, 3, 4]]))


@pytest.mark.extended
@pytest.mark.parametrize("layout", ["csr", pytest.param("coo", marks=pytest.mark.extended)])
def test_picks_and_joins(backend, layout):
    rng, a = np.random.default_rng(0), skewed(2000, 1100)
    a.data = 1 + rng.permutation(a.nnz).astype(float)
    rows, shuffled = rng.integers(0, 2000, 1500), rng.permutation(1100)
    columns = [shuffled, shuffled[:400], np.sort(shuffled[:400]), rng.integers(0, 1100, 1300)]
    x = jsparse.from_scipy(a.asformat(layout)).with_capacity(a.nnz + 70)

    @jax.jit
    def results(x, y, rows, columns):
        return [
            jsparse.take(x, rows, 0, capacity=3 * x.capacity),
            *(x[:, cols] for cols in columns),
            jsparse.select(x, x > a.nnz / 2),
            jsparse.triu(x, -100),
            *(jsparse.concatenate([x, x], axis) for axis in (0, 1)),
            jsparse.kron(x, y),
        ]

    expected = [
        a[rows],
        *(a[:, cols] for cols in columns),
        a.multiply(a > a.nnz / 2),
        scipy.sparse.triu(a, -100),
        *(join([a, a]) for join in (scipy.sparse.vstack, scipy.sparse.hstack)),
        scipy.sparse.kron(a, SMALL, "csr"),
    ]
    outs = results(x, jsparse.from_scipy(SMALL), rows, columns)
    for out, wanted in zip(outs, expected, strict=True):
        assert_canonical(out)
        assert out.nnz() == wanted.nnz
        assert (jsparse.to_scipy(out) != wanted).nnz == 0

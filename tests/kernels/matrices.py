"""Matrices that reach the corners of kernels, and SciPy's answers for them."""

import jax
import numpy as np
import scipy.sparse

import jsparse


def skewed(n_rows, n_cols, seed=0):
    """Empty rows, short rows, and full rows at the start, in the middle and at the end."""
    rng = np.random.default_rng(seed)
    mask = rng.random((n_rows, n_cols)) < rng.choice([0, 2 / n_cols, 0.1], (n_rows, 1))
    mask[[0, n_rows // 2, n_rows // 2 + 1, -1]] = True
    return scipy.sparse.csr_array(mask * rng.integers(1, 4, mask.shape).astype(float))


def small_integers(*shape, seed=0):
    """Exact in every dtype, and so are their float32 sums: any difference is a fault."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(float)


def all_products(x, left, right):
    return x @ right, (left.T @ x).T, jsparse.masked_matmul(left, right.T, x).data


def expected_products(matrix, left, right, capacity):
    rows, cols = matrix.tocoo().coords
    sampled = np.pad((left[rows] * right[cols]).sum(1), (0, capacity - matrix.nnz))
    return matrix @ right, matrix.T @ left, sampled


def assert_exact(actual, expected, dtype):
    for got, wanted in zip(actual, expected, strict=True):
        assert got.dtype == dtype
        np.testing.assert_array_equal(np.asarray(got, float), wanted.astype(dtype).astype(float))


def corrupted(x, seed):
    """`x` with a tenth of its indices replaced by wild ones, as a faulty caller might pass."""
    rng = np.random.default_rng(seed)
    wild = np.array([-1, -(2**31), 2**31 - 1, 10**6, 0, 1, *x.shape, x.capacity], np.int32)

    def corrupt(leaf):
        if leaf.dtype != np.int32 or leaf.shape == (2,):
            return leaf
        return np.where(rng.random(leaf.shape) < 0.1, rng.choice(wild, leaf.shape), leaf)

    return jax.tree.map(corrupt, x)

"""Matrices to solve with."""

import numpy as np
import scipy.sparse

import jsparse

METHODS = ["direct", "cg", "bicgstab", "gmres"]


def random_system(n=9, dtype=np.float64, *, hermitian=False, seed=0):
    """A dense matrix that is mostly zeros and well conditioned. Seeds differ in their patterns."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(n, n)) + 1j * rng.normal(size=(n, n))
    matrix = (numbers if np.dtype(dtype).kind == "c" else numbers.real) * (
        rng.random((n, n)) < 0.25
    )
    if hermitian:
        matrix = matrix + matrix.conj().T
    return (matrix + np.diag(2 + np.abs(matrix).sum(1))).astype(dtype)


def sparse(dense, layout="csr", capacity=None):
    convert = jsparse.to_sparse_csr if layout == "csr" else jsparse.to_sparse_coo
    return convert(dense, capacity=capacity)


def fixed_laplacian(side, rank=1):
    """The finite-difference Laplacian on a grid whose boundary is held at 0."""
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    matrix = line
    for _ in range(rank - 1):
        matrix = scipy.sparse.kronsum(matrix, line)
    return scipy.sparse.csr_array(matrix)


def floating_laplacian(side, weights, dtype):
    """The Laplacian of a weighted square grid, summed in `dtype` so that it is rounded."""
    edges = scipy.sparse.triu(fixed_laplacian(side, 2), 1).tocoo()
    edges.eliminate_zeros()
    rng = np.random.default_rng(side)
    edges.data = rng.uniform(*weights, edges.nnz).astype(dtype)
    adjacency = (edges + edges.T).tocsr()
    return (scipy.sparse.diags_array(adjacency @ np.ones(side**2, dtype)) - adjacency).tocsr()

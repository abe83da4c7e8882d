"""Ops that make a new pattern, and softmax. Patterns are traced, so no index work is spared."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

import jsparse
from benchmarks import graphblas
from benchmarks.peers import to_jax, to_torch, torch, torch_csr
from benchmarks.timing import Contender, Race, jitted

MOST_TERMS = 3e7  # Larger products need gigabytes.


def fingerprint(result: Any) -> Any:
    """Any library's matrix times a fixed vector, or its vector as a dense one."""
    if isinstance(result, jsparse.SparseArray):
        result = jsparse.to_scipy(result)
    elif getattr(result, "is_sparse_csr", False):
        buffers = result.values(), result.col_indices(), result.crow_indices()
        result = scipy.sparse.csr_array(tuple(one.numpy() for one in buffers), result.shape)
    elif not scipy.sparse.issparse(result):
        coo = result.to_sparse_coo().coalesce()
        result = scipy.sparse.coo_array((coo.values().numpy(), coo.indices().numpy()), coo.shape)
    return result.toarray() if result.ndim == 1 else result @ np.cos(np.arange(result.shape[1]))


def add_transpose(matrix: Any) -> Iterator[Contender]:
    mirror = matrix.T.tocsr()
    yield jitted("jsparse", jsparse.add, jsparse.from_scipy(matrix), jsparse.from_scipy(mirror))
    yield Contender("scipy", lambda: matrix + mirror)
    yield from graphblas.add(matrix, mirror)
    if torch:
        a, b = torch_csr(matrix), torch_csr(mirror)
        yield Contender("torch", lambda: a + b)


def transpose(matrix: Any) -> Iterator[Contender]:
    yield jitted("jsparse", jsparse.transpose, jsparse.from_scipy(matrix))
    yield Contender("scipy", lambda: matrix.T.tocsr())
    yield from graphblas.transpose(matrix)


def from_shuffled_coo(matrix: Any) -> Iterator[Contender]:
    coo, order = matrix.tocoo(), np.random.default_rng(0).permutation(matrix.nnz)
    indices, values = np.stack([axis[order] for axis in coo.coords]), coo.data[order]

    def build(indices: Any, values: Any) -> Any:
        return jsparse.sparse_coo_tensor(indices, values, matrix.shape).to_sparse_csr()

    yield jitted("jsparse", build, *to_jax(indices, values))
    shuffled = scipy.sparse.coo_array((values, tuple(indices)), matrix.shape)
    yield Contender("scipy", shuffled.tocsr)


def softmax(matrix: Any) -> Iterator[Contender]:
    yield jitted("jsparse", jsparse.nn.functional.softmax, jsparse.from_scipy(matrix))
    if torch:
        indices, values = to_torch(np.stack(matrix.tocoo().coords).astype(np.int64), matrix.data)
        coo = torch.sparse_coo_tensor(indices, values, matrix.shape).coalesce()
        yield Contender("torch", lambda: torch.sparse.softmax(coo, 1))


def _square_by_peers(matrix: Any) -> Iterator[Contender]:
    yield Contender("scipy", lambda: matrix @ matrix)
    yield from graphblas.square(matrix)
    if torch:
        theirs = torch_csr(matrix)
        yield Contender("torch", lambda: theirs @ theirs)


def square(matrix: Any) -> Iterator[Contender]:
    a = jsparse.from_scipy(matrix)
    capacity = (a @ a).capacity
    yield jitted("jsparse", lambda a: jsparse.matmul(a, a, capacity=capacity), a)
    yield from _square_by_peers(matrix)


def square_with_plan(matrix: Any) -> Iterator[Contender]:
    a = jsparse.from_scipy(matrix)
    yield jitted(
        "jsparse", lambda a, plan: jsparse.matmul(a, a, plan=plan), a, jsparse.matmul_plan(a, a)
    )
    yield from _square_by_peers(matrix)


def races(options: Any) -> Iterator[Race]:
    for name, matrix in options.matrices.items():
        works = [transpose, from_shuffled_coo, softmax]
        if matrix.shape[0] == matrix.shape[1]:
            terms = np.diff(matrix.indptr)[matrix.indices].sum()
            works += [add_transpose, square, square_with_plan][: 3 if terms < MOST_TERMS else 1]
        for work in works:
            if options.wants(work.__name__):
                contenders = list(work(matrix))
                for contender in contenders:
                    contender.read = lambda out, read=contender.read: fingerprint(read(out))
                followed = "scipy" if work in (transpose, add_transpose) else None
                yield Race(work.__name__, name, contenders, followed=followed)

"""Picking, selecting, joining and reducing, beside SciPy. Patterns and indices are traced.

Where SciPy has several ways, the fastest stands for it, even if it leaves its result unsorted.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

import jsparse
from benchmarks.peers import to_jax
from benchmarks.structure import fingerprint
from benchmarks.timing import Contender, Race, jitted

BIDIAGONAL = scipy.sparse.csr_array(np.float32(np.eye(4) - np.eye(4, k=1)))


def tenth_of_rows(matrix: Any, a: Any) -> Iterator[Contender]:
    rows = np.random.default_rng(0).permutation(matrix.shape[0])[: matrix.shape[0] // 10]
    take = functools.partial(jsparse.take, axis=0, capacity=a[rows].capacity)
    yield jitted("jsparse", take, a, *to_jax(rows.astype(np.int32)))
    yield Contender("scipy", lambda: matrix[rows])


def permute(matrix: Any, a: Any) -> Iterator[Contender]:
    rows, cols = (np.random.default_rng(0).permutation(np.int32(range(n))) for n in matrix.shape)
    yield jitted("jsparse", lambda a, rows, cols: a[rows][:, cols], a, *to_jax(rows, cols))
    yield Contender("scipy", lambda: matrix[rows][:, cols])


def select(matrix: Any, a: Any) -> Iterator[Contender]:
    def by_zeroing() -> Any:
        buffers = matrix.data * (matrix.data > 1), matrix.indices.copy(), matrix.indptr.copy()
        out = scipy.sparse.csr_array(buffers, matrix.shape)
        out.eliminate_zeros()
        return out

    yield jitted("jsparse", lambda a: jsparse.select(a, a > 1), a)
    yield Contender("scipy", by_zeroing)


def triu(matrix: Any, a: Any) -> Iterator[Contender]:
    yield jitted("jsparse", jsparse.triu, a)
    yield Contender("scipy", lambda: scipy.sparse.triu(matrix))


def concatenate_rows(matrix: Any, a: Any) -> Iterator[Contender]:
    yield jitted("jsparse", jsparse.concatenate, [a, a.copy()])
    yield Contender("scipy", functools.partial(scipy.sparse.vstack, [matrix, matrix.copy()]))


def concatenate_columns(matrix: Any, a: Any) -> Iterator[Contender]:
    yield jitted("jsparse", lambda parts: jsparse.concatenate(parts, 1), [a, a.copy()])
    yield Contender("scipy", functools.partial(scipy.sparse.hstack, [matrix, matrix.copy()]))


def row_maxima(matrix: Any, a: Any) -> Iterator[Contender]:
    yield jitted("jsparse", lambda a: a.max(axis=1), a)
    yield Contender("scipy", lambda: matrix.max(axis=1))


def kron(matrix: Any, a: Any) -> Iterator[Contender]:
    yield jitted("jsparse", jsparse.kron, a, jsparse.from_scipy(BIDIAGONAL))
    yield Contender("scipy", lambda: scipy.sparse.kron(matrix, BIDIAGONAL))


WORKS = [
    tenth_of_rows,
    permute,
    select,
    triu,
    concatenate_rows,
    concatenate_columns,
    row_maxima,
    kron,
]


def races(options: Any) -> Iterator[Race]:
    for name, matrix in options.matrices.items():
        for work in WORKS:
            if options.wants(work.__name__):
                contenders = list(work(matrix, jsparse.from_scipy(matrix)))
                for contender in contenders:
                    contender.read = fingerprint
                yield Race(work.__name__, name, contenders)

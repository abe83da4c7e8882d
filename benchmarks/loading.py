"""Building arrays from host data outside `jit`, as a data loader and a finite-element code do."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

import jsparse
from benchmarks.structure import fingerprint
from benchmarks.timing import Contender, Race

NODES, CAPACITY, TRIPLETS = 2000, 2048, 2 * 10**6


def loader() -> Iterator[Contender]:
    """Each batch has another number of edges, from 1,500 to 2,000."""
    rng = np.random.default_rng(0)
    batches = [rng.integers(0, NODES, (2, count)) for count in range(1500, 2001)]

    def ours(edges: np.ndarray) -> Any:
        return jsparse.from_edges(edges, num_nodes=NODES, capacity=CAPACITY).block_until_ready()

    def theirs(edges: np.ndarray) -> Any:
        ones = np.ones(edges.shape[1], np.float32)
        return scipy.sparse.coo_array((ones, edges), (NODES, NODES)).tocsr()

    for name, build in (("jsparse", ours), ("scipy", theirs)):
        turns = itertools.cycle(batches)
        yield Contender(name, lambda build=build, turns=turns: build(next(turns)), fingerprint)


def shuffled(count: int) -> np.ndarray:
    """Twenty entries in a row on average, in no order and with few duplicates."""
    return np.random.default_rng(0).integers(0, max(count // 20, 1), (2, count))


def mesh(count: int) -> np.ndarray:
    """The 4 x 4 matrix of each element of a square mesh, element by element."""
    side = max(math.isqrt(count // 16), 1)
    corner = np.add.outer(np.arange(side) * (side + 1), np.arange(side)).ravel()
    nodes = corner[:, None] + [0, 1, side + 1, side + 2]
    return np.stack([np.repeat(nodes, 4, 1).ravel(), np.tile(nodes, 4).ravel()])


def assembly(indices: np.ndarray) -> Iterator[Contender]:
    """Both end with sorted CSR that has its duplicates summed."""
    values = np.random.default_rng(0).random(indices.shape[1], np.float32)
    shape = (int(indices.max()) + 1,) * 2

    def ours() -> Any:
        return jsparse.sparse_coo_tensor(indices, values, shape).to_sparse_csr().block_until_ready()

    def theirs() -> Any:
        return scipy.sparse.coo_array((values, tuple(indices)), shape).tocsr()

    yield Contender("jsparse", ours, fingerprint)
    yield Contender("scipy", theirs, fingerprint)


def races(options: Any) -> Iterator[Race]:
    if options.wants("loader"):
        yield Race("loader", "about 2,000 edges", list(loader()))
    if options.wants("assembly"):
        for order, dtype in itertools.product((shuffled, mesh), (np.int32, np.int64)):
            indices = order(int(TRIPLETS * options.scale)).astype(dtype)
            yield Race("assembly", f"{order.__name__} {indices.dtype}", list(assembly(indices)))

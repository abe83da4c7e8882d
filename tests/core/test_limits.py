"""Input past a limit is refused at once, before anything of its size is allocated."""

import tracemalloc

import jax
import numpy as np
import pytest
import scipy.sparse

import jsparse
from jsparse import masks
from jsparse.nn import functional
from tests.helpers import build

PAST, TOP = 2**31, 2**31 - 1


def repeated(value, *shape):
    """A huge array that takes no memory."""
    return np.broadcast_to(value, shape)


def matrix(shape=(2, 2)):
    return build({(0,) * len(shape): 1}, shape)


def voxels(extent=100, count=1):
    sites = np.stack([np.zeros(count, int), *np.unravel_index(np.arange(count), (100,) * 3)])
    return jsparse.sparse_coo_tensor(sites, np.ones((count, 1)), (1, *[extent] * 3, 1))


def traced(function, x, capacity):
    return jax.eval_shape(lambda x: function(x.with_capacity(capacity)), x)


CASES = {
    "the length of indices is 2147483648": lambda: jsparse.sparse_coo_tensor(
        repeated(0, 1, PAST), repeated(1.0, PAST)
    ),
    "the length of cols is 2147483648": lambda: jsparse.sparse_csr_tensor(
        [0, 1], repeated(0, PAST), repeated(1.0, PAST)
    ),
    "the length of edges is": lambda: jsparse.from_edges(repeated(0, 2, PAST)),
    "from_edges: the length": lambda: jsparse.from_edges((repeated(0, PAST), repeated(0, PAST))),
    "the length of values is": lambda: jsparse.sparse_coo_tensor([[0]], repeated(1.0, PAST)),
    "the number of points is": lambda: jsparse.voxelize(repeated(1.0, PAST, 3), voxel_size=1),
    "shard_rows: the number of rows": lambda: jsparse.distributed.shard_rows(
        scipy.sparse.coo_array((PAST, 2)), jax.sharding.Mesh(jax.devices(), "d"), "d"
    ),
    "with_capacity: capacity is 2147483648": lambda: matrix().with_capacity(PAST),
    "sparse_coo_tensor: a sparse axis": lambda: matrix((2, PAST)),
    "reshape: a sparse axis": lambda: matrix((2**16, 2**16)).reshape(-1),
    "from_scipy: a sparse axis": lambda: jsparse.from_scipy(scipy.sparse.csc_array((PAST, 2))),
    "to_sparse_coo: the number of sites": lambda: jsparse.to_sparse_coo(repeated(1.0, 2, 2**30)),
    "to_sparse_csr: the number of sites": lambda: jsparse.to_sparse_csr(repeated(1.0, 2, 2**30)),
    "to_sparse_csr: the number of rows": lambda: matrix((2**16, 2**16, 2)).to_sparse_csr(),
    "add: the sum of the capacities": lambda: traced(lambda x: x + x.T, matrix(), 2**30),
    "causal: the number of entries": lambda: masks.causal(TOP),
    "sliding_window: the number of entries": lambda: masks.sliding_window(TOP, 256),
    "block: the number of entries": lambda: masks.block(10**9, 512),
    "global_tokens: the number of entries": lambda: masks.global_tokens(TOP, 10**9),
    "has 35937 taps": lambda: functional.neighbour_table(voxels(), 33, submanifold=True),
    "a table of 29791 taps for 80000 sites": lambda: functional.neighbour_table(
        voxels(count=80_000), 31, submanifold=True
    ),
    "a table of 27 taps for 100000000 sites": lambda: functional.max_pool3d(
        voxels(), 3, capacity=10**8
    ),
    "an axis with its padding": lambda: functional.neighbour_table(voxels(), 3, padding=2**30),
    "the padded grid has": lambda: functional.neighbour_table(voxels(2**21), 3, submanifold=True),
}


@pytest.mark.parametrize("message", CASES)
def test_refused_before_allocating(message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"{message}.*the limit is"):
            CASES[message]()
        assert tracemalloc.get_traced_memory()[1] < 32e6
    finally:
        tracemalloc.stop()

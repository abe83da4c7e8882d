"""Host data to build from, of any size."""

import numpy as np
import scipy.sparse


def edges(count, nodes=2000):
    return np.random.default_rng(count).integers(0, nodes, (2, count))


def matrix(count, format="coo"):
    return scipy.sparse.coo_array((np.ones(count), edges(count)), (2000, 2000)).asformat(format)

"""One step through every family of native kernels, at sizes that they share among threads.

As a program, it pins itself to one core and prints a digest of the results.
"""

import hashlib
import os

if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # Before JAX starts its threads.

import jax
import numpy as np

import jsparse
from jsparse.nn import functional
from tests.kernels.matrices import skewed


def inputs():
    rng = np.random.default_rng(0)
    a = jsparse.from_scipy(skewed(900, 900) / 7, np.float32)
    sites = np.stack(np.nonzero(rng.random((1, 40, 40, 40)) < 0.2))
    features, x, weight = (
        rng.standard_normal(shape, np.float32)
        for shape in ((sites.shape[1], 8), (900, 24), (3, 3, 3, 8, 8))
    )
    return a, x, jsparse.sparse_coo_tensor(sites, features, (1, 40, 40, 40, 8)), weight


def results(a, x, voxels, weight):
    heads = x.reshape(1, 900, 2, 12).swapaxes(1, 2)
    scores = functional.softmax(functional.edge_scores(x[:, :3], x[:, 3:6], a), axis=1)
    return [
        a @ x,
        a @ x[:, 0],
        (a + a.T).data,
        jsparse.matmul(a, a, capacity=900**2).data,
        functional.softmax(a).data,
        functional.attention(heads, heads, heads, a),
        functional.aggregate(scores, x.reshape(900, 3, 8)),
        functional.subm_conv3d(voxels, weight).data,
        functional.conv3d(voxels, weight, stride=2).data,
        functional.subm_conv3d(voxels, weight[..., :1, :], groups=8).data,
        functional.max_pool3d(voxels, 3, 2).data,
        functional.avg_pool3d(voxels, 3, 2).data,
    ]


@jax.jit
def step(a, x, voxels, weight):
    """The results, and their pullback of themselves."""

    def of_values(values, x, features, weight):
        return results(a.with_values(values), x, voxels.with_values(features), weight)

    outs, pullback = jax.vjp(of_values, a.data, x, voxels.data, weight)
    return outs, pullback(outs)


def digest(tree):
    arrays = list(map(np.asarray, jax.tree.leaves(tree)))
    assert all(np.isfinite(array).all() and array.any() for array in arrays)
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


if __name__ == "__main__":
    print(digest(step(*inputs())))

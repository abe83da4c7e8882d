import numpy as np

import jsparse
from tests.samples.sample import Masked, Sample, Sparse


def transposed(x, perm):
    return Sample(
        "transpose",
        (x,),
        lambda x: jsparse.transpose(x, perm),
        lambda x: Masked(x.dense.transpose(perm), x.stored.transpose(perm)),
        str(perm),
    )


def reshaped(layout, shape):
    def reference(x):
        return Masked(x.dense.reshape(shape), x.stored.reshape(shape))

    return Sample(
        "reshape", (Sparse(layout),), lambda x: jsparse.reshape(x, shape), reference, str(shape)
    )


def sliced(layout, key, *arguments):
    def reference(x):
        return Masked(x.dense[key], x.stored[key])

    return Sample("slice", (Sparse(layout),), lambda x: jsparse.slice(x, *arguments), reference)


SAMPLES = [
    reshaped("coo", (2, -1, 2)),
    reshaped("hybrid", (8, 3)),
    reshaped("csr", (2, 5, 2)),
    reshaped("batched_csr", (10, 6)),
    sliced("coo", np.s_[1:, :-1], [0, 1], [1, 0], [9, -1]),
    sliced("hybrid", np.s_[2:, :, :1], [-1, 0], [0, -2], [1, 4]),
    sliced("csr", np.s_[:, 1:4], [1], [1], [4]),
    sliced("batched_csr", np.s_[1:, 1:3], [0, 1], [1, 1], [3, 3]),
    transposed(Sparse("coo", (3, 4, 2)), (2, 0, 1)),
    transposed(Sparse("csr"), (1, 0)),
    transposed(Sparse("batched_csr"), (0, -1, 1)),
    transposed(Sparse("batched_csr"), (2, 0, 1)),
    transposed(Sparse("hybrid"), (1, 0, 2)),
    transposed(Sparse("hybrid", (3, 4, 2, 3), dense_dim=2), (1, 3, 0, 2)),
]

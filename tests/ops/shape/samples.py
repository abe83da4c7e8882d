import jsparse
from tests.generic.sample import Masked, Sample, Sparse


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


SAMPLES = [
    reshaped("coo", (2, -1, 2)),
    reshaped("hybrid", (8, 3)),
    reshaped("csr", (2, 5, 2)),
    reshaped("batched_csr", (10, 6)),
    transposed(Sparse("coo", (3, 4, 2)), (2, 0, 1)),
    transposed(Sparse("csr"), (1, 0)),
    transposed(Sparse("batched_csr"), (0, -1, 1)),
    transposed(Sparse("batched_csr"), (2, 0, 1)),
    transposed(Sparse("hybrid"), (1, 0, 2)),
    transposed(Sparse("hybrid", (3, 4, 2, 3), dense_dim=2), (1, 3, 0, 2)),
]

import numpy as np

import jsparse
from tests.generic.sample import Masked, Sample, Sparse


def sliced(layout, key, *arguments):
    def reference(x):
        return Masked(x.dense[key], x.stored[key])

    return Sample("slice", (Sparse(layout),), lambda x: jsparse.slice(x, *arguments), reference)


SAMPLES = [
    sliced("coo", np.s_[1:, :-1], [0, 1], [1, 0], [9, -1]),
    sliced("hybrid", np.s_[2:, :, :1], [-1, 0], [0, -2], [1, 4]),
    sliced("csr", np.s_[:, 1:4], [1], [1], [4]),
    sliced("batched_csr", np.s_[1:, 1:3], [0, 1], [1, 1], [3, 3]),
]

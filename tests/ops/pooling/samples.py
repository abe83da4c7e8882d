import jax.numpy as jnp
import numpy as np

from jsparse.nn import functional
from tests.generic.sample import Sample, Sparse
from tests.ops.convolution.samples import VOLUME, covered, on_sites


def max_pooled(x):
    """Windows of (2, 2, 1) with stride 1."""
    lowest = jnp.where(x.stored, x.dense, -9)
    largest = jnp.maximum(lowest[:, 1:], lowest[:, :-1])
    largest = jnp.maximum(largest[:, :, 1:], largest[:, :, :-1])
    return on_sites(largest, covered(x.stored, (2, 2, 1), (1, 1, 1), "VALID", None))


def globally(reduce):
    def reference(x):
        if reduce == "max":
            return jnp.where(x.stored, x.dense, -9).max((1, 2)) * x.stored.any((1, 2))
        return x.dense.sum((1, 2)) / np.maximum(x.stored.sum((1, 2)), 1)

    x = Sparse("hybrid", (3, 3, 2, 2))
    return Sample(
        "global_pool", (x,), lambda x: functional.global_pool(x, reduce), reference, reduce
    )


SAMPLES = [
    Sample("max_pool3d", (VOLUME,), lambda x: functional.max_pool3d(x, (2, 2, 1), 1), max_pooled),
    globally("mean"),
    globally("max"),
]

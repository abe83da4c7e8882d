import jax.numpy as jnp
import numpy as np

from jsparse.nn import functional
from tests.generic.sample import Sample, Sparse
from tests.ops.convolution.samples import IMAGE, VOLUME, covered, on_sites


def pool(op, x, size, divisor=None):
    """Windows have stride 1, so they overlap."""
    options = {"divisor_override": divisor} if divisor else {}

    def under_taps(dense):
        extents = np.array(dense.shape[1:-1]) - size + 1
        corners = map(np.array, np.ndindex(size))
        return jnp.stack([dense[:, *map(slice, at, at + extents)] for at in corners])

    def reference(x):
        terms, stored = under_taps(x.dense), under_taps(x.stored)
        if op.startswith("max"):
            pooled = jnp.where(stored, terms, -9).max(0)
        else:
            pooled = terms.sum(0) / (divisor or jnp.maximum(stored.sum(0), 1))
        return on_sites(pooled, covered(x.stored, size, (1,) * len(size), "VALID", None))

    def call(x):
        return getattr(functional, op)(x, size, 1, **options)

    return Sample(op, (x,), call, reference, *["divisor"] * bool(divisor))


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
    pool("max_pool3d", VOLUME, (2, 2, 1)),
    pool("max_pool2d", IMAGE, (3, 2)),
    pool("avg_pool3d", VOLUME, (2, 2, 1)),
    pool("avg_pool2d", IMAGE, (3, 2)),
    pool("avg_pool2d", IMAGE, (2, 2), divisor=3),
    globally("mean"),
    globally("max"),
]

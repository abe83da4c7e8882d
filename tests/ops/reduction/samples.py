import jax.numpy as jnp

import jsparse
from tests.generic.sample import Masked, Sample, Sparse


def summed(layout, axis, keepdim=False, is_dense=False):
    def reference(x):
        total = x.dense.sum(axis, keepdims=keepdim)
        return total if is_dense else Masked(total, x.stored.any(axis, keepdims=keepdim))

    def call(x):
        return jsparse.sum(x, axis, keepdim=keepdim)

    return Sample("sum", (Sparse(layout),), call, reference, f"{axis}-{keepdim}")


def softmax(layout, axis):
    def reference(x):
        weights = jnp.where(x.stored, jnp.exp(x.dense), 0)
        totals = weights.sum(axis, keepdims=True) + ~x.stored.any(axis, keepdims=True)
        return Masked(weights / totals, x.stored)

    def call(x):
        return jsparse.nn.functional.softmax(x, axis)

    return Sample("softmax", (Sparse(layout),), call, reference, str(axis))


SAMPLES = [
    summed("coo", None, is_dense=True),
    summed("csr", 0),
    summed("batched_csr", (0, -1), keepdim=True),
    summed("hybrid", (0, 2)),
    summed("hybrid", (0, 1), is_dense=True),
    softmax("csr", -1),
    softmax("coo", 0),
    softmax("batched_csr", 2),
    softmax("hybrid", 1),
    softmax("hybrid", -1),
]

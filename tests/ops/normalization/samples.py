import jax
import jax.numpy as jnp
import numpy as np

from jsparse.nn import functional
from tests.generic.sample import Dense, Masked, Sample, Sparse
from tests.ops.convolution.samples import IMAGE, on_sites


def normalized(x, scale, bias):
    def mean(terms):
        return jnp.where(x.stored, terms, 0).sum((0, 1, 2)) / np.maximum(x.stored[..., 0].sum(), 1)

    centred = x.dense - mean(x.dense)
    return on_sites(centred / jnp.sqrt(mean(centred**2) + 1e-5) * scale + bias, x.stored)


def batch_norm(x, scale, bias):
    return functional.batch_norm(x, np.zeros(2), np.ones(2), scale, bias, training=True)[0]


def sync_batch_norm(x, scale, bias):
    """Two copies of a batch have the statistics of one."""

    def on_device(values):
        args = x.with_values(values), np.zeros(2), np.ones(2), scale, bias
        return functional.sync_batch_norm(*args, training=True, axis_name="copies")[0].data

    return x.with_values(jax.vmap(on_device, axis_name="copies")(jnp.stack([x.data] * 2))[0])


def log_softmax(layout, axis, is_redundant=False):
    def reference(x):
        weights = jnp.where(x.stored, jnp.exp(x.dense), 0)
        totals = weights.sum(axis, keepdims=True) + ~x.stored.any(axis, keepdims=True)
        return Masked(jnp.where(x.stored, x.dense - jnp.log(totals), 0), x.stored)

    def call(x):
        return functional.log_softmax(x, axis)

    args = (Sparse(layout),)
    return Sample("log_softmax", args, call, reference, str(axis), is_redundant=is_redundant)


SAMPLES = [
    log_softmax("csr", -1),
    log_softmax("coo", 0),
    log_softmax("batched_csr", 2, is_redundant=True),
    log_softmax("hybrid", 1),
    log_softmax("hybrid", -1),
    Sample("batch_norm", (IMAGE, Dense((2,)), Dense((2,))), batch_norm, normalized),
    Sample("sync_batch_norm", (IMAGE, Dense((2,)), Dense((2,))), sync_batch_norm, normalized),
]

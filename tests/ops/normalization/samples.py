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


def rectified(x, scale, bias):
    out = normalized(x, scale, bias)
    return on_sites(jnp.maximum(out.dense, 0), x.stored)


def with_running_statistics(x, mean, scale, bias):
    variance = np.full(2, 4.0)
    return functional.relu(functional.batch_norm(x, mean, variance, scale, bias, training=False)[0])


def by_running_statistics(x, mean, scale, bias):
    return on_sites(jnp.maximum((x.dense - mean) / np.sqrt(4 + 1e-5) * scale + bias, 0), x.stored)


def by_site(x, scale, bias):
    centred = x.dense - x.dense.mean(-1, keepdims=True)
    deviation = jnp.sqrt(x.dense.var(-1, keepdims=True) + 0.1)
    return on_sites(centred / deviation * scale + bias, x.stored)


def by_sample(x, scale, bias):
    def mean(terms):
        counts = np.maximum(x.stored.sum((1, 2), keepdims=True), 1)
        return jnp.where(x.stored, terms, 0).sum((1, 2), keepdims=True) / counts

    centred = x.dense - mean(x.dense)
    return on_sites(centred / jnp.sqrt(mean(centred**2) + 0.1) * scale + bias, x.stored)


def spread(x, rows):
    stored = x.stored.any(-1, keepdims=True) if x.stored.ndim == 4 else x.stored[..., None]
    return on_sites(jnp.broadcast_to(rows[:, None, None], (*stored.shape[:3], 3)), stored)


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


AFFINE = IMAGE, Dense((2,)), Dense((2,))
ROWS = Dense((IMAGE.shape[0], 3))
SAMPLES = [
    log_softmax("csr", -1),
    log_softmax("coo", 0),
    log_softmax("batched_csr", 2, is_redundant=True),
    log_softmax("hybrid", 1),
    log_softmax("hybrid", -1),
    Sample("batch_norm", AFFINE, batch_norm, normalized),
    Sample("batch_norm", AFFINE, lambda *a: functional.relu(batch_norm(*a)), rectified, "relu"),
    Sample(
        "batch_norm",
        (*AFFINE, Dense((2,))),
        with_running_statistics,
        by_running_statistics,
        "running",
    ),
    Sample("sync_batch_norm", AFFINE, sync_batch_norm, normalized),
    Sample("layer_norm", AFFINE, lambda *a: functional.layer_norm(*a, 0.1), by_site),
    Sample("instance_norm", AFFINE, lambda *a: functional.instance_norm(*a, 0.1), by_sample),
    Sample("broadcast", (IMAGE, ROWS), functional.broadcast, spread),
    Sample("broadcast", (Sparse("coo", IMAGE.shape[:3]), ROWS), functional.broadcast, spread),
]

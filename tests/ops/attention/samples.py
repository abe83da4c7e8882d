import dataclasses

import jax
import jax.numpy as jnp

from gpu_checks.references import dropout_factors
from jsparse.nn import functional
from tests.generic.sample import Dense, Sample, Sparse


def dense_softmax(query, key, allowed, scale=None, bias=0):
    scores = query @ key.mT * (scale or query.shape[-1] ** -0.5) + bias
    # The gradient of max looks for equal scores, which XLA may recompute with other rounding.
    peaks = jax.lax.stop_gradient(scores).max(-1, keepdims=True)
    terms = jnp.exp(jnp.where(allowed, scores - peaks, -jnp.inf))
    return terms / (terms.sum(-1, keepdims=True) + ~allowed.any(-1, keepdims=True))


def attention(mask, batch, heads):
    def reference(query, key, value, mask):
        allowed = mask.stored.reshape(batch, heads, 4, 5) if mask.stored.ndim == 3 else mask.stored
        return dense_softmax(query, key, allowed) @ value

    inputs = [Dense((batch, heads, *shape), (-1, 1)) for shape in ((4, 3), (5, 3), (5, 2))]
    return Sample("attention", (*inputs, mask), functional.attention, reference)


def with_every_extra():
    """Dropout, grouped heads, and a hybrid mask."""

    def call(*args):
        return functional.attention(*args, dropout_rate=0.25, dropout_key=jax.random.key(0))

    def reference(query, key, value, mask):
        with jax.ensure_compile_time_eval():
            factors = dropout_factors(jax.random.key(0), 0.25, (1, 4, 4, 3))
        key, value = (jnp.repeat(x, 2, axis=1) for x in (key, value))
        return (dense_softmax(query, key, mask.stored[..., 0]) * factors) @ value

    inputs = [Dense((1, *shape), (-1, 1)) for shape in ((4, 4, 3), (2, 3, 3), (2, 3, 2))]
    return Sample("attention", (*inputs, Sparse("hybrid")), call, reference)


SAMPLES = [
    attention(Sparse("csr"), 2, 2),
    attention(Sparse("batched_csr"), 1, 3),
    dataclasses.replace(attention(Sparse("coo"), 1, 1), is_redundant=True),
    with_every_extra(),
]

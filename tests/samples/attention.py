import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jsparse.nn import functional
from tests.samples.sample import Dense, Masked, Sample, Sparse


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


def edge_scores(layout, heads):
    def reference(rows, cols, mask):
        stored = mask.stored[..., 0] if layout == "hybrid" else mask.stored
        stored = np.broadcast_to(stored.reshape(4, 5, *[1] * len(heads)), (4, 5, *heads))
        return Masked(jnp.where(stored, rows[:, None] + cols, 0), stored)

    mask = Sparse(layout, (4, 5, 1) if layout == "hybrid" else (4, 5))
    return Sample(
        "edge_scores",
        (Dense((4, *heads)), Dense((5, *heads)), mask),
        functional.edge_scores,
        reference,
    )


SAMPLES = [
    attention(Sparse("csr"), 2, 2),
    attention(Sparse("batched_csr"), 1, 3),
    dataclasses.replace(attention(Sparse("coo"), 1, 1), is_redundant=True),
    edge_scores("csr", (2,)),
    edge_scores("coo", ()),
    dataclasses.replace(edge_scores("hybrid", (2,)), is_redundant=True),
    Sample(
        "aggregate",
        (Sparse("hybrid"), Dense((3, 2, 5))),
        functional.aggregate,
        lambda weights, features: jnp.einsum("mnh,nhd->mhd", weights.dense, features),
    ),
]

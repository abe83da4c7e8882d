import dataclasses

import jax.numpy as jnp
import numpy as np

from jsparse.nn import functional
from tests.generic.sample import Dense, Masked, Sample, Sparse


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

import dataclasses

import jax.numpy as jnp
import numpy as np

from jsparse.graph import Graph
from jsparse.nn import functional
from tests.generic.sample import Dense, Masked, Sample, Sparse, reduce_stored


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


def named(message, reduce, a, row):
    """The matrix `a` is the graph, and its values are the features of the edges."""

    def call(a, src):
        edge = None if message == "copy" else a.data
        return Graph.from_sparse(a).propagate(message, src, edge=edge, reduce=reduce)

    def reference(a, src):
        missing = tuple(range(2, 2 + len(row) - (a.dense.ndim - 2)))
        s, e = src[:, None], jnp.expand_dims(a.dense, missing)
        terms = {"copy": s + 0 * e, "mul": s * e, "add": s + e}[message]
        return reduce_stored(terms, np.expand_dims(a.stored, missing), reduce, axis=0)

    return Sample("Graph.propagate", (a, Dense((4, *row))), call, reference, f"{message}-{reduce}")


def own_message(s, d, e, weight):
    """It is NaN where `e` is 0, as padding is, and so is its derivative."""
    return jnp.tanh((s - d) @ weight) * jnp.sqrt(e * e) / e


OWN_ARGUMENTS = Sparse("hybrid", domain=(0.5, 2)), Dense((4, 3)), Dense((3, 3)), Dense((3, 2))


def all_own_messages(a, src, dst, weight):
    return own_message(src[:, None], dst, jnp.where(a.stored, a.dense, 1), weight) * a.dense


def own(reduce):
    def call(a, src, dst, weight):
        def message(s, d, e):
            return own_message(s, d, e, weight) * e

        return Graph.from_sparse(a).propagate(message, src, dst, a.data, reduce)

    def reference(a, *dense):
        return reduce_stored(all_own_messages(a, *dense), a.stored, reduce, axis=0)

    return Sample("Graph.propagate", OWN_ARGUMENTS, call, reference, f"function-{reduce}")


def map_edges(a, src, dst, weight):
    def function(s, d, e):
        return own_message(s, d, e, weight) * e

    return a.with_values(Graph.from_sparse(a).map_edges(function, src, dst, a.data))


def softmax_by_columns(a):
    weights = jnp.where(a.stored, jnp.exp(a.dense), 0)
    return Masked(weights / jnp.where(a.stored.any(0), weights.sum(0), 1), a.stored)


HEADS = Sparse("hybrid", (4, 3, 2, 1), dense_dim=2)
SAMPLES = [
    named("mul", "sum", Sparse("hybrid"), (2,)),
    named("mul", "mean", Sparse("csr"), (3,)),
    named("mul", "mean", HEADS, (2, 3)),
    named("mul", "max", HEADS, (2, 3)),
    named("mul", "min", Sparse("hybrid"), (2,)),
    named("add", "max", Sparse("hybrid"), (2,)),
    named("add", "sum", Sparse("coo"), (3,)),
    named("copy", "max", Sparse("coo"), (3,)),
    own("sum"),
    own("max"),
    Sample(
        "Graph.map_edges",
        OWN_ARGUMENTS,
        map_edges,
        lambda a, *dense: Masked(all_own_messages(a, *dense), a.stored),
    ),
    Sample(
        "Graph.softmax",
        (Sparse("hybrid"),),
        lambda a: a.with_values(Graph.from_sparse(a).softmax(a.data)),
        softmax_by_columns,
    ),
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

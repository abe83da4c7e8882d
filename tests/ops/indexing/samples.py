import jax.numpy as jnp
import numpy as np

import jsparse
from tests.generic.sample import SHAPES, Dense, Masked, Sample, Sparse


def sliced(layout, key, *arguments):
    def reference(x):
        return Masked(x.dense[key], x.stored[key])

    return Sample("slice", (Sparse(layout),), lambda x: jsparse.slice(x, *arguments), reference)


def like_numpy(op, layout, *arguments):
    def reference(x):
        dense = getattr(jnp, op)(x.dense, *arguments)
        if op in ("diagonal", "trace"):
            return dense
        return Masked(dense, getattr(np, op)(x.stored, *arguments))

    def call(x):
        return getattr(jsparse, op)(x, *arguments)

    return Sample(op, (Sparse(layout),), call, reference, "-".join(map(str, arguments[-1:])))


def keeping(op, args, call, flags, note=""):
    def reference(x, *others):
        keep = x.stored & flags(x, *others)
        return Masked(jnp.where(keep, x.dense, 0), keep)

    return Sample(op, args, call, reference, note, keeps_known_pattern=False)


def positive(layout):
    return keeping(
        "select", (Sparse(layout),), lambda x: jsparse.select(x, x > 0), lambda x: x.dense > 0
    )


def without_zeros(layout):
    def call(x):
        return jsparse.eliminate_zeros(jsparse.nn.functional.relu(x))

    def reference(x):
        dense = jnp.maximum(x.dense, 0)
        keep = (dense > 0).any(-1, keepdims=True) if layout == "hybrid" else dense > 0
        return Masked(dense, jnp.broadcast_to(keep, dense.shape))

    return Sample("eliminate_zeros", (Sparse(layout),), call, reference, keeps_known_pattern=False)


def largest(layout, k, axis):
    def flags(x):
        scores = jnp.where(x.stored, -x.dense, jnp.inf)
        return jnp.argsort(jnp.argsort(scores, axis), axis).reshape(scores.shape) < k

    return keeping("top_k", (Sparse(layout),), lambda x: jsparse.top_k(x, k, axis), flags)


def rewired(layout):
    def call(weight, x, g):
        count = jnp.clip(weight.nnz(), 0, 3)
        return jsparse.rewire(weight, count, inputs=x, cotangents=g)[0]

    def largest(scores, allowed, k):
        order = jnp.argsort(jnp.where(allowed, -abs(scores), jnp.inf), axis=None)
        return jnp.argsort(order).reshape(scores.shape) < k

    def reference(weight, x, g):
        count = min(weight.stored.sum(), 3)
        kept = largest(weight.dense, weight.stored, weight.stored.sum() - count)
        stored = kept | largest(x.T @ g, ~kept, count)
        return Masked(jnp.where(stored, weight.dense, 0), stored)

    args = Sparse(layout), Dense((2, 4)), Dense((2, 5))
    return Sample("rewire", args, call, reference, keeps_known_pattern=False)


SAMPLES = [
    sliced("coo", np.s_[1:, :-1], [0, 1], [1, 0], [9, -1]),
    sliced("hybrid", np.s_[2:, :, :1], [-1, 0], [0, -2], [1, 4]),
    sliced("csr", np.s_[:, 1:4], [1], [1], [4]),
    sliced("batched_csr", np.s_[1:, 1:3], [0, 1], [1, 1], [3, 3]),
    *(
        like_numpy("take", layout, np.array([2, 0, -1, 0]) % SHAPES[layout][axis], axis)
        for layout in ("csr", "coo", "hybrid", "batched_csr")
        for axis in range(len(SHAPES[layout]))
    ),
    *map(positive, ("csr", "coo", "batched_csr")),
    keeping(
        "select",
        (Sparse("hybrid"), Sparse("csr", (4, 3))),
        lambda x, y: jsparse.select(x, y > -1),
        lambda x, y: (y.stored & (y.dense > -1))[..., None],
    ),
    *map(without_zeros, SHAPES),
    *(like_numpy("triu", layout, k) for layout, k in zip(SHAPES, (0, -1, 1, 0), strict=True)),
    *(like_numpy("tril", layout, k) for layout, k in zip(SHAPES, (0, -1, 1, 0), strict=True)),
    *(largest(*case) for case in zip(SHAPES, (3, 1, 2, 1), (None, 0, 1, 1), strict=True)),
    *map(rewired, ("csr", "coo")),
    *(
        like_numpy(op, *case)
        for op in ("diagonal", "trace")
        for case in [("csr", 0), ("coo", 1), ("hybrid", 0), ("batched_csr", -1, 2, 1)]
    ),
]

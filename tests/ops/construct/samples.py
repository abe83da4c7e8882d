import jax.numpy as jnp
import numpy as np

import jsparse
from tests.generic.sample import SHAPES, Dense, Masked, Sample, Sparse

# Out of order, with (2, 1) three times and (0, 3) twice.
INDICES = np.array([[2, 0, 2, 1, 0, 2], [1, 3, 1, 0, 3, 1]])
# Two batches of three rows, with unsorted and repeated columns.
CROWS, COLS = np.array([0, 3, 3, 4, 0, 0, 2, 2]), np.array([3, 1, 3, 0, 2, 1])
CSR_SITES = np.array([[0, 0, 0, 0, 1, 1], [0, 0, 0, 2, 1, 1], COLS])
CHECKERS = np.indices((3, 4, 2)).sum(0) % 3 == 0


def scattered(sites, shape):
    def reference(values):
        stored = np.zeros(shape, bool)
        stored[tuple(sites)] = True
        return Masked(jnp.zeros(shape).at[tuple(sites)].add(values), stored)

    return reference


def coo_constructor(block):
    shape = (3, 4, *block)

    def call(values, trace=np.asarray):
        return jsparse.sparse_coo_tensor(trace(INDICES), values, shape)

    args, traced = (Dense((6, *block)),), {"trace": lambda indices: jnp.asarray(indices) + 0}
    return Sample("sparse_coo_tensor", args, call, scattered(INDICES, shape), str(shape), traced)


def csr_constructor(crows, sites, shape):
    def call(values, trace=np.asarray):
        return jsparse.sparse_csr_tensor(trace(crows), trace(sites[-1]), values, shape)

    args, traced = (Dense(sites.shape[1:]),), {"trace": lambda indices: jnp.asarray(indices) + 0}
    return Sample("sparse_csr_tensor", args, call, scattered(sites, shape), str(shape), traced)


def from_dense(op, keep, *extra):
    """The dense argument is zeroed outside `keep`, whose blocks are then what is stored."""
    dense_axes = tuple(range(extra[0], keep.ndim)) if extra else ()
    stored = np.broadcast_to(keep.any(dense_axes, keepdims=True), keep.shape)
    return Sample(
        op,
        (Dense(keep.shape),),
        lambda x: getattr(jsparse, op)(jnp.where(keep, x, 0), *extra),
        lambda x: Masked(x * keep, stored),
        f"dense{keep.ndim}{list(extra)}",
        keeps_known_pattern=False,
    )


def voxelized(reduce):
    """The points lie in the cells of INDICES."""
    counts = np.zeros((3, 4, 2))
    np.add.at(counts, tuple(INDICES), 1)

    def call(features, trace=np.asarray):
        options = {"shape": (1, 3, 4), "origin": 0, "reduce": reduce}
        return jsparse.voxelize(trace(INDICES.T + 0.5), features, **options)[0]

    def reference(features):
        sums = scattered(INDICES, (3, 4, 2))(features)
        divisors = jnp.maximum(counts, 1) if reduce == "mean" else 1
        return Masked((sums.dense / divisors)[None], sums.stored[None])

    traced = {"trace": lambda points: jnp.asarray(points) + 0}
    return Sample("voxelize", (Dense((6, 2)),), call, reference, reduce, traced)


def banded(layout):
    """Out of order, with a scalar, and a vector that is longer than its diagonal."""
    offsets, shape = (1, -2, 0), (4, 5)

    def call(*diagonals):
        return jsparse.diags(diagonals, offsets, shape, layout=layout)

    def reference(above, below, main):
        dense = jnp.diag(above, 1)[:4] + below * np.eye(4, 5, -2) + jnp.diag(main)[:4]
        return Masked(dense, sum(np.eye(4, 5, k) for k in offsets) > 0)

    args = (Dense((4,)), Dense(()), Dense((5,)))
    return Sample("diags", args, call, reference, layout, is_redundant=layout == "coo")


def sparse_diagonal():
    def reference(vector):
        return Masked(jnp.diag(vector.dense, 1), np.eye(6, k=1, dtype=bool))

    return Sample(
        "diags", (Sparse("coo", (5,)),), lambda x: jsparse.diags(x, 1), reference, "sparse"
    )


def graph(duplicates, block):
    """The last edge is padding, and repeats an earlier one."""
    picked = [0, 1, 3, 5] if duplicates == "error" else [0, 1, 2, 3, 4, 5]
    edges, shape = INDICES[:, picked], (3, 4, *block)
    real = tuple(edges[:, :-1])

    def call(weights, trace=np.asarray):
        options = {"shape": (3, 4), "nnz": trace(len(picked) - 1), "duplicates": duplicates}
        capacity = len(set(zip(*real, strict=True)))
        return jsparse.from_edges(trace(edges), weights, capacity=capacity, **options)

    def reference(weights):
        sums = scattered(real, shape)(weights[:-1])
        if duplicates != "max":
            return sums
        maxima = jnp.full(shape, -3.0).at[real].max(weights[:-1])
        return Masked(jnp.where(sums.stored, maxima, 0), sums.stored)

    args, traced = (Dense((len(picked), *block)),), {"trace": lambda x: jnp.asarray(x) + 0}
    redundant = duplicates == "sum"
    return Sample("from_edges", args, call, reference, duplicates, traced, is_redundant=redundant)


def sampled(x, mask):
    return Masked(jnp.where(mask.stored, x, 0), mask.stored)


SAMPLES = [
    voxelized("mean"),
    graph("max", (2,)),
    graph("error", ()),
    graph("sum", ()),
    banded("csr"),
    banded("coo"),
    sparse_diagonal(),
    coo_constructor(()),
    coo_constructor((2,)),
    csr_constructor(CROWS, CSR_SITES, (2, 3, 4)),
    csr_constructor(CROWS[:4], CSR_SITES[1:, :4], (3, 4)),
    from_dense("to_sparse_coo", CHECKERS),
    from_dense("to_sparse_coo", CHECKERS, 2),
    from_dense("to_sparse_csr", CHECKERS),
    from_dense("to_sparse_csr", CHECKERS[..., 0]),
    Sample("to_sparse_coo", (Sparse("hybrid"),), lambda x: x.to_sparse_coo(3), lambda x: x, "all"),
]
for _layout, _shape in SHAPES.items():
    SAMPLES += [
        Sample("to_dense", (Sparse(_layout),), jsparse.to_dense, lambda x: x.dense),
        Sample("mask_as", (Dense(_shape), Sparse(_layout)), jsparse.mask_as, sampled),
        Sample("to_sparse_coo", (Sparse(_layout),), jsparse.to_sparse_coo, lambda x: x),
        Sample("to_sparse_csr", (Sparse(_layout),), jsparse.to_sparse_csr, lambda x: x),
    ]

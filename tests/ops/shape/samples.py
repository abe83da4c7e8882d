import jax.numpy as jnp
import numpy as np

import jsparse
from tests.generic.sample import Dense, Masked, Sample, Sparse


def transposed(x, perm):
    return Sample(
        "transpose",
        (x,),
        lambda x: jsparse.transpose(x, perm),
        lambda x: Masked(x.dense.transpose(perm), x.stored.transpose(perm)),
        str(perm),
    )


def reshaped(layout, shape):
    def reference(x):
        return Masked(x.dense.reshape(shape), x.stored.reshape(shape))

    return Sample(
        "reshape", (Sparse(layout),), lambda x: jsparse.reshape(x, shape), reference, str(shape)
    )


def joined(op, args, call, function, note=""):
    """`function` joins dense arrays. A dense argument has no zeros, so it is stored whole."""

    def reference(*parts):
        parts = [x if isinstance(x, Masked) else Masked(x, np.ones(x.shape, bool)) for x in parts]
        dense, stored = (
            function(*(x.dense for x in parts)),
            function(*(1.0 * x.stored for x in parts)),
        )
        return Masked(dense, stored != 0)

    is_known = all(isinstance(arg, Sparse) for arg in args)
    return Sample(op, args, call, reference, note, keeps_known_pattern=is_known)


def along(op, axis, *args):
    ours, theirs = getattr(jsparse, op), getattr(jnp, op)
    return joined(op, args, lambda *xs: ours(xs, axis), lambda *xs: theirs(xs, axis), str(axis))


def channels(x, y, z):
    stored = np.concatenate([x.stored, y.stored, z.stored], -1).any(-1, keepdims=True)
    dense = jnp.concatenate([x.dense, y.dense, z.dense], -1)
    return Masked(dense, np.broadcast_to(stored, dense.shape))


def blocks(a, b, c):
    gap = jnp.zeros((c.shape[0], a.shape[1], *a.shape[2:]), a.dtype)
    return jnp.concatenate([jnp.concatenate([a, b], 1), jnp.concatenate([gap, c], 1)])


def diagonal_blocks(a, b):
    return blocks(a, jnp.zeros((a.shape[0], *b.shape[1:]), a.dtype), b)


def block_diag(*args):
    return joined("block_diag", args, lambda *xs: jsparse.block_diag(xs), diagonal_blocks)


def block_array(*args):
    def call(a, b, c):
        return jsparse.block_array([[a, b], [None, c]])

    return joined("block_array", args, call, blocks)


CSR, COO, HYBRID, BATCH = map(Sparse, ("csr", "coo", "hybrid", "batched_csr"))
SAMPLES = [
    along("concatenate", 1, CSR, Sparse("csr", (4, 3))),
    along("concatenate", 0, CSR, COO, Dense((1, 5))),
    along("concatenate", 1, COO, CSR),
    along("concatenate", 0, HYBRID, HYBRID),
    along("concatenate", 1, BATCH, Sparse("batched_csr", (3, 2, 5))),
    Sample("concatenate", (HYBRID,) * 3, lambda *xs: jsparse.concatenate(xs, -1), channels),
    along("stack", 0, CSR, COO),
    along("stack", 2, CSR, CSR),
    along("stack", 1, BATCH, BATCH),
    along("stack", 2, HYBRID, HYBRID),
    block_diag(CSR, Sparse("coo", (2, 3))),
    block_diag(HYBRID, HYBRID),
    block_array(CSR, Sparse("coo", (4, 2)), Sparse("csr", (3, 2))),
    block_array(HYBRID, HYBRID, HYBRID),
    *(
        joined("kron", pair, jsparse.kron, jnp.kron)
        for pair in [(CSR, Sparse("csr", (3, 2))), (COO, Dense((2, 2))), (BATCH, HYBRID)]
    ),
    reshaped("coo", (2, -1, 2)),
    reshaped("hybrid", (8, 3)),
    reshaped("csr", (2, 5, 2)),
    reshaped("batched_csr", (10, 6)),
    transposed(Sparse("coo", (3, 4, 2)), (2, 0, 1)),
    transposed(Sparse("csr"), (1, 0)),
    transposed(Sparse("batched_csr"), (0, -1, 1)),
    transposed(Sparse("batched_csr"), (2, 0, 1)),
    transposed(Sparse("hybrid"), (1, 0, 2)),
    transposed(Sparse("hybrid", (3, 4, 2, 3), dense_dim=2), (1, 3, 0, 2)),
]

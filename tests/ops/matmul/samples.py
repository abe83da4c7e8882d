import functools

import jax.numpy as jnp
import numpy as np

import jsparse
from tests.generic.sample import Dense, Masked, Sample, Sparse, reduce_stored


def dense_of(x):
    return x.dense if isinstance(x, Masked) else x


def product(op, x, y):
    def reference(x, y):
        return dense_of(x) @ dense_of(y)

    note = f"{'dense' if isinstance(x, Dense) else ''}{x.shape}x{y.shape}"
    return Sample(op, (x, y), getattr(jsparse, op), reference, note)


def reduced_product(reduce, x, y_shape):
    def reference(x, y):
        columns = y[:, None] if y.ndim == 1 else y
        terms, stored = x.dense[..., None] * columns[..., None, :, :], x.stored[..., None]
        out = reduce_stored(terms, stored, reduce, axis=-2)
        return out[..., 0] if y.ndim == 1 else out

    call = functools.partial(jsparse.matmul, reduce=reduce)
    return Sample("matmul", (x, Dense(y_shape)), call, reference, reduce)


def hybrid_product(y_shape):
    def reference(x, y):
        return Masked(x.dense @ y, x.stored @ np.ones(y_shape, bool))

    return Sample(
        "matmul", (Sparse("hybrid"), Dense(y_shape)), jsparse.matmul, reference, f"{y_shape}"
    )


def addmm(input_shape, x, y):
    def reference(input, x, y, beta, alpha):
        return beta * input + alpha * (dense_of(x) @ dense_of(y))

    args = (Dense(input_shape), x, y, Dense(()), Dense(()))
    return Sample("addmm", args, jsparse.addmm, reference, f"{x.shape}x{y.shape}")


def masked(x_shape, y_shape, mask):
    def reference(x, y, mask):
        stored = mask.stored[..., 0] if is_hybrid else mask.stored
        return Masked(jnp.where(stored, x @ y, 0), stored)

    is_hybrid = mask.layout == "hybrid"
    args = (Dense(x_shape), Dense(y_shape), mask)
    return Sample("masked_matmul", args, jsparse.masked_matmul, reference, f"{x_shape}x{y_shape}")


def sparse_product(x, y):
    def reference(x, y):
        return Masked(x.dense @ y.dense, x.stored @ y.stored)

    return Sample("matmul", (x, y), jsparse.matmul, reference, when_traced={"capacity": 40})


def all_sparse_addmm(input, x, y, beta, alpha):
    return Masked(
        beta * input.dense + alpha * x.dense @ y.dense, input.stored | x.stored @ y.stored
    )


SAMPLES = [
    sparse_product(Sparse("coo"), Sparse("csr", (5, 3))),
    sparse_product(Sparse("batched_csr"), Sparse("batched_csr", (3, 5, 2))),
    Sample(
        "addmm",
        (Sparse("csr", (4, 3)), Sparse("csr"), Sparse("coo", (5, 3)), Dense(()), Dense(())),
        jsparse.addmm,
        all_sparse_addmm,
        when_traced={"capacity": 14},
    ),
    product("matmul", Sparse("coo"), Dense((5, 3))),
    product("matmul", Sparse("csr"), Dense((5, 3))),
    product("matmul", Sparse("batched_csr"), Dense((3, 5, 2))),
    reduced_product("max", Sparse("csr"), (5, 3)),
    reduced_product("min", Sparse("coo"), (5,)),
    reduced_product("mean", Sparse("coo"), (5, 3)),
    reduced_product("max", Sparse("batched_csr"), (3, 5, 2)),
    masked((4, 2), (2, 3), Sparse("hybrid")),
    hybrid_product((2, 3)),
    hybrid_product((2,)),
    product("matmul", Dense((3, 4)), Sparse("coo")),
    product("matmul", Dense((2, 3, 4)), Sparse("csr")),
    product("matmul", Dense((2, 4)), Sparse("batched_csr")),
    product("mv", Sparse("coo"), Dense((5,))),
    product("mv", Sparse("csr"), Dense((5,))),
    addmm((4, 3), Sparse("coo"), Dense((5, 3))),
    addmm((5,), Dense((3, 4)), Sparse("csr")),
    addmm((3, 1, 2), Sparse("batched_csr"), Dense((5, 2))),
    masked((4, 3), (3, 5), Sparse("coo")),
    masked((4, 3), (3, 5), Sparse("csr")),
    masked((4, 2), (3, 2, 5), Sparse("batched_csr")),
]

import jax.numpy as jnp
import numpy as np

import jsparse
from tests.generic.sample import SHAPES, Dense, Masked, Sample, Sparse

AWAY_FROM_ZERO = (0.5, 2)


def united(sign):
    return lambda x, y: Masked(x.dense + sign * y.dense, x.stored | y.stored)


def on_pattern(function):
    return lambda x, y: Masked(jnp.where(x.stored, function(x.dense, y), 0), x.stored)


def shared(op, function):
    """The second operand is made from the first, so they have one pattern."""
    return Sample(
        op,
        (Sparse("csr"),),
        lambda x: getattr(jsparse, op)(x, jsparse.scale(x, 1, 3)),
        lambda x: on_pattern(function)(x, x.dense + 3),
        "shared",
    )


def quotient(layout):
    """The divisor stores all that the numerator does, and more."""

    def reference(x, y):
        return on_pattern(jnp.divide)(x, np.where(x.stored, 0, 1) + x.dense + y.dense)

    args = (Sparse(layout, domain=AWAY_FROM_ZERO),) * 2
    return Sample("divide", args, lambda x, y: jsparse.divide(x, x + y), reference)


def intersected(x, y):
    return Masked(x.dense * y.dense, x.stored & y.stored)


def pair(op, reference, left, right=None):
    shape = SHAPES[left]
    return Sample(op, (Sparse(left), Sparse(right or left, shape)), getattr(jsparse, op), reference)


def with_dense(op, layout, shape, reference):
    args = (Sparse(layout), Dense(shape, AWAY_FROM_ZERO))
    return Sample(op, args, getattr(jsparse, op), reference, f"dense{shape}")


def compared(op, left, right=None, **fields):
    def reference(x, y):
        return Masked(getattr(jnp, op)(x.dense, y.dense), x.stored | y.stored)

    args = (Sparse(left), Sparse(right or left, SHAPES[left]))
    return Sample(op, args, getattr(jsparse, op), reference, **fields)


def broadcast(x, y):
    return Sample("multiply", (x, y), jsparse.multiply, intersected, f"{x.shape}x{y.shape}")


def normalised(layout, axis):
    def reference(x):
        return on_pattern(jnp.divide)(x, x.dense.sum(axis, keepdims=True) + ~x.stored)

    def call(x):
        return jsparse.divide(x, x.sum(axis, keepdims=True))

    return Sample("divide", (Sparse(layout, domain=AWAY_FROM_ZERO),), call, reference, "broadcast")


SAMPLES = [
    pair("add", united(1), "coo", "csr"),
    pair("add", united(1), "hybrid"),
    pair("add", united(1), "batched_csr"),
    pair("subtract", united(-1), "csr", "coo"),
    pair("subtract", united(-1), "hybrid", "batched_csr"),
    pair("multiply", intersected, "csr", "coo"),
    pair("multiply", intersected, "hybrid"),
    quotient("coo"),
    quotient("batched_csr"),
    shared("subtract", jnp.subtract),
    shared("divide", jnp.divide),
    with_dense("add", "hybrid", (2,), on_pattern(jnp.add)),
    with_dense("add", "csr", (1, 5), lambda x, y: x.dense + y),
    with_dense("multiply", "coo", (), on_pattern(jnp.multiply)),
    with_dense("multiply", "batched_csr", (3, 1, 5), on_pattern(jnp.multiply)),
    with_dense("divide", "hybrid", (4, 3, 1), on_pattern(jnp.divide)),
    broadcast(Sparse("coo", (5,)), Sparse("csr")),
    broadcast(Sparse("batched_csr", (3, 4, 1)), Sparse("coo", (3, 1, 5))),
    Sample(
        "multiply",
        (Sparse("batched_csr", (3, 4, 1)), Dense((3, 4, 5))),
        jsparse.multiply,
        lambda x, y: Masked(x.dense * y, np.broadcast_to(x.stored, y.shape)),
        "repeated",
    ),
    Sample(
        "divide",
        (Dense((4, 5)), Sparse("csr", domain=AWAY_FROM_ZERO)),
        lambda x, y: jsparse.divide(x, y + jsparse.to_sparse_csr(np.ones((4, 5), y.dtype))),
        lambda x, y: x / (y.dense + 1),
        "dense numerator",
    ),
    normalised("csr", 1),
    normalised("hybrid", (0, 2)),
    compared("maximum", "csr", "coo"),
    compared("maximum", "hybrid", "batched_csr", is_redundant=True),
    compared("minimum", "hybrid"),
    compared("minimum", "coo", "csr", is_redundant=True),
    compared("minimum", "batched_csr", is_redundant=True),
    Sample(
        "maximum",
        (Sparse("coo"),),
        lambda x: jsparse.maximum(x, -0.5),
        lambda x: on_pattern(jnp.maximum)(x, -0.5),
        "scalar",
    ),
    with_dense("minimum", "csr", (4, 5), lambda x, y: jnp.minimum(x.dense, y)),
]

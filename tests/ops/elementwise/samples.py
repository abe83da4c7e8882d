import operator

import jax
import jax.numpy as jnp
import numpy as np

import jsparse
from jsparse.nn import functional
from tests.generic.sample import SHAPES, Dense, Masked, Sample, Sparse

ANY, UNIT, POSITIVE = (-2, 2), (-0.9, 0.9), (0.2, 3)
# The primitives see values alone, so a few ops are enough to try the layouts other than CSR.
ON_EVERY_LAYOUT = {"pow", "values"}


def on_stored(function, domain):
    def reference(x, *scalars):
        inside = jnp.where(x.stored, x.dense, np.mean(domain))
        return Masked(jnp.where(x.stored, function(inside, *scalars), 0), x.stored)

    return reference


def samples(op, function, domain=ANY, scalars=(), call=None, note=""):
    call = call or getattr(jsparse, op, None) or getattr(functional, op)
    reference = on_stored(function, domain)
    return [
        Sample(
            op,
            (Sparse(layout, domain=domain), *scalars),
            call,
            reference,
            note,
            is_redundant=layout != "csr" and op not in ON_EVERY_LAYOUT,
        )
        for layout in SHAPES
    ]


def comparison(op, relation):
    """The stored values that pass. Unlike the booleans themselves, they have gradients."""

    def call(x):
        return x.map_values(lambda v: jnp.where(getattr(jsparse, op)(x, 0.5).data, v, 0))

    return samples(op, lambda v: jnp.where(relation(v, 0.5), v, 0), call=call)


def uniform_draws(key, count):
    """Dropout's hash, in unsigned arithmetic and scaled to lie from 0 to 1."""
    start, salt = jax.random.bits(key, (2,), np.uint32)
    word = (start + np.arange(count, dtype=np.uint32)) * np.uint32(0x61C88647)
    word = (word ^ word >> 16 ^ salt) * np.uint32(0x21F0AAAD)
    word = (word ^ word >> 15) * np.uint32(0x735A2D97)
    return (word >> 8).astype(np.float32) / 2**24


def dropped(x):
    """The draws go to the stored numbers in their order, whatever the capacity is."""
    draws = uniform_draws(jax.random.key(3), x.dense.size)
    places = np.cumsum(x.stored).reshape(x.stored.shape) - 1
    return Masked(jnp.where(draws[places] >= 0.25, x.dense / 0.75, 0), x.stored)


def unit_blocks(x, weight):
    def unit(v):
        product = v @ weight
        return product / jnp.linalg.norm(product, axis=-1, keepdims=True)

    if isinstance(x, jsparse.SparseArray):
        return x.map_values(unit)
    stored = np.broadcast_to(x.stored[..., :1], (*x.stored.shape[:-1], 3))
    return Masked(jnp.where(stored, unit(jnp.where(x.stored, x.dense, 1)), 0), stored)


def scaled_log(v, scale):
    return jnp.log(scale * v)


SCALAR = Dense((), (0.5, 2.5))

SAMPLES = [
    *samples("abs", jnp.abs),
    *samples("acos", jnp.arccos, UNIT),
    *samples("acosh", jnp.arccosh, (1.2, 4)),
    *samples("asin", jnp.arcsin, UNIT),
    *samples("asinh", jnp.arcsinh),
    *samples("atan", jnp.arctan),
    *samples("atanh", jnp.arctanh, UNIT),
    *samples("exp", jnp.exp),
    *samples("log", jnp.log, POSITIVE),
    *samples("expm1", jnp.expm1),
    *samples("log1p", jnp.log1p, POSITIVE),
    *samples("sin", jnp.sin),
    *samples("sinh", jnp.sinh),
    *samples("sqrt", jnp.sqrt, POSITIVE),
    *samples("square", jnp.square),
    *samples("tan", jnp.tan, UNIT),
    *samples("tanh", jnp.tanh),
    *samples("neg", jnp.negative),
    *samples("deg2rad", jnp.deg2rad),
    *samples("rad2deg", jnp.rad2deg),
    *samples("isnan", jnp.isnan),
    *samples("conj", lambda v: v),
    *samples("real", lambda v: v),
    *samples("imag", lambda v: v, call=lambda x: x.imag + x),
    *comparison("less", operator.lt),
    *comparison("less_equal", operator.le),
    *comparison("greater", operator.gt),
    *comparison("greater_equal", operator.ge),
    *comparison("equal", operator.eq),
    *comparison("not_equal", operator.ne),
    *samples("sigmoid", lambda v: 1 / (1 + jnp.exp(-v))),
    *samples("silu", lambda v: v / (1 + jnp.exp(-v))),
    *samples("elu", lambda v, a: jnp.where(v > 0, v, a * (jnp.exp(v) - 1)), scalars=[SCALAR]),
    *samples("gelu", jax.nn.gelu),
    *samples(
        "gelu",
        lambda v: v * jax.scipy.special.ndtr(v),
        call=lambda x: functional.gelu(x, approximate=False),
        note="exact",
    ),
    *(
        Sample(
            "dropout",
            (Sparse(layout),),
            lambda x: functional.dropout(x, 0.25, jax.random.key(3)),
            dropped,
            is_redundant=layout != "hybrid",
        )
        for layout in SHAPES
    ),
    Sample(
        "dropout",
        (Dense((5, 3)),),
        lambda x: functional.dropout(x, 0.25, jax.random.key(3)),
        lambda x: x / 0.75 * (uniform_draws(jax.random.key(3), 15) >= 0.25).reshape(5, 3),
        "dense",
    ),
    Sample(
        "map_values",
        (Sparse("hybrid", domain=POSITIVE), Dense((2, 3), POSITIVE)),
        unit_blocks,
        unit_blocks,
        "unit",
    ),
    *samples(
        "map_values",
        scaled_log,
        POSITIVE,
        [SCALAR],
        lambda x, scale: x.map_values(lambda v: scaled_log(v, scale)),
    ),
    *samples("relu", lambda v: jnp.where(v > 0, v, 0)),
    *samples("relu6", lambda v: jnp.where(v > 6, 6, jnp.where(v > 0, v, 0)), (-4, 10)),
    *samples("leaky_relu", lambda v, slope: jnp.where(v > 0, v, slope * v), scalars=[SCALAR]),
    *samples("pow", jnp.power, POSITIVE, [SCALAR]),
    *samples("scale", lambda v, scale, bias: scale * v + bias, scalars=[SCALAR, SCALAR]),
    *samples("divide_scalar", jnp.divide, scalars=[SCALAR]),
    *samples("full_like", lambda v, value: value + 0 * v, scalars=[SCALAR]),
    *samples("coalesce", lambda v: v),
    *samples("cast", lambda v: v, call=lambda x: jsparse.cast(x, "int32", x.dtype)),
    *samples("values", lambda v: 2 * v, call=lambda x: x.with_values(2 * jsparse.values(x))),
    *samples(
        "scale",
        lambda v, scale, bias: scale * (v + bias),
        scalars=[SCALAR, SCALAR],
        call=lambda x, scale, bias: jsparse.scale(x, scale, bias, False),
        note="bias_first",
    ),
]

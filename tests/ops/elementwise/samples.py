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


SCALAR = Dense((), (0.5, 2.5))

SAMPLES = [
    *samples("abs", jnp.abs),
    *samples("acos", jnp.arccos, UNIT),
    *samples("acosh", jnp.arccosh, (1.2, 4)),
    *samples("asin", jnp.arcsin, UNIT),
    *samples("asinh", jnp.arcsinh),
    *samples("atan", jnp.arctan),
    *samples("atanh", jnp.arctanh, UNIT),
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

"""What the generic tests do not reach: kinks, promotion and complex numbers."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.nn import functional
from tests.helpers import assert_close, build, entries_of
from tests.ops.elementwise import samples as elementwise


def vector(values, dtype=float):
    return build(dict(enumerate(values)), (len(values) + 1,), dtype=dtype, capacity=len(values) + 1)


@pytest.mark.parametrize(
    ("op", "at", "slopes"),
    [
        (jsparse.abs, [0, -1], [0, -1]),
        (jsparse.sqrt, [0], [np.inf]),
        (functional.relu, [0, 1], [0, 1]),
        (functional.relu6, [0, 6, 5], [0, 0, 1]),
        (functional.leaky_relu, [0, -1], [1, 0.01]),
        (lambda x: functional.elu(x, 0.5), [0, 1000, -1000], [0.5, 1, 0]),
        (functional.silu, [0, 1000, -1000], [0.5, 1, 0]),
        (functional.gelu, [0, 1000, -1000], [0.5, 1, 0]),
        (functional.sigmoid, [0, 1000, -1000], [0.25, 0, 0]),
        (lambda x: x**0, [0, 2], [0, 0]),
        (lambda x: x**1, [0, -2], [1, 1]),
        (lambda x: x**3, [0, -2], [0, 12]),
    ],
)
def test_slopes_at_kinks(op, at, slopes):
    assert jsparse.grad(lambda x: op(x).values().sum())(vector(at)).data.tolist() == [*slopes, 0]


def test_higher_derivatives_of_whole_powers_at_zero():
    def square(v):
        return (vector([0]).with_values(jnp.stack([v, v])) ** 2).values().sum()

    assert jax.grad(jax.grad(square))(0.0) == 2
    assert jax.grad(jax.grad(jax.grad(square)))(0.0) == 0


def test_only_stored_values_change():
    x = vector([0, 2])
    assert (x**0).to_dense().tolist() == [1, 1, 0]
    assert jsparse.scale(x, 2, 1).to_dense().tolist() == [1, 5, 0]
    assert (vector([-1, 2]) / 0).to_dense().tolist() == [-np.inf, np.inf, 0]
    assert entries_of(jsparse.isnan(vector([np.nan, 1]))) == {0: True, 1: False}


def test_scalars_keep_their_precision():
    assert (vector([1]) * 0.1).data[0] == 0.1
    assert (vector([1e-3], "float16") * 1e6).data[0] == np.float16(
        np.float32(np.float16(1e-3)) * 1e6
    )


@pytest.mark.parametrize(
    ("op", "dtype", "expected"),
    [
        (jsparse.sin, "int32", "float32"),
        (jsparse.deg2rad, "int64", "float64"),
        (jsparse.square, "int8", "int8"),
        (jsparse.abs, "complex64", "float32"),
        (jsparse.real, "complex64", "float32"),
        (jsparse.imag, "int8", "int8"),
        (jsparse.conj, "bool", "bool"),
        (jsparse.exp, "int32", "float32"),
        (functional.gelu, "int32", "float32"),
        (functional.elu, "int32", "float64"),
        (jsparse.scale, "float32", "float32"),
        (functional.relu, "int32", "int32"),
        (lambda x: jsparse.scale(x, 2), "int32", "int32"),
        (lambda x: x * 2, "bool", "int64"),
        (lambda x: x * 0.5, "bfloat16", "bfloat16"),
        (lambda x: x * 1j, "float32", "complex64"),
        (lambda x: x * np.float64(2), "float32", "float64"),
        (lambda x: x / 2, "int32", "float32"),
        (lambda x: x**2, "int32", "int32"),
        (lambda x: x**-1, "int32", "float32"),
        (lambda x: jsparse.full_like(x, 2, "int8"), "float32", "int8"),
    ],
)
def test_promotion(op, dtype, expected):
    out = op(vector([1, 2], dtype))
    assert out.dtype == expected
    reference = op(vector([1, 1] if dtype == "bool" else [1, 2]))
    assert_close(out.data.astype(complex), reference.data.astype(complex), 1e-6)


def test_a_cast_gradient_is_cast_back():
    gradient = jsparse.grad(lambda x: (x.astype("float16") * 3).values().sum())(vector([1, 2]))
    assert (gradient.dtype, gradient.data.tolist()) == (np.float64, [3, 3, 0])


NEEDS_ORDER = "elu|silu|sigmoid|less|greater"
SMOOTH = [
    "abs",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "conj",
    "exp",
    "expm1",
    "imag",
    "log",
    "log1p",
    "real",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
]


@pytest.mark.parametrize("name", SMOOTH)
def test_complex_derivatives_follow_jax(name):
    z = jnp.array([0.3 + 0.4j, -1.5 + 0.2j, -0.7 - 2j, 0])
    if name == "acosh":
        z = jnp.abs(z) * (1 - 1j)  # JAX's slope has the wrong sign in the left half plane.
    x = vector(z[:3].tolist(), complex)

    def both_modes(function):
        def loss(z):
            return jnp.sum(function(z * (1 + 2j))[:3] * (2 - 1j)).real

        return jax.grad(loss)(z)[:3], jax.jvp(loss, (z,), (z[::-1],))[1]

    actual = jax.jit(
        lambda: both_modes(lambda z: getattr(jsparse, name)(x.with_values(z)).values())
    )
    assert_close(actual(), jax.jit(lambda: both_modes(lambda z: getattr(jnp, name)(z[:3])))())


def test_the_slope_of_complex_acosh_in_the_left_half_plane():
    z, step = -1.5 + 0.7j, 1e-6
    slope = jsparse.grad(lambda x: jsparse.acosh(x).values()[0], holomorphic=True)(
        vector([z], complex)
    )
    assert_close(slope.data[0], (np.arccosh(z + step) - np.arccosh(z - step)) / (2 * step), 1e-8)


def test_activations_refuse_complex_values():
    with pytest.raises(TypeError, match="relu: x must be real, got complex128"):
        functional.relu(vector([1j], complex))


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_padding_stays_zero_through_every_unary_op(dtype):
    ops = {s.op: s.call for s in elementwise.SAMPLES if len(s.args) == 1}
    if dtype == "complex64":
        ops = {name: op for name, op in ops.items() if not re.search(NEEDS_ORDER, name)}
    x = build({0: 0.5}, (3,), dtype=dtype, capacity=2)
    padding = jax.jit(lambda x: {name: op(x).data[1] for name, op in ops.items()})(x)
    assert [name for name, value in padding.items() if value != 0] == []

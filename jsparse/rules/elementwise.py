"""Gradients of the ops on stored values."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._core.autodiff import Gradient, Saved, define_rule
from jsparse._core.dtypes import accumulator
from jsparse._core.pointwise import define_pointwise
from jsparse._core.status import nan_if_invalid
from jsparse.primitives import elementwise as primitives
from jsparse.primitives.elementwise_dropout import dropout


def _abs(g: Array, saved: Saved) -> Array:
    x = saved.x
    if not jnp.iscomplexobj(x):
        return g * jnp.sign(x)
    return g * (jnp.conj(x) / jnp.abs(jnp.where(x == 0, 1, x)))


def _pow_base(g: Array, saved: Saved) -> Array:
    # Through the primitive, so that derivatives of every order have the guard for 0 ** 0.
    base = jnp.where((saved.factor == 0) & (saved.x == 0), 1, saved.x)
    return g * (saved.factor * primitives.pow(None, base, saved.factor - 1))


def _pow_exponent(g: Array, saved: Saved) -> Array:
    base = jnp.where(saved.x == 0, 1, saved.x)
    return g * (jnp.log(base) * primitives.pow(None, base, saved.factor))


def _dropout_factor(g: Array, saved: Saved) -> Array:
    dtype = saved.type_of("factor").dtype
    wide_x, wide_g = (x.astype(accumulator(g.dtype)) for x in (saved.x, g))
    kept = dropout(saved.status, saved.draws, wide_x, jnp.ones((), dtype))
    return jnp.sum(kept * primitives.values(saved.status, wide_g)).real


def _only_where(condition: Array, g: Array) -> Array:
    return jnp.where(condition, g, jnp.zeros_like(g))


def _one_less_square(x: Array) -> Array:
    return (1 - x) * (1 + x)  # Keeps its digits near 1, where 1 - x * x loses them.


def _by_slope_of(function: Callable[[Array], Array]) -> Gradient:
    return lambda g, s: g * jax.jvp(function, (s.x,), (jnp.ones_like(s.x),))[1]


def _up_to_zero(x: Array) -> Array:
    return jnp.where(x > 0, 0, x)  # Unlike `minimum`, it has the whole slope at 0.


define_pointwise(primitives.abs, x=_abs)
define_pointwise(primitives.acos, x=lambda g, s: -g / jnp.sqrt(_one_less_square(s.x)))
define_pointwise(primitives.acosh, x=lambda g, s: g / (jnp.sqrt(s.x - 1) * jnp.sqrt(s.x + 1)))
define_pointwise(primitives.asin, x=lambda g, s: g / jnp.sqrt(_one_less_square(s.x)))
define_pointwise(primitives.asinh, x=lambda g, s: g / jnp.sqrt(1 + s.x * s.x))
define_pointwise(primitives.atan, x=lambda g, s: g / (1 + s.x * s.x))
define_pointwise(primitives.atanh, x=lambda g, s: g / _one_less_square(s.x))
define_pointwise(primitives.exp, x=lambda g, s: g * s.out)
define_pointwise(primitives.log, x=lambda g, s: g / s.x)
define_pointwise(primitives.expm1, x=lambda g, s: g * (s.out + 1))
define_pointwise(primitives.log1p, x=lambda g, s: g / (1 + s.x))
define_pointwise(primitives.sin, x=lambda g, s: g * jnp.cos(s.x))
define_pointwise(primitives.sinh, x=lambda g, s: g * jnp.cosh(s.x))
define_pointwise(primitives.sqrt, x=lambda g, s: g * (0.5 / s.out))
define_pointwise(primitives.square, x=lambda g, s: g * (2 * s.x))
define_pointwise(primitives.tan, x=lambda g, s: g * (1 + jnp.tan(s.x) ** 2))
define_pointwise(primitives.tanh, x=lambda g, s: g * _one_less_square(s.out))
define_pointwise(primitives.neg, x=lambda g, s: -g)
define_pointwise(primitives.deg2rad, x=lambda g, s: g * (math.pi / 180))
define_pointwise(primitives.rad2deg, x=lambda g, s: g * (180 / math.pi))
define_pointwise(primitives.conj, x=lambda g, s: jnp.conj(g))
define_pointwise(primitives.real, x=lambda g, s: g)
define_pointwise(primitives.imag, x=lambda g, s: jax.lax.complex(jnp.zeros_like(g), -g))
define_pointwise(primitives.isnan)
define_pointwise(primitives.compare)
define_pointwise(primitives.sigmoid, x=lambda g, s: g * (s.out * (1 - s.out)))
define_pointwise(primitives.silu, x=_by_slope_of(jax.nn.silu))
define_pointwise(primitives.gelu, x=_by_slope_of(jax.nn.gelu))
define_pointwise(
    primitives.exact_gelu, x=_by_slope_of(functools.partial(jax.nn.gelu, approximate=False))
)
define_pointwise(
    primitives.elu,
    x=lambda g, s: g * jnp.where(s.x > 0, 1, s.alpha * jnp.exp(_up_to_zero(s.x))),
    alpha=lambda g, s: g * jnp.expm1(_up_to_zero(s.x)),
)
define_pointwise(primitives.relu, x=lambda g, s: _only_where(s.out > 0, g))
define_pointwise(primitives.relu6, x=lambda g, s: _only_where((s.out > 0) & (s.out < 6), g))
define_pointwise(
    primitives.leaky_relu,
    x=lambda g, s: g * jnp.where(s.x < 0, s.negative_slope, 1),
    negative_slope=lambda g, s: g * jnp.where(s.x < 0, s.x, 0),
)
define_pointwise(primitives.pow, x=_pow_base, factor=_pow_exponent)
define_pointwise(
    primitives.scale, x=lambda g, s: g * s.scale, scale=lambda g, s: g * s.x, bias=lambda g, s: g
)
define_pointwise(
    primitives.divide_scalar,
    x=lambda g, s: g / s.scalar,
    scalar=lambda g, s: -g * (s.out / s.scalar),
)
define_pointwise(primitives.values, x=lambda g, s: g)
define_pointwise(primitives.cast, x=lambda g, s: g)
define_pointwise(primitives.full_like, value=lambda g, s: g)
define_rule(primitives.identity, x=lambda g, s: nan_if_invalid(s.status, g))
define_rule(dropout, x=lambda g, s: dropout(s.status, s.draws, g, s.factor), factor=_dropout_factor)

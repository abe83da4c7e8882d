"""Gradients of the ops on stored values."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsparse.kernels import accumulator
from jsparse.primitives import elementwise as primitives
from jsparse.primitives import reduction
from jsparse.primitives.base import SparsePrimitive, aval_beside
from jsparse.primitives.padding import fill_padding, seal, tainted
from jsparse.rules.base import Gradient, Saved, define_fused_rule, define_rule
from jsparse.rules.linear_map import LinearMap


def _widened(tally: Array | None, buffer: Array, g: Array, padding: int) -> Array:
    wide = buffer.astype(accumulator(buffer.dtype))
    return fill_padding(tally, jnp.broadcast_to(wide, g.shape), padding) if wide.ndim else wide


def _to_operand(tally: Array | None, terms: Array, operand: jax.ShapeDtypeStruct) -> Array:
    sizes = operand.shape or (1,) * terms.ndim
    broadcast = tuple(axis for axis, size in enumerate(sizes) if size != terms.shape[axis])
    gradient = reduction.sum(tally, terms, axes=broadcast) if broadcast else seal(tally, terms)
    gradient = gradient.reshape(operand.shape)
    real = not jnp.issubdtype(operand.dtype, jnp.complexfloating)
    return (gradient.real if real else gradient).astype(operand.dtype)


def define_pointwise(primitive: SparsePrimitive, **formulas: Gradient) -> None:
    """Install a rule from formulas that need not care about padding, dtypes or broadcasting.

    The backward pass is the primitive `jsparse_<op>_grad`.
    """
    grad_primitive = LinearMap(f"{primitive.primitive.name}_grad")

    def compute(saved: Saved, cotangents: list[Array]) -> list[Array]:
        # Padding is replaced on the way in too, or its NaNs would reach higher derivatives.
        tally, (g,) = saved.tally, cotangents
        wide = {n: _widened(tally, x, g, 1) for n, x in saved.buffers.items() if n != "tally"}
        g, saved = (
            _widened(tally, tainted(tally, g), g, 0),
            dataclasses.replace(saved, buffers=wide),
        )
        return [_to_operand(tally, formulas[n](g, saved), saved.type_of(n)) for n in saved.wanted]

    def backward(g: Array, saved: Saved) -> dict[str, Any]:
        types = [
            aval_beside(jax.typeof(g), t.shape, t.dtype) for t in map(saved.type_of, saved.wanted)
        ]
        return dict(zip(saved.wanted, grad_primitive(compute, saved, [g], types), strict=True))

    define_fused_rule(primitive, formulas, backward)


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


def _only_where(condition: Array, g: Array) -> Array:
    return jnp.where(condition, g, jnp.zeros_like(g))


def _one_less_square(x: Array) -> Array:
    return (1 - x) * (1 + x)  # Keeps its digits near 1, where 1 - x * x loses them.


define_pointwise(primitives.abs, x=_abs)
define_pointwise(primitives.acos, x=lambda g, s: -g / jnp.sqrt(_one_less_square(s.x)))
define_pointwise(primitives.acosh, x=lambda g, s: g / (jnp.sqrt(s.x - 1) * jnp.sqrt(s.x + 1)))
define_pointwise(primitives.asin, x=lambda g, s: g / jnp.sqrt(_one_less_square(s.x)))
define_pointwise(primitives.asinh, x=lambda g, s: g / jnp.sqrt(1 + s.x * s.x))
define_pointwise(primitives.atan, x=lambda g, s: g / (1 + s.x * s.x))
define_pointwise(primitives.atanh, x=lambda g, s: g / _one_less_square(s.x))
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
define_pointwise(primitives.isnan)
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
define_pointwise(primitives.coalesce, x=lambda g, s: g)
define_pointwise(primitives.reshape, x=lambda g, s: g)
define_pointwise(primitives.cast, x=lambda g, s: g)
define_pointwise(primitives.full_like, value=lambda g, s: g)
define_rule(primitives.watch_mark, x=lambda g, s: tainted(s.tally, g))

"""Gradients of the products: SpMM and SDDMM are each other's transposes."""

import jax.numpy as jnp
from jax import Array

from jsparse.kernels import accumulator
from jsparse.primitives.base import SparsePrimitive
from jsparse.primitives.products import addmm, masked_matmul, matmul, mv
from jsparse.rules.base import Saved, define_rule


def _outer_product_on_pattern(g: Array, dense: Array, saved: Saved) -> Array:
    left, right = (dense, g) if saved.transposed else (g, dense)
    return masked_matmul(saved.rows, left, right)


def _scaled(g: Array, scalar: Array) -> Array:
    return (g * scalar).astype(g.dtype)


def _dot(g: Array, other: Array) -> Array:
    return jnp.sum(g.astype(accumulator(g.dtype)) * other)


def define_spmm_rule(primitive: SparsePrimitive) -> None:
    define_rule(
        primitive,
        values=lambda g, s: _outer_product_on_pattern(g, s.dense, s),
        dense=lambda g, s: matmul(s.rows, s.values, g, transposed=not s.transposed),
    )


define_spmm_rule(matmul)
define_rule(
    mv,
    values=lambda g, s: _outer_product_on_pattern(g[:, None], s.vec[:, None], s),
    vec=lambda g, s: mv(s.rows, s.values, g, transposed=not s.transposed),
)
define_rule(
    masked_matmul,
    left=lambda g, s: matmul(s.rows, g, s.right, transposed=False),
    right=lambda g, s: matmul(s.rows, g, s.left, transposed=True),
)
define_rule(
    addmm,
    input=lambda g, s: _scaled(g, s.beta),
    product=lambda g, s: _scaled(g, s.alpha),
    beta=lambda g, s: _dot(g, s.input),
    alpha=lambda g, s: _dot(g, s.product),
)

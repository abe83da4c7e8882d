"""Gradients of the products: SpMM and SDDMM are each other's transposes."""

import jax.numpy as jnp
from jax import Array

from jsparse.kernels import accumulator
from jsparse.primitives.base import SparsePrimitive
from jsparse.primitives.graph import aggregate, head_dots
from jsparse.primitives.products import addmm, masked_matmul, matmul, mv
from jsparse.rules.base import Saved, define_rule


def _scaled(g: Array, scalar: Array) -> Array:
    return (g.astype(scalar.dtype) * scalar).astype(g.dtype)


def _dot(g: Array, other: Array) -> Array:
    wide = accumulator(g.dtype)
    return jnp.sum(g.astype(wide) * other.astype(wide))


def _outer_product_on_pattern(
    sddmm: SparsePrimitive, g: Array, dense: Array, saved: Saved
) -> Array:
    left, right = (dense, g) if saved.transposed else (g, dense)
    return sddmm(saved.rows, left, right)


def _define_transposes(spmm: SparsePrimitive, sddmm: SparsePrimitive) -> None:
    define_rule(
        spmm,
        values=lambda g, s: _outer_product_on_pattern(sddmm, g, s.dense, s),
        dense=lambda g, s: spmm(s.rows, s.values, g, transposed=not s.transposed),
    )
    define_rule(
        sddmm,
        left=lambda g, s: spmm(s.rows, g, s.right, transposed=False),
        right=lambda g, s: spmm(s.rows, g, s.left, transposed=True),
    )


_define_transposes(matmul, masked_matmul)
_define_transposes(aggregate, head_dots)
define_rule(
    mv,
    values=lambda g, s: _outer_product_on_pattern(masked_matmul, g[:, None], s.vec[:, None], s),
    vec=lambda g, s: mv(s.rows, s.values, g, transposed=not s.transposed),
)
define_rule(
    addmm,
    input=lambda g, s: _scaled(g, s.beta),
    product=lambda g, s: _scaled(g, s.alpha),
    beta=lambda g, s: _dot(g, s.input),
    alpha=lambda g, s: _dot(g, s.product),
)

"""Gradients of the products: SpMM and SDDMM are each other's transposes.

With `A` on a pattern and `Y = A @ X`, the cotangent `G` gives `dX = A.T @ G`, which is an SpMM, and
`dA = G @ X.T` on the pattern, which is an SDDMM. Read the other way, those are SDDMM's gradients.
"""

import jax.numpy as jnp
from jax import Array

from jsparse._core.autodiff import Saved, define_rule
from jsparse._core.dtypes import accumulator
from jsparse._core.primitive import SparsePrimitive
from jsparse.primitives.matmul import addmm, masked_matmul, matmul


def _scaled(g: Array, scalar: Array) -> Array:
    return (g.astype(scalar.dtype) * scalar).astype(g.dtype)


def _dot(g: Array, other: Array) -> Array:
    wide = accumulator(g.dtype)
    return jnp.sum(g.astype(wide) * other.astype(wide))


def _outer_product_on_pattern(
    sddmm: SparsePrimitive, g: Array, dense: Array, saved: Saved
) -> Array:
    left, right = (dense, g) if saved.transposed else (g, dense)
    return sddmm(saved.rows, *(x[:, None] if x.ndim == 1 else x for x in (left, right)))


def define_transposes(spmm: SparsePrimitive, sddmm: SparsePrimitive) -> None:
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


define_transposes(matmul, masked_matmul)
define_rule(
    addmm,
    input=lambda g, s: _scaled(g, s.beta),
    product=lambda g, s: _scaled(g, s.alpha),
    beta=lambda g, s: _dot(g, s.input),
    alpha=lambda g, s: _dot(g, s.product),
)

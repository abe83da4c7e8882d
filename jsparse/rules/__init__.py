"""One `jax.custom_vjp` rule per differentiable primitive. Importing a family installs its rules."""

from jsparse.rules import (
    attention,
    binary,
    convolution,
    elementwise,
    moves,
    products,
    reduction,
    sparse_products,
)

__all__ = [
    "attention",
    "binary",
    "convolution",
    "elementwise",
    "moves",
    "products",
    "reduction",
    "sparse_products",
]

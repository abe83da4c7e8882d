"""One `jax.custom_vjp` rule per differentiable primitive. Importing a family installs its rules."""

from jsparse.rules import (
    binary,
    convolution,
    elementwise,
    moves,
    products,
    reduction,
    sparse_products,
)

__all__ = [
    "binary",
    "convolution",
    "elementwise",
    "moves",
    "products",
    "reduction",
    "sparse_products",
]

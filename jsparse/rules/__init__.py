"""One `jax.custom_vjp` rule per differentiable primitive. Importing a family installs its rules."""

from jsparse.rules import binary, elementwise, moves, products, reduction, sparse_products

__all__ = ["binary", "elementwise", "moves", "products", "reduction", "sparse_products"]

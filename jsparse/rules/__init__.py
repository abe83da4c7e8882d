"""One `jax.custom_vjp` rule per differentiable primitive. Importing a family installs its rules."""

from jsparse.rules import elementwise, moves, products

__all__ = ["elementwise", "moves", "products"]

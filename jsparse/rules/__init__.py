"""One `jax.custom_vjp` rule per differentiable primitive. Importing a family installs its rules."""

from jsparse.rules import (  # noqa: F401
    attention,
    binary,
    construct,
    convolution,
    elementwise,
    indexing,
    matmul,
    matmul_sparse,
    message_passing,
    message_passing_sums,
    normalization,
    normalization_batch,
    pooling,
    reduction,
    shape,
)

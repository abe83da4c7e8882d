"""The primitive that applies batch norm, once its statistics are known."""

from jax import Array

from jsparse._core.pointwise import pointwise


def _normalize(x: Array, mean: Array, factor: Array, bias: Array) -> Array:
    return (x - mean) * factor + bias


batch_norm = pointwise("batch_norm", _normalize)

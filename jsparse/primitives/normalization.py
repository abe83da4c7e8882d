"""The primitives that apply batch norm, once its statistics are known."""

from jax import Array

from jsparse.primitives.elementwise import pointwise


def _normalize(x: Array, mean: Array, factor: Array, bias: Array) -> Array:
    return (x - mean) * factor + bias


batch_norm = pointwise("batch_norm", _normalize)
sync_batch_norm = pointwise("sync_batch_norm", _normalize)

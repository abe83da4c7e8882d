"""The binding of dropout."""

from jax import Array, ShapeDtypeStruct

from jsparse.kernels.cpu.calls import call, status_or_valid


def dropout(status: Array | None, draws: Array, x: Array, factor: Array) -> Array:
    """Of float32 or float64. `draws` holds the start, the salt and the threshold."""
    result = ShapeDtypeStruct(x.shape, x.dtype)
    return call("dropout", [draws, x, factor, status_or_valid(status)], [result])[0]

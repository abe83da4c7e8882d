"""The binding of the mask that works in place."""

from jax import Array, ShapeDtypeStruct

from jsparse.kernels.cpu.calls import call


def clear_padding(status: Array, x: Array) -> Array:
    """Of float32 or float64. XLA copies `x` first if anything else still needs it."""
    result = ShapeDtypeStruct(x.shape, x.dtype)
    return call("clear_padding", [x, status], [result], in_place=True)[0]

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jsparse.nn import functional
from tests.generic.sample import Dense, Masked, Sample, Sparse

IMAGE, VOLUME = Sparse("hybrid", (2, 4, 3, 2)), Sparse("hybrid", (1, 3, 4, 2, 2))


def dense_conv(x, weight, stride, padding, dilation, groups=1):
    spatial = "DHW"[5 - x.ndim :]
    layouts = (f"N{spatial}C", f"{spatial}IO", f"N{spatial}C")
    return lax.conv_general_dilated(x, weight, stride, padding, None, dilation, layouts, groups)


def covered(stored, size, stride, padding, dilation):
    """Which outputs have a stored site in their window."""
    with jax.ensure_compile_time_eval():
        counts = dense_conv(
            stored[..., :1] * 1.0, np.ones((*size, 1, 1)), stride, padding, dilation
        )
    return np.asarray(counts) > 0


def on_sites(dense, sites):
    return Masked(jnp.where(sites, dense, 0), np.broadcast_to(sites, dense.shape))


def conv(op, x, weight_shape, stride, padding, dilation, groups=1):
    """For a submanifold op, `stride` and `padding` are what it comes to."""
    window = stride, padding, dilation

    def reference(x, weight, bias):
        sites = x.stored[..., :1] if "subm" in op else covered(x.stored, weight_shape[:-2], *window)
        return on_sites(dense_conv(x.dense, weight, *window, groups) + bias, sites)

    def call(x, weight, bias):
        return getattr(functional, op)(x, weight, bias, *window, groups)

    return Sample(op, (x, Dense(weight_shape), Dense(weight_shape[-1:])), call, reference)


def inverse(op, x, like, size, stride):
    def reference(x, weight, like):
        def down(fine):
            return dense_conv(fine, weight.mT, stride, "VALID", None)

        (up,) = jax.linear_transpose(down, jnp.zeros((*like.dense.shape[:-1], 3)))(x.dense)
        return on_sites(up, like.stored[..., :1])

    def call(x, weight, like):
        return getattr(functional, op)(x, weight, like, stride=stride)

    return Sample(op, (x, Dense((*size, 2, 3)), like), call, reference)


SAMPLES = [
    conv("conv3d", VOLUME, (2, 3, 1, 2, 3), (1, 2, 1), [(0, 0), (1, 0), (0, 0)], (1, 1, 1)),
    conv("conv2d", IMAGE, (2, 2, 1, 4), (2, 1), "SAME", (1, 2), groups=2),
    conv("subm_conv3d", VOLUME, (3, 3, 1, 2, 3), (1, 1, 1), "SAME", (1, 1, 1)),
    conv("subm_conv2d", IMAGE, (2, 3, 1, 2), (1, 1), [(2, 0), (1, 1)], (2, 1), groups=2),
    inverse("inverse_conv3d", Sparse("hybrid", (1, 2, 2, 2, 2)), VOLUME, (2, 2, 1), (1, 2, 1)),
    inverse("inverse_conv2d", Sparse("hybrid", (2, 2, 2, 2)), IMAGE, (2, 2), (2, 1)),
]

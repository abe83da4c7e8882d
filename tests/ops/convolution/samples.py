import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jsparse.nn import functional
from tests.generic.sample import Dense, Masked, Sample, Sparse

IMAGE, VOLUME = Sparse("hybrid", (2, 4, 3, 2)), Sparse("hybrid", (1, 3, 4, 2, 2))
LINE, VIDEO = Sparse("hybrid", (2, 6, 2)), Sparse("hybrid", (1, 2, 3, 2, 2, 2))


def dense_conv(x, weight, stride, padding, dilation, groups=1):
    spatial = "TDHW"[6 - x.ndim :]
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


def dense_conv_transpose(x, weight, stride, padding, output_padding, dilation, groups=1):
    """The convolution of the input with holes put in it, and the flipped kernel."""
    rank = x.ndim - 2
    spatial = "TDHW"[4 - rank :]
    borders = [
        ((k - 1) * d - before, (k - 1) * d - after + more)
        for k, d, (before, after), more in zip(
            weight.shape[:-2], dilation, padding, output_padding, strict=True
        )
    ]
    layouts = (f"N{spatial}C", f"{spatial}IO", f"N{spatial}C")
    flipped = jnp.flip(weight, range(rank))
    return lax.conv_general_dilated(
        x, flipped, (1,) * rank, borders, stride, dilation, layouts, groups
    )


def landed(stored, size, *window):
    """Which outputs a tap of a stored site lands on."""
    with jax.ensure_compile_time_eval():
        counts = dense_conv_transpose(stored[..., :1] * 1.0, np.ones((*size, 1, 1)), *window)
    return np.asarray(counts) > 0


def transposed(op, x, weight_shape, *window, groups=1):
    def reference(x, weight, bias):
        dense = dense_conv_transpose(x.dense, weight, *window, groups) + bias
        return on_sites(dense, landed(x.stored, weight_shape[:-2], *window))

    def call(x, weight, bias):
        return getattr(functional, op)(x, weight, bias, *window, groups)

    return Sample(op, (x, Dense(weight_shape), Dense(weight_shape[-1:])), call, reference)


def in_blocks(dense, scales):
    for axis, scale in enumerate(scales, 1):
        dense = dense.repeat(scale, axis)
    return dense


def upsampled_like(x, like):
    return on_sites(in_blocks(x.dense, (2, 2))[:, :, :3], like.stored[..., :1])


def dense_interpolate(dense, points, batch):
    """A hat function of each point's distance from each voxel's centre weighs the whole grid."""
    out = dense[batch]
    for axis in range(points.shape[1]):
        distances = jnp.abs(points[:, axis, None] - 0.5 - np.arange(out.shape[1]))
        out = jnp.einsum("pi,pi...->p...", jnp.maximum(1 - distances, 0), out)
    return out


def interpolation(x, normalize):
    batch = np.arange(7) % x.shape[0]

    def reference(x, points):
        out = dense_interpolate(x.dense, points, batch)
        total = dense_interpolate(x.stored * 1.0, points, batch) if normalize else 1
        return out / jnp.where(total > 0, total, 1)

    def call(x, points):
        return functional.interpolate(x, points, batch=batch, normalize=normalize)

    points = Dense((len(batch), len(x.shape) - 2), (-0.7, 3.7))
    return Sample("interpolate", (x, points), call, reference, "normalized" * normalize)


SAMPLES = [
    conv("conv3d", VOLUME, (2, 3, 1, 2, 3), (1, 2, 1), [(0, 0), (1, 0), (0, 0)], (1, 1, 1)),
    conv("conv2d", IMAGE, (2, 2, 1, 4), (2, 1), "SAME", (1, 2), groups=2),
    conv("subm_conv3d", VOLUME, (3, 3, 1, 2, 3), (1, 1, 1), "SAME", (1, 1, 1)),
    conv("subm_conv2d", IMAGE, (2, 3, 1, 2), (1, 1), [(2, 0), (1, 1)], (2, 1), groups=2),
    inverse("inverse_conv3d", Sparse("hybrid", (1, 2, 2, 2, 2)), VOLUME, (2, 2, 1), (1, 2, 1)),
    inverse("inverse_conv2d", Sparse("hybrid", (2, 2, 2, 2)), IMAGE, (2, 2), (2, 1)),
    transposed(
        "conv_transpose3d",
        Sparse("hybrid", (1, 2, 3, 2, 2)),
        (2, 3, 1, 2, 3),
        *((2, 2, 1), [(0, 0), (1, 1), (0, 0)], (0, 1, 0), (1, 1, 1)),
    ),
    transposed(
        "conv_transpose2d", IMAGE, (2, 2, 1, 4), (1, 3), [(0, 1), (1, 0)], (1, 0), (2, 1), groups=2
    ),
    conv("conv", LINE, (3, 2, 3), (2,), [(1, 0)], (1,)),
    conv("subm_conv", VIDEO, (3, 3, 1, 1, 2, 3), (1,) * 4, "SAME", (1,) * 4),
    inverse("inverse_conv", Sparse("hybrid", (2, 3, 2)), LINE, (2,), (2,)),
    transposed("conv_transpose", LINE, (3, 2, 3), (2,), [(1, 1)], (1,), (1,)),
    Sample(
        "upsample",
        (IMAGE,),
        lambda x: functional.upsample(x, (2, 3)),
        lambda x: Masked(in_blocks(x.dense, (2, 3)), in_blocks(x.stored, (2, 3))),
    ),
    Sample(
        "upsample",
        (Sparse("hybrid", (2, 2, 2, 2)), IMAGE),
        lambda x, like: functional.upsample(x, 2, like=like),
        upsampled_like,
    ),
    interpolation(VOLUME, normalize=False),
    interpolation(IMAGE, normalize=True),
]

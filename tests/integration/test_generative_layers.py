"""The layers that generate sites, and the convolution layers of any rank."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse import nn
from tests.helpers import NO_FLAX, assert_close
from tests.ops.convolution.clouds import cloud, line
from tests.ops.convolution.samples import covered, dense_conv, dense_conv_transpose, landed

nnx = pytest.importorskip("flax.nnx", reason=NO_FLAX)

run = nnx.jit(lambda model, *arrays: model(*arrays))


def options():
    bias = jax.nn.initializers.normal(1)
    return {"bias_attr": bias, "param_dtype": jnp.float64, "rngs": nnx.Rngs(0)}


def assert_matches_dense(layer, arrays, dense, sites):
    """`dense(x, weight)` gives the layer's result on `sites`, and its parameters' gradients."""

    def total(layer, arrays):
        out = layer(*arrays).to_dense()
        return jnp.sin(out).sum(), out

    def dense_total(weight, bias):
        out = jnp.where(sites[..., :1], dense(arrays[0].to_dense(), weight) + bias, 0)
        return jnp.sin(out).sum(), out

    gradients, out = nnx.jit(nnx.grad(total, has_aux=True))(layer, arrays)
    reference = jax.jit(jax.grad(dense_total, (0, 1), has_aux=True))
    expected = reference(layer.weight[...], layer.bias[...])
    assert_close(((gradients["weight"][...], gradients["bias"][...]), out), expected)


@pytest.mark.extended(but={"name": "ConvTranspose2D"})
@pytest.mark.parametrize(
    ("name", "size"), [("ConvTranspose2D", (3, 2)), ("ConvTranspose3D", 2), ("ConvTranspose", [3])]
)
def test_a_transposed_layer_uses_each_of_its_settings(name, size):
    layer = getattr(nn, name)(4, 6, size, 3, 1, [2], 2, 2, **options())
    rank = len(layer.kernel_size)
    x, stored = cloud(np.random.default_rng(0), (2, *[3] * rank), 4)
    window = (3,) * rank, [(1, 1)] * rank, (2,) * rank, (2,) * rank
    sites = landed(stored, layer.kernel_size, *window)
    assert_matches_dense(layer, [x], lambda x, w: dense_conv_transpose(x, w, *window, 2), sites)


@pytest.mark.extended
def test_layers_in_four_dimensions():
    x, stored = cloud(np.random.default_rng(0), (1, 3, 4, 4, 4), 2, 0.1)
    size, ones, none = (1, 2, 2, 2), (1,) * 4, [(0, 0)] * 4
    same = nn.SubmConv(2, 3, [3] * 4, **options())
    assert_matches_dense(same, [x], lambda x, w: dense_conv(x, w, ones, "SAME", ones), stored)
    down, window = nn.Conv(2, 3, size, size, **options()), (size, none, ones)
    sites = covered(stored, size, *window)
    assert_matches_dense(down, [x], lambda x, w: dense_conv(x, w, *window), sites)
    up, window = nn.InverseConv(3, 2, size, size, **options()), (size, none, (0,) * 4, ones)
    assert_matches_dense(up, [down(x), x], lambda x, w: dense_conv_transpose(x, w, *window), stored)


def test_upsample_takes_its_capacity_from_like_or_the_call_or_itself():
    x, like = line({0: 3}, 2, capacity=2), line({1: 7, 2: 7}, 4, capacity=5)
    layer = nn.Upsample([2, 1, 1], capacity=3)
    outs = jax.jit(lambda x, like: (layer(x), layer(x, capacity=4), layer(x, like)))(x, like)
    assert [out.capacity for out in outs] == [3, 4, 5]
    assert [out.to_dense().ravel().tolist() for out in outs] == [[3, 3, 0, 0]] * 2 + [[0, 3, 0, 0]]


@pytest.mark.extended
def test_a_decoder_is_fitted_and_stays_in_bfloat16():
    half = {"dtype": jnp.bfloat16, "rngs": nnx.Rngs(0)}
    model = nnx.Sequential(
        nn.ConvTranspose3D(1, 2, 2, 2, **half),
        nn.Upsample((1, 1, 3)),
        nn.Conv(2, 2, [1] * 3, **half),
    )
    capacities = nn.fit_capacities(model, [line({0: 1, 2: 1})], headroom=1, multiple=1)
    assert capacities == {"layers.0": 16, "layers.1": 48, "layers.2": 48}
    out = jsparse.check(run(model, line({0: 1, 1: 1}, capacity=3)))
    assert (out.dtype, out.capacity) == (jnp.bfloat16, 48)
    with pytest.raises(jsparse.CapacityError):
        jsparse.check(run(model, line({0: 1, 1: 1, 2: 1})))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: nn.Conv(1, 2, 3, rngs=r), "Conv: kernel_size must have a size for each spatial"),
        (lambda r: nn.ConvTranspose3D(1, 2, (2, 2), rngs=r), "3D: kernel_size .* or 3 of them"),
        (
            lambda r: nn.SubmConv(1, 2, (3, 3), rngs=r)(line({0: 1})),
            r"x must have shape \(N, 2 spatial axes, 1\), got \(1, 4, 1, 1, 1\)",
        ),
        (lambda r: nn.Upsample(0)(line({0: 1})), "scale_factor must be a positive int"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(nnx.Rngs(0))

"""The Flax layers."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jsparse
from jsparse import nn
from jsparse.nn import functional as F
from tests.helpers import NO_FLAX, assert_close, build
from tests.ops.convolution.clouds import cloud

nnx = pytest.importorskip("flax.nnx", reason=NO_FLAX)
pytestmark = pytest.mark.usefixtures("x32")


@pytest.fixture
def x():
    return cloud(np.random.default_rng(0), (2, 4, 4, 4), 2)[0]


def test_each_layer_is_its_function(x):
    options = {"bias_attr": jax.nn.initializers.ones, "rngs": nnx.Rngs(0)}
    for layer, function, arguments, window in [
        (
            nn.Conv3D(2, 4, 3, [2, 1, 1], 1, groups=2, **options),
            F.conv3d,
            [x],
            ([2, 1, 1], 1, 1, 2),
        ),
        (nn.Conv2D(2, 3, (1, 2), padding="SAME", **options), F.conv2d, [x[0]], (1, "SAME")),
        (nn.SubmConv3D(2, 3, 3, dilation=2, key="k", **options), F.subm_conv3d, [x], (1, 0, 2)),
        (nn.SubmConv2D(2, 3, 3, **options), F.subm_conv2d, [x[0]], ()),
        (nn.InverseConv3D(2, 3, 2, 2, **options), F.inverse_conv3d, [nn.MaxPool3D(2)(x), x], (2,)),
    ]:
        expected = function(
            arguments[0], layer.weight[...], *arguments[1:], layer.bias[...], *window
        )
        assert_close(layer(*arguments), expected)
    for layer, expected in [
        (nn.ReLU(), F.relu(x)),
        (nn.ReLU6(), F.relu6(x)),
        (nn.LeakyReLU(0.3), F.leaky_relu(x, 0.3)),
        (nn.Softmax(), F.softmax(x)),
        (nn.MaxPool3D(3, 2, ceil_mode=True), F.max_pool3d(x, 3, 2, ceil_mode=True)),
    ]:
        assert_close(layer(x), expected)


def test_initial_weights_are_paddles():
    layer = nn.Conv3D(32, 64, 3, bias_attr=False, rngs=nnx.Rngs(0))
    assert layer.bias is None
    assert layer.weight[...].std() == pytest.approx((2 / (27 * 32)) ** 0.5, rel=0.02)


@pytest.mark.parametrize("modes", [("train", "eval", "train"), ("eval", "train")])
def test_batch_norm_follows_the_mode_at_every_call(x, modes):
    layer = nn.BatchNorm(2)
    for mode in modes:
        getattr(layer, mode)()
        before = layer.mean[...], layer.variance[...]
        expected = F.batch_norm(x, *before, None, None, training=mode == "train")
        out = nnx.jit(lambda layer, x: layer(x))(layer, x)
        assert_close(
            (out.data, layer.mean[...], layer.variance[...]),
            (expected[0].data, *expected[1:]),
            1e-6,
        )


def test_converted_batch_norm_pools_over_the_axis(x):
    model = nnx.Sequential(nn.BatchNorm(2, momentum=0), nn.ReLU())
    synced = nn.SyncBatchNorm.convert_sync_batchnorm(model, "parts")
    assert (type(model.layers[0]), type(synced.layers[0])) == (nn.BatchNorm, nn.SyncBatchNorm)
    run = nnx.vmap(lambda model, shift: model(x + shift).data, in_axes=(None, 0), axis_name="parts")
    run(synced, jnp.array([[0.0, 0.0], [10.0, 20.0]]))
    assert_close(synced.layers[0].mean[...], x.data.sum(0) / x.nnz() + np.array([5, 10]), 1e-5)


def test_a_sparse_linear_layer_trains_only_its_stored_values():
    layer, inputs = (
        nn.Linear(20, 10, 0.25, rngs=nnx.Rngs(0)),
        np.random.default_rng(0).normal(size=(64, 20)),
    )
    start = layer.weight
    target = inputs @ start.with_values(np.ones(50)) + 1
    optimizer = nnx.Optimizer(layer, optax.adam(0.1), wrt=nnx.Param)

    @nnx.jit
    def step(layer, optimizer):
        optimizer.update(
            layer, nnx.grad(lambda layer: jnp.mean((layer(inputs) - target) ** 2))(layer)
        )

    for _ in range(300):
        step(layer, optimizer)
    assert layer.weight.indices().tolist() == start.indices().tolist()
    assert_close((layer.weight.data, layer.bias[...]), (np.ones(50), np.ones(10)), 1e-3)
    given = nn.Linear(3, 3, weight=jsparse.to_sparse_coo(jnp.eye(3)), rngs=nnx.Rngs(0))
    assert given(jnp.arange(3.0)).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda rngs: nn.Conv3D(3, 4, 3, groups=2, rngs=rngs), "Conv3D: groups=2 must divide"),
        (lambda rngs: nn.Conv2D(3, 4, 3, padding_mode="reflect", rngs=rngs), "must be 'zeros'"),
        (lambda rngs: nn.SubmConv2D(3, 4, 3, data_format="NCHW", rngs=rngs), "must be 'NHWC'"),
        (lambda rngs: nn.Linear(3, 4, 1.5, rngs=rngs), "density must be above 0 and at most 1"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make(nnx.Rngs(0))


def test_the_layers_are_listed():
    layers = set(dir(nn)) - {"functional"}
    assert {"Conv3D", "Linear"} <= layers
    assert all(issubclass(getattr(nn, name), nnx.Module) for name in layers)


def test_a_param_serves_wherever_a_dense_array_does(x):
    a, ones = build({(0, 1): 1, (1, 0): 2}, (2, 2)), jnp.ones(2)
    for use, dense in [
        (lambda p: a @ p, ones),
        (lambda p: (a * p).values(), ones),
        (lambda p: jsparse.scale(a, bias=p).values(), ones[0]),
        (lambda p: a.with_values(p).values(), ones),
        (lambda p: jsparse.from_edges([[0, 1], [1, 0]], p).values(), ones),
        (lambda p: jsparse.voxelize(p, p)[0].values(), jnp.eye(2)),
        (lambda p: F.subm_conv3d(x, p).values(), jnp.ones((3, 3, 3, 2, 1))),
    ]:
        assert_close(use(nnx.Param(dense)), use(dense))
    gradient = nnx.jit(nnx.grad(lambda m: (a @ m.w).sum()))(nnx.Dict(w=nnx.Param(ones)))
    assert gradient["w"].get_value().tolist() == [2, 1]


def with_a_frozen_param():
    return nnx.Dict(weight=nnx.Param(build({(0, 1): 1, (1, 0): 2}, (2, 2)).freeze()))


def distance_from_five(model):
    return jnp.sum((model.weight @ jnp.ones(2) - 5) ** 2)


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.sgd(0.1),
        pytest.param(
            optax.adam(0.2),
            marks=pytest.mark.xfail(
                raises=ValueError,
                reason="Flax turns a pytree in its optimiser's state into a State",
            ),
        ),
    ],
    ids=["sgd", "adam"],
)
def test_nnx_optimizer_trains_a_frozen_param(optimizer):
    model = with_a_frozen_param()
    optimizer = nnx.Optimizer(model, optimizer, wrt=nnx.Param)
    step = nnx.jit(lambda m, optimizer: optimizer.update(m, nnx.grad(distance_from_five)(m)))
    for _ in range(300):
        step(model, optimizer)
    assert_close(model.weight.get_value().values(), np.array([5, 5]), 1e-4)


def test_optax_trains_a_frozen_param_on_the_models_state():
    model, optimizer = with_a_frozen_param(), optax.adam(0.2)

    @nnx.jit
    def step(model, state):
        params = nnx.state(model, nnx.Param)
        updates, state = optimizer.update(nnx.grad(distance_from_five)(model), state, params)
        nnx.update(model, optax.apply_updates(params, updates))
        return state

    state = optimizer.init(nnx.state(model, nnx.Param))
    for _ in range(300):
        state = step(model, state)
    assert_close(model.weight.get_value().values(), np.array([5, 5]), 1e-4)

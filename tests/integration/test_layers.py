"""The Flax layers."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jsparse
from jsparse import nn
from jsparse.nn import functional as F
from tests.helpers import NO_FLAX, assert_close, build, compilations
from tests.ops.convolution.clouds import cloud
from tests.ops.indexing.test_rewire import first_largest, mask_of, reference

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
        (nn.AvgPool3D(3, 2, 1, True), F.avg_pool3d(x, 3, 2, 1, True)),
    ]:
        assert_close(layer(x), expected)
    assert_close(nn.MaxPool2D([2, 1])(x[0]), F.max_pool2d(x[0], (2, 1)))
    summed = nn.AvgPool2D([2, 1], divisor_override=1)(x[0])
    assert_close(summed, F.avg_pool2d(x[0], (2, 1), divisor_override=1))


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


def test_a_linear_layers_state_has_the_names_that_checkpoints_hold():
    layer = nn.Linear(2, 3, weight=build({(0, 2): 1, (1, 0): 2}, (2, 3)), rngs=nnx.Rngs(0))
    state = jax.tree.map(np.ndarray.tolist, jax.device_get(nnx.to_pure_dict(nnx.state(layer))))
    assert state == {"bias": [0, 0, 0], "cols": [1, 0], "crows": [0, 1, 1, 2], "values": [2, 1]}


@pytest.mark.extended
@pytest.mark.parametrize(
    ("density", "count", "dtype", "use_bias"),
    [(0.3, 11, jnp.float32, True), (1, 35, jnp.float32, False), (1e-9, 1, jnp.bfloat16, True)],
)
def test_from_dense_keeps_the_largest_weights(density, count, dtype, use_bias):
    ones = jax.nn.initializers.ones
    dense = nnx.Linear(5, 7, use_bias=use_bias, param_dtype=dtype, bias_init=ones, rngs=nnx.Rngs(0))
    kernel = np.random.default_rng(0).integers(-3, 4, (5, 7))  # With ties and zeros.
    dense.kernel[...] = jnp.asarray(kernel, dtype)
    mask, x = first_largest(kernel, np.ones((5, 7), bool), count), jnp.arange(5, dtype=dtype)
    for convert in (nn.Linear.from_dense, nnx.jit(nn.Linear.from_dense, static_argnums=1)):
        layer = convert(dense, density)
        assert (layer.values.shape, layer(x).dtype) == ((count,), dtype)
        np.testing.assert_array_equal(mask_of(layer.weight), mask)
        assert layer(x).tolist() == (np.arange(5) @ (kernel * mask) + use_bias).tolist()
        for leaf in jax.tree.leaves(layer):
            leaf.delete()  # As donation does, which must spare the dense layer.
    assert dense(x).tolist() == (np.arange(5) @ kernel + use_bias).tolist()


class DenseRigl:
    """Adam on one masked, dense weight, in NumPy."""

    def __init__(self, weight):
        self.mask, self.weight = mask_of(weight), np.asarray(weight.to_dense(), float)
        self.first = self.second = self.steps = 0

    def update(self, gradient):
        self.steps += 1
        self.first = 0.9 * self.first + 0.1 * gradient * self.mask
        self.second = 0.999 * self.second + 0.001 * gradient**2 * self.mask
        scale = np.sqrt(self.second / (1 - 0.999**self.steps)) + 1e-8
        self.weight = self.weight - 0.05 * self.first / (1 - 0.9**self.steps) / scale

    def rewire(self, count, gradient):
        self.mask = reference(self.mask, self.weight, count, gradient)
        self.weight, self.first, self.second = (
            x * self.mask for x in (self.weight, self.first, self.second)
        )


@pytest.mark.extended
@pytest.mark.parametrize("padding", [0, 2])
def test_rewiring_with_adam_matches_dense_training_and_compiles_once(padding):
    rng = np.random.default_rng(0)
    weights = [
        jsparse.random(jax.random.key(seed), (6, 5), 12, capacity=12 + padding) for seed in range(2)
    ]
    layers = [nn.Linear(6, 5, bias_attr=False, weight=w, rngs=nnx.Rngs(0)) for w in weights]
    model = nnx.Dict(layers=nnx.List(layers), dense=nnx.Param(jnp.ones(12 + padding)))
    optimizer = nnx.Optimizer(model, optax.adam(0.05), wrt=nnx.Param)
    references = list(map(DenseRigl, weights))

    @nnx.jit
    def step(model, optimizer, x, targets, counts):
        def loss(model):
            errors = jnp.stack([layer(x) for layer in model.layers]) - targets
            return jnp.sum(errors**2) / 2 + jnp.sum(model.dense[...] * jnp.arange(12 + padding))

        # Adam's first step gives all regrown weights one size, which only rounding would order.
        for _ in range(2):
            optimizer.update(model, nnx.grad(loss)(model))
        for layer, target, count in zip(model.layers, targets, counts, strict=True):
            g = layer(x) - target
            layer.rewire(count, inputs=x, cotangents=g, optimizer=optimizer, model=model)

    seen = []
    for count in range(8, -1, -1):
        x, targets = np.float32(rng.normal(size=(9, 6))), np.float32(rng.normal(size=(2, 9, 5)))
        with compilations() as compiled:
            step(model, optimizer, x, targets, np.int32([count, count // 2]))
        seen.append(len(compiled))
        for dense, target, own in zip(references, targets, (count, count // 2), strict=True):
            for _ in range(2):
                dense.update(x.T @ (x @ dense.weight - target))
            dense.rewire(own, x.T @ (x @ dense.weight - target))
    assert seen == [1] + [0] * 8
    adam = optimizer.opt_state[0]
    for nth, (layer, dense, start) in enumerate(zip(layers, references, weights, strict=True)):
        np.testing.assert_array_equal(mask_of(layer.weight), dense.mask)
        assert (dense.mask != mask_of(start)).any()
        vectors = layer.values, adam.mu["layers"][nth]["values"], adam.nu["layers"][nth]["values"]
        for vector, expected in zip(
            vectors, (dense.weight, dense.first, dense.second), strict=True
        ):
            assert_close(vector[...], np.pad(expected.T[dense.mask.T], (0, padding)), 1e-4)
    assert_close(adam.mu["dense"][...], np.arange(12 + padding) * (1 - 0.9**18), 1e-5)
    assert adam.count[...] == optimizer.step[...] == 18


def small_layer():
    weight = build({(0, 0): 0.5, (0, 2): 2, (1, 1): -3}, (2, 3))
    return nn.Linear(2, 3, bias_attr=jax.nn.initializers.ones, weight=weight, rngs=nnx.Rngs(0))


@pytest.mark.extended
def test_a_layer_that_is_its_optimisers_model_leaves_its_bias_alone():
    layer = small_layer()  # It has three weights and three biases.
    optimizer = nnx.Optimizer(layer, optax.sgd(0, momentum=0.9), wrt=nnx.Param)
    trace = optimizer.opt_state[0].trace
    trace["bias"][...] = trace["values"][...] = jnp.array([10.0, 20.0, 30.0])
    layer.rewire(1, inputs=[1.0, 2.0], cotangents=[1.0, 1.0, 4.0], optimizer=optimizer)
    assert layer.weight.to_dense().tolist() == [[0, 0, 2], [0, -3, 0]]
    assert trace["values"][...].tolist() == [20, 30, 0]
    assert trace["bias"][...].tolist() == [10, 20, 30]


@pytest.mark.extended
def test_a_shared_layer_is_rewired_at_random_and_restored():
    layer = nn.Linear(20, 20, 0.1, rngs=nnx.Rngs(0))
    model, x = nnx.Sequential(layer, layer), jnp.ones(20)
    optimizer = nnx.Optimizer(model, optax.adam(0.01), wrt=nnx.Param)
    optimizer.update(model, nnx.state(model, nnx.Param))
    moment, before = optimizer.opt_state[0].mu["layers"][0]["values"], mask_of(layer.weight)

    @nnx.jit
    def rewire(model, optimizer, count):
        model.layers[1].rewire(count, key=jax.random.key(0), optimizer=optimizer, model=model)

    rewire(model, optimizer, 15)
    is_new = (mask_of(layer.weight) & ~before).T[mask_of(layer.weight).T]
    assert is_new.sum() > 10
    assert (layer.values[...] == 0).tolist() == (moment[...] == 0).tolist() == is_new.tolist()
    restored = nn.Linear(20, 20, 0.1, rngs=nnx.Rngs(1))
    nnx.update(restored, nnx.to_pure_dict(nnx.state(layer)))
    assert_close(restored(x), layer(x), 0)
    rewire(model, optimizer, 41)  # It stores 40.
    assert np.isnan(layer.values[...]).all() and np.isnan(layer(x)).any()


@pytest.mark.extended
def test_a_refused_rewiring_changes_nothing():
    layer = small_layer()
    model = nnx.Sequential(layer, small_layer())
    optimizer = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)
    usual = {"count": 1, "inputs": [1.0, 2.0], "cotangents": [1.0, 1.0, 4.0]}
    for arguments, error, message in [
        ({"optimizer": optimizer}, ValueError, "Pass the module that the optimizer was made for"),
        ({"optimizer": optimizer, "model": small_layer()}, ValueError, "is not among the parts"),
        ({"optimizer": optax.adam(0.1)}, TypeError, "must be an nnx.Optimizer"),
        ({"model": model}, TypeError, "give both"),
        ({"count": 4}, ValueError, "from 0 to the 3 entries that the weight stores, got 4"),
        ({"inputs": [1.0]}, ValueError, r"shape \(2, 3\), .* got \(1,\) and \(3,\)"),
    ]:
        with pytest.raises(error, match=message):
            layer.rewire(**usual | arguments)
    assert_close(layer, small_layer(), 0)
    with pytest.raises(TypeError, match="layer must be an nnx.Linear, got jsparse"):
        nn.Linear.from_dense(layer, 0.5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda rngs: nn.Conv3D(3, 4, 3, groups=2, rngs=rngs), "Conv3D: groups=2 must divide"),
        (lambda rngs: nn.Conv2D(3, 4, 3, padding_mode="reflect", rngs=rngs), "must be 'zeros'"),
        (lambda rngs: nn.SubmConv2D(3, 4, 3, data_format="NCHW", rngs=rngs), "must be 'NHWC'"),
        (lambda rngs: nn.Linear(3, 4, 1.5, rngs=rngs), "density must be above 0 and at most 1"),
        (lambda rngs: nn.Linear.from_dense(nnx.Linear(3, 4, rngs=rngs), 0), "at most 1, got 0"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make(nnx.Rngs(0))


def test_the_layers_are_listed():
    layers = set(dir(nn)) - {"functional", "fit_capacities", "set_capacities", "load_spconv"}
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

"""The layers' dtypes and capacities, and the layers that act on each site."""

import json
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse import nn
from jsparse.nn import functional as F
from tests.helpers import NO_FLAX, assert_close

nnx = pytest.importorskip("flax.nnx", reason=NO_FLAX)
pytestmark = pytest.mark.usefixtures("x32")

BF16, F32 = jnp.bfloat16, jnp.float32
ONES = jax.nn.initializers.ones


def grid(seed=0, share=0.1, sites=(2, 8, 8, 8), capacity=256):
    rng = np.random.default_rng(seed)
    dense = rng.normal(size=(*sites, 2)) * (rng.random((*sites, 1)) < share)
    return jsparse.to_sparse_coo(np.float32(dense), sparse_dim=len(sites), capacity=capacity)


def sites_after(x, *sizes):
    """How many sites each of some windows that do not overlap leaves."""
    n, *places = np.asarray(x.indices())[:, : x.nnz()]
    return [len(set(zip(n, *(p // size for p in places), strict=True))) for size in sizes]


def network(**options):
    rngs = nnx.Rngs(0)
    return nnx.Sequential(
        nn.Conv3D(2, 4, 2, 2, rngs=rngs, **options),
        nn.BatchNorm(4, **options),
        nn.ReLU(),
        nn.Dropout(0.25, rngs=rngs),
        nn.MaxPool3D(2),
        nn.SiteLinear(4, 3, rngs=rngs, **options),
    )


def state_of(model):
    leaves = jax.tree.leaves(nnx.state(model))
    is_key = [jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) for leaf in leaves]
    return [
        (jax.random.key_data(x) if key else x).tolist()
        for x, key in zip(leaves, is_key, strict=True)
    ]


run = nnx.jit(lambda model, x: model(x))

LAYERS = {
    "Conv3D": (lambda **o: nn.Conv3D(2, 2, 2, **o), lambda: [grid()]),
    "Conv2D": (lambda **o: nn.Conv2D(2, 2, 2, **o), lambda: [grid(sites=(2, 8, 8))]),
    "SubmConv3D": (lambda **o: nn.SubmConv3D(2, 2, 3, **o), lambda: [grid()]),
    "SubmConv2D": (lambda **o: nn.SubmConv2D(2, 2, 3, **o), lambda: [grid(sites=(2, 8, 8))]),
    "InverseConv3D": (lambda **o: nn.InverseConv3D(2, 2, 1, **o), lambda: [grid()] * 2),
    "InverseConv2D": (
        lambda **o: nn.InverseConv2D(2, 2, 1, **o),
        lambda: [grid(sites=(2, 8, 8))] * 2,
    ),
    "SiteLinear": (lambda **o: nn.SiteLinear(2, 2, **o), lambda: [grid()]),
    "Linear": (lambda **o: nn.Linear(2, 2, 1.0, **o), lambda: [jnp.ones((3, 2))]),
    "BatchNorm": (lambda **o: nn.BatchNorm(2, **o), lambda: [grid()]),
    "LayerNorm": (lambda **o: nn.LayerNorm(2, **o), lambda: [grid()]),
    "InstanceNorm": (lambda **o: nn.InstanceNorm(2, **o), lambda: [grid()]),
}


@pytest.mark.extended(but={"name": "SiteLinear"})
@pytest.mark.parametrize("name", LAYERS)
def test_dtypes_mean_what_they_do_in_flax(name):
    make, inputs = LAYERS[name]
    for given, options in [
        (BF16, {}),
        (F32, {"dtype": BF16}),
        (BF16, {"param_dtype": BF16}),
        (F32, {"param_dtype": BF16}),
        (BF16, {"dtype": F32, "param_dtype": BF16}),
    ]:
        flax = nnx.Linear(2, 2, **options, rngs=nnx.Rngs(0))
        expected = flax(jnp.ones(2, given)).dtype
        if name.endswith("Norm") and "dtype" not in options:
            expected = given
        layer = make(**options, rngs=nnx.Rngs(0))
        arguments = [x.astype(given) for x in inputs()]
        assert nnx.eval_shape(lambda m, a: m(*a), layer, arguments).dtype == expected
        assert {p.dtype for p in jax.tree.leaves(nnx.state(layer, nnx.Param))} == {
            flax.kernel.dtype
        }
        assert all(s.dtype == F32 for s in jax.tree.leaves(nnx.state(layer, nnx.BatchStat)))


@pytest.mark.extended
@pytest.mark.parametrize("param_dtype", [F32, BF16])
def test_a_network_trains_in_bfloat16(param_dtype):
    x, full, half = grid(), network(), network(dtype=BF16, param_dtype=param_dtype)
    params = nnx.state(full, nnx.Param)
    nnx.update(half, jax.tree.map(lambda p: p.astype(param_dtype), params))

    @nnx.jit
    def step(model, x):
        def loss(model):
            out = model(x).values()
            return (out.astype(F32) ** 2).sum(), out

        with jax.numpy_dtype_promotion("strict"):
            return nnx.grad(loss, has_aux=True)(model)

    (_, expected), (gradients, out) = step(full, x), step(half, x)
    assert out.dtype == BF16
    assert {g.dtype for g in jax.tree.leaves(gradients)} == {jnp.dtype(param_dtype)}
    assert np.abs(np.float32(out) - expected).max() < 2**-5 * np.abs(expected).max()
    assert half.layers[1].variance.dtype == F32
    assert_close(half.layers[1].variance[...], full.layers[1].variance[...], 2**-8)


def test_a_sync_batch_norm_takes_dtypes():
    layer = nn.SyncBatchNorm(2, axis_name="parts", dtype="bfloat16", param_dtype=BF16)
    assert (layer.dtype, layer.weight.dtype, layer.mean.dtype) == (BF16, BF16, F32)


def test_a_calls_capacity_or_table_comes_before_the_layers():
    x = grid()
    table = F.neighbour_table(x, 2, 2, capacity=140)
    for layer in (
        nn.Conv3D(2, 2, 2, 2, capacity=128, rngs=nnx.Rngs(0)),
        nn.MaxPool3D(2, capacity=128),
        nn.AvgPool3D(2, capacity=128),
    ):
        outs = jax.eval_shape(lambda m, x: (m(x), m(x, capacity=130), m(x, table=table)), layer, x)
        assert [out.capacity for out in outs] == [128, 130, 140]


def test_fitting_capacities_changes_nothing_else():
    model, samples = network(), [grid(0), grid(1, 0.02)]
    before = state_of(model)
    capacities = nn.fit_capacities(model, iter(samples), headroom=1, multiple=1)
    needed = np.max([sites_after(x, 2, 4) for x in samples], axis=0).tolist()
    assert capacities == dict(zip(["layers.0", "layers.4"], needed, strict=True))
    assert state_of(model) == before
    restored = network()
    nn.set_capacities(restored, json.loads(json.dumps(capacities)))
    assert nnx.graphdef(restored) == nnx.graphdef(model)


@pytest.mark.extended
def test_a_fitted_sequential_runs_under_jit_and_overflows_loudly():
    model, x = network(), grid()
    model.eval()
    expected = model(x).to_dense()
    nn.fit_capacities(model, [x], headroom=1, multiple=1)
    assert_close(run(model, x).to_dense(), expected, 1e-5)
    out = run(model, grid(2, 0.2))
    assert np.isnan(jax.jit(jsparse.values)(out)).all()
    with pytest.raises(jsparse.CapacityError):
        jsparse.check(out)
    nn.fit_capacities(model, [grid(2, 0.2)])  # The capacities that it has are no obstacle.
    jsparse.check(run(model, grid(2, 0.2)))


@pytest.mark.extended
def test_fitting_shared_unused_and_custom_layers():
    class Positives(nn.CapacityLayer):
        def __init__(self):
            self.pool, self.spare = nn.MaxPool3D(2), nn.MaxPool3D(2, capacity=7)

        def __call__(self, x, level):
            self.pool(self.pool(x))
            return jsparse.select(x, x.values()[:, 0] > level, capacity=self.capacity)

    model, x, exact = Positives(), grid(), {"headroom": 1, "multiple": 1}
    expected = {"pool": sites_after(x, 2)[0], "spare": 7, "": (x.values()[:, 0] > 0.5).sum()}
    assert nn.fit_capacities(model, [(x, 0.5)], **exact) == expected
    assert nn.fit_capacities(model, [{"x": x}], lambda m, s: m(s["x"], 0.5), **exact) == expected
    with pytest.raises(TypeError, match="level"):
        nn.fit_capacities(model, [x])
    assert model.pool.capacity == expected["pool"]
    assert nn.fit_capacities(nn.ReLU(), [x]) == {}


def test_site_linear_and_its_gradients_leave_padding_out():
    x, layer = grid(), nn.SiteLinear(2, 3, bias_attr=ONES, rngs=nnx.Rngs(0))
    values = np.asarray(x.values(), float)[: x.nnz()]

    def total(layer, x):
        out = layer(x).values()
        return out.sum(), out

    gradients, out = nnx.jit(nnx.grad(total, has_aux=True))(layer, x)
    expected = values @ np.asarray(layer.weight[...]) + 1
    assert_close(out, np.pad(expected, [(0, x.capacity - x.nnz()), (0, 0)]), 1e-5)
    assert_close(gradients["weight"][...], np.outer(values.sum(0), np.ones(3)), 1e-5)
    assert gradients["bias"][...].tolist() == [x.nnz()] * 3


@pytest.mark.extended(but={"name": "LayerNorm"})
@pytest.mark.parametrize("name", ["LayerNorm", "InstanceNorm"])
def test_local_norms_and_their_gradients_match_numpy(name):
    x, layer = grid(), getattr(nn, name)(2, epsilon=0.25)
    weight, bias = np.array([2.0, -3.0]), np.array([0.5, 1.0])
    nn.load_spconv(layer, {"weight": weight, "bias": bias})
    layer.eval()
    values, samples = (
        np.asarray(x.values(), float)[: x.nnz()],
        np.asarray(x.indices())[0, : x.nnz()],
    )
    axis = 1 if name == "LayerNorm" else 0
    parts = [values[samples == n] - values[samples == n].mean(axis, keepdims=True) for n in (0, 1)]
    standard = np.concatenate([p / np.sqrt(p.var(axis, keepdims=True) + 0.25) for p in parts])
    expected = standard * weight + bias

    def loss(layer, x):
        out = layer(x).values()
        return (out + out**2 / 2).sum(), out

    gradients, out = nnx.jit(nnx.grad(loss, has_aux=True))(layer, x)
    assert_close(out, np.pad(expected, [(0, x.capacity - x.nnz()), (0, 0)]), 1e-5)
    assert_close(gradients["weight"][...], ((1 + expected) * standard).sum(0), 1e-5)
    assert_close(gradients["bias"][...], (1 + expected).sum(0), 1e-5)


@pytest.mark.extended
def test_local_norms_without_parameters_are_their_functions():
    x = grid()
    for kind, function in (nn.LayerNorm, F.layer_norm), (nn.InstanceNorm, F.instance_norm):
        layer = kind(2, weight_attr=False, bias_attr=False)
        assert jax.tree.leaves(nnx.state(layer)) == []
        assert_close(layer(x), function(x))


@pytest.mark.extended
def test_inverse_conv2d_is_its_function():
    x, layer = grid(sites=(2, 8, 8)), nn.InverseConv2D(2, 3, 2, 2, bias_attr=ONES, rngs=nnx.Rngs(0))
    coarse = F.conv2d(x, jnp.ones((2, 2, 2, 2)), stride=2)
    assert_close(layer(coarse, x), F.inverse_conv2d(coarse, layer.weight[...], x, jnp.ones(3), 2))


@pytest.mark.extended
def test_dropout_follows_the_mode():
    x, layer = grid(), nn.Dropout(0.5, rngs=nnx.Rngs(0))
    first, second = run(layer, x).values(), run(layer, x).values()
    assert ((first == 0) | (first == 2 * x.values())).all() and (first != second).any()
    assert 0.35 < np.count_nonzero(first) / (2 * x.nnz()) < 0.65
    assert layer(x, deterministic=True) is x
    if hasattr(nnx, "view"):
        assert nnx.view(layer, deterministic=True)(x) is x
    layer.eval()
    assert layer(x) is x
    layer.train()
    assert layer(x) is not x
    bare, key = nn.Dropout(0.5), jax.random.key(1)
    assert_close(bare(x, rngs=key), F.dropout(x, 0.5, key))
    assert_close(nnx.Sequential(bare)(x, rngs=nnx.Rngs(3)), bare(x, rngs=nnx.Rngs(3)))


@pytest.mark.extended
def test_layers_that_were_pickled_without_the_new_settings_still_run():
    rngs = nnx.Rngs(0)
    layers = nn.Conv3D(2, 2, 2, 2, rngs=rngs), nn.BatchNorm(2), nn.MaxPool3D(2)
    model = nnx.Sequential(*layers, F.global_pool, nn.Linear(2, 2, 1.0, rngs=rngs))
    expected = model(grid())
    for layer in *layers, model.layers[-1]:
        for name in "dtype", "capacity":
            vars(layer).pop(name, None)
    restored = pickle.loads(pickle.dumps(model))
    assert list(nn.fit_capacities(restored, [grid()])) == ["layers.0", "layers.2"]
    assert_close(run(restored, grid()), expected, 1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda r: nn.Conv3D(2, 2, 2, dtype=int, rngs=r), TypeError, "Conv3D: dtype must be a fl"),
        (lambda r: nn.BatchNorm(2, param_dtype="int8"), TypeError, "param_dtype .* got int8"),
        (lambda r: nn.MaxPool3D(2, capacity=-1), ValueError, "MaxPool3D: capacity must not be"),
        (lambda r: nn.Linear(2, 2, rngs=r), TypeError, "use SiteLinear"),
        (lambda r: nn.SiteLinear(3, 2, rngs=r)(grid()), ValueError, r"3\), got \(2, 8, 8, 8, 2\)"),
        (lambda r: nn.SiteLinear(2, 2, rngs=r)(jnp.eye(2)), TypeError, "use nnx.Linear"),
        (lambda r: nn.LayerNorm(3, 0, False, False)(grid()), ValueError, r"3\), got \(2, 8, 8,"),
        (lambda r: nn.LayerNorm(2)(jnp.eye(2)), TypeError, "layer_norm"),
        (lambda r: nn.InstanceNorm(2, -1.0), ValueError, "epsilon must be .* at least 0, got -1"),
        (lambda r: nn.InstanceNorm(2)(grid(sites=(9,))), ValueError, r"\(N, \*spatial axes, C\)"),
        (lambda r: nn.Dropout(1.5), ValueError, "rate must be from 0 to 1, got 1.5"),
        (lambda r: nn.Dropout(0.5)(grid()), ValueError, "training needs rngs"),
        (lambda r: nn.fit_capacities(nn.MaxPool3D(2), grid()), TypeError, r"Pass \[x\]"),
        (lambda r: nn.fit_capacities(nn.MaxPool3D(2), []), ValueError, "samples is empty"),
        (lambda r: nn.fit_capacities(F.relu, [grid()]), TypeError, "must be an nnx.Module"),
        (
            lambda r: nn.fit_capacities(nn.MaxPool3D(2), [grid()], run),
            TypeError,
            "or jit the function",
        ),
        (
            lambda r: nn.set_capacities(nnx.Sequential(nn.MaxPool3D(2)), {"pool": 3}),
            ValueError,
            r"are \['layers.0'\], got \['pool'\]",
        ),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(nnx.Rngs(0))


@pytest.mark.parametrize(
    ("channels", "kernel_size", "wanted"),
    [(4, (3, 3, 3), "3 spatial axes, 4"), (2, (3, 3), "2 spatial axes, 2")],
)
def test_a_convolution_blames_an_input_that_does_not_fit_it(channels, kernel_size, wanted):
    layer = nn.SubmConv(channels, 2, kernel_size, groups=2, weight_attr=ONES, rngs=nnx.Rngs(0))
    message = rf"SubmConv: x must have shape \(N, {wanted}\), got \(2, 8, 8, 8, 2\)"
    with pytest.raises(ValueError, match=message):
        layer(grid())


def test_fitting_capacities_to_a_loader_that_is_used_up_says_so():
    model, loader = nnx.Sequential(nn.MaxPool3D(2)), iter([grid()])
    found = nn.fit_capacities(model, loader, headroom=1, multiple=1)
    assert list(found.values()) == sites_after(grid(), 2)
    with pytest.raises(ValueError, match="fit_capacities: samples is empty, or is an iterator"):
        nn.fit_capacities(model, loader)

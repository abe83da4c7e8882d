"""Weights in spconv's layouts load, and give spconv's results."""

import importlib
import importlib.util

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse import nn
from tests.helpers import NO_FLAX, SHARED_DATA, assert_close, needs_data

nnx = pytest.importorskip("flax.nnx", reason=NO_FLAX)
pytestmark = pytest.mark.usefixtures("x32")


@pytest.fixture
def peer():
    """The module of the networks in spconv."""
    if not importlib.util.find_spec("spconv"):
        pytest.skip("spconv is not a test dependency")
    module = importlib.import_module("benchmarks.spconv_networks")
    module.torch.manual_seed(0)
    return module


def small_model(**options):
    rngs = nnx.Rngs(0)
    return nnx.Sequential(
        nn.Conv3D(2, 4, (1, 2, 3), bias_attr=False, rngs=rngs, **options),
        nn.functional.relu,
        nnx.Sequential(nn.BatchNorm(4, **options)),
        nn.SubmConv3D(4, 5, 1, bias_attr=False, rngs=rngs, **options),
        nn.SiteLinear(5, 6, rngs=rngs, **options),
    )


def saved(version=2):
    rng = np.random.default_rng(0)
    shapes = {
        "0.weight": (4, 1, 2, 3, 2) if version == 2 else (1, 2, 3, 2, 4),
        **{f"2.0.{name}": (4,) for name in ("weight", "bias", "running_mean", "running_var")},
        "2.0.num_batches_tracked": (),
        "3.weight": (5, 1, 1, 1, 4) if version == 2 else (1, 1, 1, 4, 5),
        "4.weight": (6, 5),
        "4.bias": (6,),
    }
    return {name: rng.integers(-99, 99, shape).astype(float) for name, shape in shapes.items()}


@pytest.mark.parametrize(("version", "dtype"), [(1, jnp.float32), (2, jnp.bfloat16)])
def test_each_entry_lands_in_its_place(version, dtype):
    model, state = small_model(param_dtype=dtype), saved(version)
    detector = {f"backbone.{name}": value for name, value in state.items()} | {"backbone2.x": 1}
    nn.load_spconv(model, detector, version=version, prefix="backbone")
    conv, _, inner, pointwise, linear = model.layers
    weight = state["0.weight"]
    for variable, expected in [
        (conv.weight, np.einsum("odhwi->dhwio", weight) if version == 2 else weight),
        (inner.layers[0].mean, state["2.0.running_mean"]),
        (inner.layers[0].variance, state["2.0.running_var"]),
        (inner.layers[0].weight, state["2.0.weight"]),
        (pointwise.weight, state["3.weight"].reshape(1, 1, 1, 4, 5)),
        (linear.weight, state["4.weight"].T),
    ]:
        assert variable[...].tolist() == expected.tolist()
    assert (conv.weight.dtype, inner.layers[0].mean.dtype) == (dtype, jnp.float32)


def test_entries_that_do_not_fit_are_named_and_nothing_is_loaded():
    model, state = small_model(), saved(version=1) | {"0.bias": np.ones(4), "4.bias": np.ones(7)}
    del state["2.0.running_var"]
    with pytest.raises(ValueError, match="load_spconv") as error:
        nn.load_spconv(model, state)
    assert [line.strip() for line in str(error.value).splitlines()[1:]] == [
        "0.weight must have shape (4, 1, 2, 3, 2), got (1, 2, 3, 2, 4), which is the layout of "
        "version=1",
        "3.weight must have shape (5, 1, 1, 1, 4), got (1, 1, 1, 4, 5), which is the layout of "
        "version=1",
        "4.bias must have shape (6,), got (7,)",
        "2.0.running_var of shape (4,) is missing",
        "0.bias of shape (4,) is not used",
    ]
    assert_close(jax.tree.leaves(model), jax.tree.leaves(small_model()), 0)
    with pytest.raises(ValueError, match="and 8 more like these"):
        nn.load_spconv(model, saved() | {str(i): 0 for i in range(20)})
    with pytest.raises(ValueError, match="version must be 1 or 2, got '2.3'"):
        nn.load_spconv(model, saved(), version="2.3")
    with pytest.raises(TypeError, match="must map names to arrays, got str"):
        nn.load_spconv(model, "weights.pth")


@pytest.mark.extended
@pytest.mark.parametrize(
    ("rank", "kind", "window"),
    [
        (3, "Conv", {"kernel_size": (1, 2, 3), "stride": (1, 2, 1), "padding": (0, 1, 1)}),
        (3, "Conv", {"kernel_size": 1}),
        (3, "Conv", {"kernel_size": 1, "stride": (1, 1, 2)}),
        (3, "SubmConv", {"kernel_size": (3, 1, 5), "dilation": 2}),
        (2, "SubmConv", {"kernel_size": 1}),
        (3, "InverseConv", {"kernel_size": (3, 2, 3), "stride": 2, "padding": 1}),
        (2, "InverseConv", {"kernel_size": 2, "stride": 2}),
        (3, "ConvTranspose", {"kernel_size": (3, 2, 3), "stride": 2, "padding": (1, 0, 0)}),
        (2, "ConvTranspose", {"kernel_size": 1}),
    ],
)
def test_each_kind_of_convolution_matches_spconv(peer, rank, kind, window):
    torch, spconv, rngs, rng = peer.torch, peer.spconv, nnx.Rngs(0), np.random.default_rng(0)
    sites = (2, *[7] * rank)
    dense = rng.normal(size=(*sites, 3)) * (rng.random((*sites, 1)) < 0.3)
    x = jsparse.to_sparse_coo(np.float32(dense), sparse_dim=rank + 1)
    first = "Conv" if kind == "InverseConv" else kind
    name = "SubMConv" if kind == "SubmConv" else f"Sparse{first}"
    ours = [getattr(nn, f"{first}{rank}D")(3, 4, **window, rngs=rngs)]
    theirs = [getattr(spconv, f"{name}{rank}d")(3, 4, **window, indice_key="key")]
    if kind == "InverseConv":
        ours.append(getattr(nn, f"InverseConv{rank}D")(4, 5, **window, rngs=rngs))
        inverse = getattr(spconv, f"SparseInverseConv{rank}d")
        theirs.append(inverse(4, 5, window["kernel_size"], "key"))
    reference = spconv.SparseSequential(*theirs)
    nn.load_spconv(nnx.Sequential(*ours), reference.state_dict())
    out = ours[1](ours[0](x), x) if kind == "InverseConv" else ours[0](x)
    values, indices = (torch.tensor(np.array(a, order="C")) for a in (x.data, x.indices().T))
    with torch.no_grad(), peer.one_thread():
        expected = reference(spconv.SparseConvTensor(values, indices, sites[1:], 2))
    order = np.lexsort(expected.indices.numpy().T[::-1])
    assert out.indices().T.tolist() == expected.indices[order].tolist()
    assert_close(out.values(), expected.features[order].numpy(), 1e-5)


@pytest.mark.extended
def test_a_dense_head_in_bfloat16_matches_torch():
    torch = pytest.importorskip("torch", reason="torch is not a test dependency")
    t, rngs = torch.nn, nnx.Rngs(0)
    theirs = t.Sequential(t.Conv2d(2, 3, (1, 3)), t.BatchNorm2d(3), t.Linear(3, 4), t.LayerNorm(4))
    ours = nnx.Sequential(
        nnx.Conv(2, 3, (1, 3), padding="VALID", rngs=rngs),
        nnx.BatchNorm(3, use_running_average=True, rngs=rngs),
        nnx.Linear(3, 4, rngs=rngs),
        nnx.LayerNorm(4, epsilon=1e-5, rngs=rngs),
    )
    torch.manual_seed(0)
    for value in theirs.state_dict().values():
        value.copy_(torch.rand(value.shape) + 0.1)
    nn.load_spconv(ours, theirs.bfloat16().state_dict(keep_vars=True))
    x, theirs = torch.randn(1, 2, 4, 5), theirs.float().eval()
    expected = theirs[2:](theirs[:2](x).permute(0, 2, 3, 1)).detach().numpy()
    assert_close(ours(x.permute(0, 2, 3, 1).numpy()), expected, 1e-4)


@pytest.mark.extended
@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")  # In spconv's dense().
@pytest.mark.parametrize(
    ("network", "scan"),
    [
        ("minkunet", None),
        ("second", None),
        pytest.param("minkunet", "nuscenes", marks=[needs_data, pytest.mark.exhaustive]),
        pytest.param("second", "semantickitti", marks=[needs_data, pytest.mark.exhaustive]),
    ],
)
def test_the_published_networks_match_spconv(peer, example, network, scan):
    if scan:
        points = np.load(SHARED_DATA / f"clouds/{scan}.npz")["points"][:, :4]
    else:
        points = example("second").load(None)[::4] / np.float32([4, 4, 4, 1])
    options = {"size": "tiny"} if network == "minkunet" and not scan else {}
    make = getattr(importlib.import_module("benchmarks.point_networks"), network)
    ours, theirs = make(points, nnx.Rngs(0), **options)
    out, expected = np.asarray(ours.read(ours.run())), theirs.read(None).numpy()
    assert expected.std(tuple(range(expected.ndim - 1))).mean() > 0.01  # The signal gets through.
    assert np.abs(out - expected).max() < 1e-4 * np.abs(expected).max()

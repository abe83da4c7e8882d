"""The Mosaic kernels, run as plain JAX and lowered for CUDA. gpu_checks/ executes their PTX."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from gpu_checks import steps
from jsparse import tuning
from jsparse._core import _compat
from jsparse._core.primitive import PRIMITIVES
from jsparse.kernels import grids
from jsparse.nn import functional as F
from jsparse.tuning import MosaicAttentionConfig, MosaicConfig, MosaicConvConfig
from tests.helpers import (
    HAS_TRITON,
    assert_close,
    from_mask,
    lower_for_cuda,
    mosaic_kernels,
    on_mosaic,
)
from tests.kernels import test_attention_kernels as attention
from tests.kernels import test_convolution_kernels as convolution
from tests.kernels import test_softmax_kernels as softmax
from tests.kernels import test_triton_products as products
from tests.kernels.matrices import all_products, assert_exact, skewed, small_integers


@pytest.mark.extended(but={"width": 7})
@pytest.mark.parametrize(
    ("width", "dtype", "config"),
    [
        (7, jnp.bfloat16, None),
        (1, np.float64, MosaicConfig(256)),
        (16, np.float16, MosaicConfig(4, loads=2)),
        (130, np.float32, MosaicConfig(1)),  # Its partial sums take two more launches.
    ],
)
def test_products(width, dtype, config):
    args, expected = products.problem(width, dtype)
    with on_mosaic(matmul=config, masked_matmul=config):
        assert_exact(jax.jit(all_products)(*args), expected, dtype)


@pytest.mark.extended
def test_rows_that_end_anywhere_in_a_team_or_a_block():
    """A block has 4 teams of 2 entries here, and the matrices share one compilation."""
    rng, dense = np.random.default_rng(0), small_integers(20, 64)
    for _ in range(200):
        lengths = rng.choice([0, 0, 1, 2, 3, 4, 8, 16, 20], 12) * (rng.random(12) < rng.random())
        matrix = (np.arange(20) < lengths[:, None]) * rng.integers(1, 4, (12, 20)).astype(float)
        with on_mosaic(matmul=MosaicConfig(2)):
            product = from_mask(matrix > 0, matrix[matrix > 0], "csr", 240) @ dense
        np.testing.assert_array_equal(product, matrix @ dense)


@pytest.mark.extended(but={"block": ()})
@pytest.mark.parametrize("block", [(), (5, 3), (200,)])
def test_softmax(block):
    args, expected = softmax.problem((11, 700), block, "f4")
    with on_mosaic():
        assert_close(jax.jit(softmax.value_and_pullback)(*args), expected, 1e-5)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("stored", "width", "dtype", "extras", "tolerance"),
    [
        (attention.BAND, 5, "f4", True, 1e-4),
        (attention.BAND, 70, "f8", False, 1e-10),
        (attention.BAND, 16, jnp.bfloat16, False, 0.1),
        (skewed(40, 300).toarray() != 0, 5, "f4", True, 1e-4),
        (skewed(11, 90).toarray() != 0, 300, "f8", False, 1e-9),
    ],
    ids=["blocks", "blocks-in-passes", "blocks-bfloat16", "rows", "rows-in-tiles"],
)
def test_attention(stored, width, dtype, extras, tolerance):
    (mask, *args), expected = attention.problem(stored, width, dtype, extras)
    config = MosaicAttentionConfig(16, outputs=64)
    with on_mosaic(attention=config, attention_grad=config):
        assert_close(jax.jit(attention.with_gradients)(mask.freeze(), *args), expected, tolerance)


@pytest.mark.extended(but={"dtype": np.float32})
@pytest.mark.parametrize(
    ("shape", "dtype", "config"),
    [
        ((300, 1, 3, 5), np.float32, None),
        ((40, 2, 33, 70), jnp.bfloat16, None),
        ((3000, 1, 40, 20), np.float64, MosaicConvConfig(128, 16, 16)),
        ((40, 70, 1, 1), np.float16, None),
    ],
)
def test_convolution(shape, dtype, config):
    args, expected = convolution.problem(*shape, dtype)
    with on_mosaic(conv=config, conv_weight_grad=config):
        assert_exact(convolution.both_kernels(*args), expected, dtype)


def summed_duplicates(sites, values):
    return jsparse.sparse_coo_tensor(sites[None], values, (5, values.shape[1])).to_dense()


@pytest.mark.extended(but={"dtype": "f4"})
@pytest.mark.parametrize("dtype", ["f4", "c8", "i4"])
def test_duplicates_are_summed_and_their_gradient_is_gathered(dtype):
    sites, values = np.random.default_rng(0).choice([0, 3, 3, 4], 900), small_integers(900, 16)
    values = (values * (1 + 2j) if dtype == "c8" else values).astype(dtype)
    expected = np.eye(5)[sites].T @ values
    with on_mosaic():
        np.testing.assert_array_equal(jax.jit(summed_duplicates)(sites, values), expected)
        if dtype == "f4":
            gradient = jax.grad(lambda x, sites: (summed_duplicates(sites, x) ** 2).sum() / 2)
            np.testing.assert_array_equal(jax.jit(gradient)(values, sites), expected[sites])
            assert {"segment_sum", "gather"} <= mosaic_kernels(gradient, values, sites)


@pytest.mark.extended
def test_every_row_of_an_overflowed_array_is_nan():
    (x, left, right), _ = products.problem(4)
    with on_mosaic():
        results = jax.jit(lambda x: all_products(x.with_capacity(700), left, right))(x)
    assert all(np.isnan(result).all() for result in results)


@pytest.fixture
def without_triton(monkeypatch):
    optional = _compat._optional
    monkeypatch.setattr(
        _compat, "_optional", lambda name: ImportError() if "triton" in name else optional(name)
    )
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.mark.extended
def test_without_triton_every_op_lowers_to_mosaic_in_both_passes(without_triton):
    by_blocks = {"block_forward", "block_query_grad", "block_key_value_grad"}
    for function, args, names in [
        (all_products, products.problem(3)[0], {"spmm", "sddmm"}),
        (
            softmax.value_and_pullback,
            softmax.problem((11, 9), (), "f4")[0],
            {"softmax", "softmax_grad"},
        ),
        (
            attention.with_gradients,
            # A bias's gradient is updated in place, and jax 0.10.2 drops such a kernel's name.
            attention.problem(attention.BAND, 5, "f4", extras=False)[0],
            {"attention", "attention_grad", "spmm", *by_blocks},
        ),
        (
            convolution.both_kernels,
            convolution.problem(9, 1, 3, 5, "f2")[0],
            {"convolve", "correlate"},
        ),
    ]:
        with warnings.catch_warnings():
            warnings.simplefilter("error", tuning.GpuFallbackWarning)
            launched = mosaic_kernels(function, *args)
        assert {name for name in launched if not name.endswith("partials")} == names


@pytest.mark.extended
@pytest.mark.skipif(
    HAS_TRITON, reason="Triton is the default here; gpu_checks compiles these steps"
)
@pytest.mark.parametrize(
    ("step", "ops"),
    [
        ("GCN step", {"matmul"}),
        ("GAT step", {"matmul", "masked_matmul", "softmax", "softmax_grad", "scatter_add"}),
        ("U-Net step", {"conv", "conv_weight_grad"}),
        ("transformer step", {"attention", "attention_grad"}),
    ],
)
def test_whole_steps_have_a_mosaic_kernel_for_every_hot_op(step, ops, x32):
    decisions = tuning.explain(*steps.STEPS[step](), platform="cuda")
    assert {decision.kernel for decision in decisions} == {"mosaic"}
    assert ops <= {decision._key.op for decision in decisions}


def test_a_fall_to_xla_on_a_gpu_warns_once(monkeypatch):
    monkeypatch.setattr(PRIMITIVES["matmul"].family, "_has_warned", False)
    x = jsparse.from_scipy(skewed(5, 6), np.complex64)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for width in (2, 3):
            lower_for_cuda(jsparse.matmul, x, np.ones((6, width), np.complex64))
    (warning,) = (w for w in caught if w.category is tuning.GpuFallbackWarning)
    assert "matmul runs on XLA" in str(warning.message)
    assert "the mosaic kernel cannot serve: it takes float32" in str(warning.message)


@pytest.mark.parametrize(("kilobytes", "inputs", "has_blocks"), [(227, 64, True), (99, 32, False)])
def test_tiles_are_chosen_by_the_cards_shared_memory(monkeypatch, kilobytes, inputs, has_blocks):
    monkeypatch.setitem(grids._SHARED_KB, 9.0, kilobytes)
    args, heads = convolution.problem(9, 1, 128, 64, "f4")[0], np.ones((1, 1, 64, 256), "f4")
    mask = jsparse.masks.causal(64)
    with on_mosaic():
        decisions = tuning.explain(convolution.both_kernels, *args, platform="cuda")
        # The scale only keeps the two cases apart in JAX's caches, as the observer does above.
        launched = mosaic_kernels(lambda x: F.attention(x, x, x, mask, scale=kilobytes), heads)
    assert decisions[0].config.inputs == inputs
    assert ("block_forward" in launched) == has_blocks


def test_heads_whose_gradient_would_not_fit_shared_memory_go_by_rows(monkeypatch):
    """The forward blocks would fit, but the gradient's extra passes pad the narrower values."""
    monkeypatch.setitem(grids._SHARED_KB, 9.0, 99)
    key, value = (np.ones((1, 1, 64, width), "f4") for width in (192, 128))
    mask = jsparse.masks.causal(64)
    gradient = jax.grad(lambda key, value: F.attention(key, key, value, mask).sum(), (0, 1))
    with on_mosaic():
        assert "attention_grad" in mosaic_kernels(gradient, key, value)


def test_float64_attention_goes_by_rows_on_a_gpu():
    heads, mask = np.ones((1, 1, 64, 8)), jsparse.masks.causal(64)
    with on_mosaic():
        launched = mosaic_kernels(lambda x: F.attention(x, x, x, mask), heads)
    assert {name.removesuffix("_partials") for name in launched} == {"attention"}


@pytest.mark.filterwarnings("ignore::jsparse.tuning.GpuFallbackWarning")
def test_gathers_and_sums_fall_to_xla_on_a_card_too_old_for_mosaic(monkeypatch):
    monkeypatch.setattr(_compat, "LEAST_MOSAIC_CAPABILITY", 99.0)
    args = np.zeros(3, np.int32), np.ones((3, 16), np.float32)

    def both(sites, x):
        return jax.value_and_grad(lambda x: (summed_duplicates(sites, x) ** 2).sum())(x)

    with jsparse.backend("pallas"):
        decisions = tuning.explain(both, *args, platform="cuda")
    assert {d._key.op: d.kernel for d in decisions} == {"gather": "xla", "scatter_add": "xla"}
    with on_mosaic(), pytest.raises(jsparse.BackendError, match="needs compute capability"):
        tuning.explain(both, *args, platform="cuda")


def test_a_gather_or_a_sum_on_a_cpu_is_not_listed_as_tunable():
    args = np.zeros(3, np.int32), np.ones((3, 16), np.float32)
    assert tuning.explain(summed_duplicates, *args) == []
    (decision,) = tuning.explain(summed_duplicates, *args, platform="cuda")
    assert (decision.kernel, type(decision.config)) == ("mosaic", MosaicConfig)

"""The attention kernels against dense attention, on patterns large enough for each path."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from gpu_checks.references import dropout_factors
from jsparse.nn import functional
from jsparse.primitives.attention_blocks import blocks_or_rows
from jsparse.primitives.indexing_rows import Rows
from tests.helpers import (
    assert_close,
    from_mask,
    lower_for_cuda,
    needs_native,
    needs_triton,
    on_mosaic,
)
from tests.kernels.matrices import corrupted, skewed
from tests.ops.attention.samples import dense_softmax

ROW, COL = np.indices((70, 100))
BAND = (COL < ROW + 50) & (COL >= ROW - 20)


def with_gradients(mask, keys, inputs, rate=0.0):
    def attend(query, key, value, bias=None):
        dropout = {"dropout_rate": rate, "dropout_key": jax.random.key(0)}
        return functional.attention(query, key, value, mask, keys, bias=bias, **dropout)

    out, pullback = jax.vjp(attend, *inputs)
    return out, pullback(jnp.ones_like(out) + jnp.arange(out.shape[-1], dtype=out.dtype) / 8)


def problem(stored, width, dtype, extras=True, rate=0.0, heads=2):
    """The query has `heads` heads, and the key has 2."""
    rng, (length, n_keys) = np.random.default_rng(0), stored.shape
    mask = from_mask(stored, np.ones(stored.sum()), "csr", stored.sum() + 9)
    shapes = [
        (1, heads, length, width),
        (1, 2, n_keys, width),
        (1, 2, n_keys, width + 3),
        (heads, mask.capacity),
    ]
    inputs = [rng.normal(size=shape).astype(dtype) for shape in shapes[: 3 + extras]]
    keys = rng.random((1, n_keys)) < 0.9 if extras else None
    factors = dropout_factors(jax.random.key(0), rate, (1, heads, *stored.shape)) if rate else 1

    def dense(query, key, value, bias=None):
        spread = (
            0
            if bias is None
            else jnp.zeros((heads, *stored.shape)).at[:, *np.nonzero(stored)].set(bias[:, :-9])
        )
        key, value = (jnp.repeat(x, heads // 2, axis=1) for x in (key, value))
        weights = dense_softmax(query, key, stored & keys if extras else stored, bias=spread)
        return (weights * factors) @ value

    @jax.jit
    def expected(inputs):
        out, pullback = jax.vjp(dense, *inputs)
        return out, pullback(jnp.ones_like(out) + jnp.arange(out.shape[-1]) / 8)

    return (mask, keys, inputs), expected([x.astype(float) for x in inputs])


@needs_native
@pytest.mark.parametrize(("width", "dtype", "tolerance"), [(1, "f8", 1e-10), (20, "f4", 1e-4)])
def test_native(instruction_set, width, dtype, tolerance):
    args, expected = problem(skewed(150, 2500).toarray() != 0, width, dtype, extras=width > 1)
    with jsparse.backend("native"):
        assert_close(jax.jit(with_gradients)(*args), expected, tolerance)
        jax.block_until_ready(jax.jit(with_gradients)(corrupted(args[0], 0), *args[1:]))


@pytest.mark.extended
@needs_triton
@pytest.mark.parametrize(
    ("stored", "dtype", "extras", "tolerance"),
    [
        (BAND, "f4", True, 1e-4),
        (BAND, jnp.bfloat16, False, 0.1),
        (skewed(11, 90).toarray() != 0, "f4", True, 1e-4),
    ],
    ids=["blocks", "blocks-bfloat16", "rows"],
)
def test_pallas_interpreted(access_log, stored, dtype, extras, tolerance):
    args, expected = problem(stored, 5, dtype, extras)
    with jsparse.backend("pallas"):
        assert_close(jax.jit(with_gradients)(*args), expected, tolerance)
        if stored is BAND:  # By rows, one traced SpMM is run for each head: a false race.
            access_log.assert_clean()
        jax.block_until_ready(jax.jit(with_gradients)(corrupted(args[0], 0), *args[1:]))
    assert access_log.out_of_bounds == 0


@pytest.mark.extended
@pytest.mark.parametrize("stored", [BAND, skewed(40, 300).toarray() != 0], ids=["blocks", "rows"])
@pytest.mark.parametrize(
    "kernel",
    [
        "xla",
        pytest.param("native", marks=needs_native),
        "mosaic",
        pytest.param("pallas", marks=needs_triton),
    ],
)
def test_every_kernel_drops_the_same_weights_in_grouped_heads(kernel, stored):
    args, expected = problem(stored, 5, "f4", rate=0.25, heads=4)
    with on_mosaic() if kernel == "mosaic" else jsparse.backend(kernel):
        step = jax.jit(functools.partial(with_gradients, rate=0.25))
        chosen = {d.kernel for d in jsparse.tuning.explain(step, *args) if "attention" in d.op}
        assert chosen == {kernel}
        assert_close(step(*args), expected, 1e-4)
        jax.block_until_ready(step(corrupted(args[0], 0), *args[1:]))


def test_the_pattern_chooses_the_path_and_empty_blocks_are_left_out():
    @jax.jit
    def counts(mask):
        rows = Rows(mask.crows(), mask.cols(), None, mask.shape[1])
        return blocks_or_rows(
            rows, lambda b: (b.offsets[-1], b.is_full.sum(dtype="i4")), lambda: (jnp.int32(-1),) * 2
        )

    assert counts(jsparse.masks.sliding_window(256, 64, causal=True)) == (21, 7)
    assert counts(jsparse.to_sparse_csr(np.random.default_rng(0).random((256, 256)) < 0.1)) == (
        -1,
        -1,
    )


@needs_triton
@pytest.mark.parametrize("rate", [0.0, pytest.param(0.25, marks=pytest.mark.extended)])
def test_every_kernel_lowers_to_triton(rate):
    text = lower_for_cuda(functools.partial(with_gradients, rate=rate), *problem(BAND, 5, "f4")[0])
    for name in (
        "attention",
        "attention_grad",
        "block_attention",
        "block_query_grad",
        "block_key_value_grad",
    ):
        assert f'name = "jsparse_{name}"' in text

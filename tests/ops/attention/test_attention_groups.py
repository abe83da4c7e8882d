"""Query heads that share their keys and values."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from gpu_checks.references import dropout_factors
from jsparse import masks
from jsparse.nn import functional as F
from tests.helpers import assert_close, from_mask, primitives_in, temporary_bytes
from tests.ops.attention.samples import dense_softmax

B, H, L, S = 2, 6, 5, 7
KEY = jax.random.key(1)


def with_gradients(function, inputs):
    results, pullback = jax.vjp(function, *inputs)
    return results, pullback(jax.tree.map(jnp.cos, results))


@pytest.mark.extended
@pytest.mark.parametrize(
    ("patterns", "key_heads", "bias_axes", "layout"),
    [
        ((), 2, (H,), "csr"),
        ((), 1, (), "frozen csr"),
        ((B,), 3, (H,), "coo"),
        ((B,), 1, (), "csr"),
        ((B * H,), 2, (), "coo"),
        ((B * H,), 1, (), "frozen csr"),
    ],
)
def test_every_option_matches_dense_attention(backend, patterns, key_heads, bias_axes, layout):
    rng = np.random.default_rng(0)
    stored = rng.random((*patterns, L, S)) < 0.6
    mask = from_mask(stored, np.zeros(stored.sum()), layout, stored.sum() + 2)
    mask = mask.freeze() if "frozen" in layout else mask
    shapes = (B, H, L, 4), (B, key_heads, S, 4), (B, key_heads, S, 2), (*bias_axes, mask.capacity)
    inputs = [rng.normal(size=shape) for shape in shapes]
    keys, pairs = rng.random((B, S)) < 0.7, rng.random((L, S)) < 0.8
    as_heads = (B, -1, L, S) if patterns else (-1, L, S)
    allowed = stored.reshape(as_heads) & keys[:, None, None] & pairs
    factors = dropout_factors(KEY, 0.25, (B, H, L, S))

    def sparse(mask, query, key, value, bias):
        options = {"dropout_rate": 0.25, "dropout_key": KEY, "return_softmax": True}
        out, weights = F.attention(query, key, value, mask, keys, pairs, bias=bias, **options)
        weights = jnp.moveaxis(weights.to_dense(), (1, 2) if patterns else (0, 1), (-2, -1))
        return out, weights.reshape(B, H, L, S)

    def dense(query, key, value, bias):
        spread = jnp.zeros((*bias_axes, *stored.shape)).at[..., *np.nonzero(stored)]
        spread = spread.set(bias[..., :-2])
        spread = spread.swapaxes(0, 1) if patterns and bias_axes else spread.reshape(as_heads)
        key, value = (jnp.repeat(x, H // key_heads, axis=1) for x in (key, value))
        weights = dense_softmax(query, key, allowed, bias=spread) * factors
        return weights @ value, weights

    assert_close(
        jax.jit(lambda mask: with_gradients(lambda *x: sparse(mask, *x), inputs))(mask),
        jax.jit(lambda: with_gradients(dense, inputs))(),
    )


def test_heads_are_grouped_as_in_jaxs_own_attention():
    rng, mask = np.random.default_rng(0), masks.causal(L)
    inputs = [rng.normal(size=(B, L, heads, 4)).astype("f4") for heads in (H, 2, 2)]

    def sparse(*inputs):
        return F.attention(*(x.swapaxes(1, 2) for x in inputs), mask).swapaxes(1, 2)

    expected = jax.jit(lambda *x: jax.nn.dot_product_attention(*x, is_causal=True))(*inputs)
    assert_close(jax.jit(sparse)(*inputs), expected, 1e-5)


def test_the_step_is_one_primitive_each_way():
    gradient = jax.grad(lambda q, x, mask: F.attention(q, x, x, mask).sum(), (0, 1))
    args = jnp.ones((2, 4, 4, 2)), jnp.ones((2, 2, 4, 2)), masks.causal(4)
    assert primitives_in(gradient, *args) == ["attention", "attention_grad"]


@pytest.mark.extended
@pytest.mark.parametrize("backend", ["native"], indirect=True)
@pytest.mark.parametrize("patterns", [(), (B,), (B * 16,)])
def test_keys_and_values_are_not_repeated(backend, patterns):
    n_keys, width = 4096, 32
    stored = np.broadcast_to(np.eye(8, n_keys, dtype=bool), (*patterns, 8, n_keys))
    mask = from_mask(stored, np.ones(stored.sum()), "csr")
    query, key = (jax.ShapeDtypeStruct((B, *x, width), "f4") for x in ((16, 8), (2, n_keys)))
    # A mask for each sample has the keys and values transposed, which copies each once.
    assert temporary_bytes(F.attention, query, key, key, mask) < 2.1 * 4 * key.size


@pytest.mark.extended
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_half_precision_gradients_are_summed_over_a_large_group_in_single(backend, dtype):
    g = np.random.default_rng(0).uniform(1, 2, (1, 30, 1, 64)).astype(dtype)
    query, key = jnp.zeros_like(g), jnp.ones_like(g[:, :1])
    (gradient,) = jax.jit(
        lambda g: jax.vjp(lambda value: F.attention(query, key, value, masks.causal(1)), key)[1](g)
    )(g)
    assert gradient.dtype == dtype
    np.testing.assert_array_equal(gradient, g.astype(float).sum(1, keepdims=True).astype(dtype))


@pytest.mark.extended
@pytest.mark.parametrize("backend", ["xla"], indirect=True)
@pytest.mark.parametrize(("key_heads", "rate"), [(H, 0), (H, 0.25), (2, 0.25)])
def test_an_export_may_have_a_symbolic_batch(backend, key_heads, rate):
    rng, mask, (batch,) = np.random.default_rng(0), masks.causal(L), jax.export.symbolic_shape("b")
    inputs = [rng.normal(size=(3, heads, L, 4)) for heads in (H, key_heads, key_heads)]

    def attend(*inputs):
        return F.attention(*inputs, mask, dropout_rate=rate, dropout_key=KEY)

    step = jax.jit(lambda *inputs: with_gradients(attend, inputs))
    types = [jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype) for x in inputs]
    exported = jax.export.export(step)(*types)
    assert_close(exported.call(*inputs), step(*inputs))


@pytest.mark.extended
@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
@pytest.mark.parametrize("key_heads", [1, 2, 4])
def test_a_sharded_batch_stays_sharded(axis_type, key_heads):
    rng, mask = np.random.default_rng(0), masks.causal(L)
    inputs = [rng.normal(size=(4, heads, L, 3)) for heads in (4, key_heads, key_heads)]

    def step(inputs):
        options = {"dropout_rate": 0.25, "dropout_key": KEY}
        return with_gradients(lambda *x: F.attention(*x, mask, **options), inputs)

    mesh = jax.sharding.Mesh(jax.devices(), "d", axis_types=(axis_type,))
    sharded = jax.device_put(inputs, NamedSharding(mesh, P("d")))
    with jax.set_mesh(mesh):
        compiled = jax.jit(step).lower(sharded).compile()
    assert not re.search(r" (all-gather|all-to-all|collective-permute)[\w-]*\(", compiled.as_text())
    assert_close(compiled(sharded), jax.jit(step)(inputs))


@pytest.mark.parametrize(
    ("key_heads", "value_heads", "message"),
    [
        (4, 4, "the 6 heads of query must be a multiple of the 4 heads of key"),
        (12, 12, "the 6 heads of query must be a multiple of the 12 heads of key"),
        (0, 0, "the 6 heads of query must be a multiple of the 0 heads of key"),
        (2, 3, r"value must have shape \(2, 2, 5, 1\), .* got \(2, 3, 5, 1\)"),
    ],
)
def test_heads_that_do_not_fit_are_counted(key_heads, value_heads, message):
    inputs = (np.ones((B, heads, L, 1)) for heads in (H, key_heads, value_heads))
    with pytest.raises(ValueError, match=message):
        F.attention(*inputs, masks.causal(L))

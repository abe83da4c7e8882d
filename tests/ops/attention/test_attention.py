"""Attention's masks, bias and memory."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse import masks
from jsparse.nn import functional as F
from tests.helpers import (
    assert_close,
    build,
    from_mask,
    on_cpu_backends,
    primitives_in,
    temporary_bytes,
)
from tests.ops.attention.samples import dense_softmax

B, H, L, S = 2, 3, 5, 7


@pytest.mark.extended(but={"backend": "native"})
@pytest.mark.parametrize(("patterns", "bias_axes"), [((), (H,)), ((B,), ()), ((B * H,), ())])
def test_every_option_matches_dense_attention(backend, patterns, bias_axes):
    rng = np.random.default_rng(0)
    stored = rng.random((*patterns, L, S)) < 0.6
    mask = from_mask(stored, np.zeros(stored.sum()), "csr", stored.sum() + 2)
    inputs = [
        rng.normal(size=shape)
        for shape in ((B, H, L, 4), (B, H, S, 4), (B, H, S, 2), (*bias_axes, mask.capacity))
    ]
    keys, pairs = rng.random((B, S)) < 0.7, rng.integers(0, 4, (L, S)) * -0.5
    as_heads = (B, -1, L, S) if patterns else (-1, L, S)
    allowed = stored.reshape(as_heads) & keys[:, None, None] & (pairs != 0)

    def sparse(query, key, value, bias):
        out, weights = F.attention(
            query, key, value, mask, keys, pairs, scale=0.7, bias=bias, return_softmax=True
        )
        weights = weights.to_dense()
        return out, jnp.moveaxis(weights, (0, 1) if not patterns else (1, 2), (-2, -1)).reshape(
            B, H, L, S
        )

    def dense(query, key, value, bias):
        bias = (
            jnp.zeros((*bias_axes, *stored.shape)).at[..., *np.nonzero(stored)].set(bias[..., :-2])
        )
        weights = dense_softmax(query, key, allowed, 0.7, bias.reshape(as_heads))
        return weights @ value, weights

    def with_gradients(function):
        results, pullback = jax.vjp(function, *inputs)
        return results, pullback(jax.tree.map(jnp.cos, results))

    assert_close(*jax.jit(lambda: (with_gradients(sparse), with_gradients(dense)))())


@pytest.mark.parametrize("hidden_by", ["pattern", "attn_mask"])
def test_a_row_that_sees_nothing_gives_zero(backend, hidden_by):
    allowed = np.array([[True, True], [False, False]])
    mask = jsparse.to_sparse_csr(allowed if hidden_by == "pattern" else np.ones((2, 2)))
    zeros, value = jnp.zeros((1, 1, 2, 1)), jnp.array([1.0, 3.0]).reshape(1, 1, 2, 1)

    def total(*qkv):
        out = F.fused_attention(*qkv, mask, attn_mask=None if hidden_by == "pattern" else allowed)
        return out.sum(), out

    gradients, out = jax.jit(jax.grad(total, (0, 1, 2), has_aux=True))(zeros, zeros, value)
    assert [x.ravel().tolist() for x in (out, *gradients)] == [[2, 0], [0, 0], [0, 0], [0.5, 0.5]]


def test_huge_logits_and_nan_in_padded_keys_stay_finite(backend):
    query = jnp.full((1, 1, 3, 1), 100, jnp.float32)
    key, value = (
        jnp.array(x, jnp.float32).reshape(1, 1, 3, 1) for x in ([100, -100, np.nan], [1, 2, np.nan])
    )

    def total(*qkv):
        return F.attention(*qkv, masks.block(3, 3), np.array([[1.0, 5.0, 0.0]])).sum()

    out, gradients = jax.jit(jax.value_and_grad(total, (0, 1, 2)))(query, key, value)
    assert out == 3
    assert [x.ravel().tolist() for x in gradients] == [[0, 0, 0], [0, 0, 0], [3, 0, 0]]


def test_the_lowest_bias_is_not_taken_for_a_hidden_key(backend):
    x, bias = jnp.ones((1, 1, 2, 1)), jnp.full(4, jnp.finfo(float).min)

    def total(value):
        return F.attention(x, x, value, masks.block(2, 2), np.array([[1, 0]]), bias=bias).sum()

    assert jax.jit(jax.grad(total))(x).ravel().tolist() == [2, 0]


def test_a_batch_of_one_keeps_the_softmaxs_rank():
    x, mask = jnp.ones((1, 3, 2, 1)), jsparse.to_sparse_csr(np.ones((1, 2, 2)))
    assert F.attention(x, x, x, mask, return_softmax=True)[1].shape == (1, 2, 2, 3)


@pytest.mark.extended
@pytest.mark.parametrize("patterns", [(), (B,), (B * H,)])
def test_only_the_pattern_of_a_hybrid_mask_is_read(patterns):
    rng = np.random.default_rng(0)
    stored, pairs = rng.random((*patterns, L, S)) < 0.6, rng.random((L, S)) < 0.8
    mask = from_mask(stored, np.full((stored.sum(), 4, 2), np.nan), "coo", stored.sum() + 2)
    query, key, value = (rng.normal(size=(B, H, length, 4)) for length in (L, S, S))
    attend = jax.jit(F.attention, static_argnames="return_softmax")
    out, weights = attend(query, key, value, mask, attn_mask=pairs, return_softmax=True)
    allowed = stored.reshape((B, -1, L, S) if patterns else (L, S)) & pairs
    expected = dense_softmax(query, key, allowed)
    assert_close(out, expected @ value)
    weights = jnp.moveaxis(weights.to_dense(), (1, 2) if patterns else (0, 1), (-2, -1))
    assert_close(weights.reshape(B, H, L, S), expected)


def test_a_learned_scale_and_second_derivatives_of_the_bias():
    x, mask = np.sin(np.arange(8.0)).reshape(1, 1, 4, 2), masks.block(4, 4)

    def sparse(scale, bias):
        return jnp.sum(F.attention(x, x, x, mask, scale=scale, bias=bias) ** 2)

    def dense(scale, bias):
        return jnp.sum((jax.nn.softmax(scale * x @ x.mT + bias.reshape(4, 4)) @ x) ** 2)

    assert_close(
        *(jax.jit(jax.hessian(f, (0, 1)))(0.5, np.cos(np.arange(16.0))) for f in (sparse, dense))
    )


def test_the_step_is_one_primitive_each_way():
    x = jnp.ones((2, 2, 4, 2))
    gradient = jax.grad(lambda x, mask: F.attention(x, x, x, mask).sum())
    assert primitives_in(gradient, x, masks.causal(4)) == ["attention", "attention_grad"]


@on_cpu_backends
def test_temporaries_grow_with_entries_and_length_alone(backend):
    length, entries, heads, width = 16_384, 2**21, 2, 128
    mask = jax.eval_shape(lambda x: x.with_capacity(entries), build({}, (length, length), "csr"))
    x = jax.ShapeDtypeStruct((1, heads, length, width), "f4")
    gradient = jax.grad(lambda q, k, v, mask: jnp.sum(F.attention(q, k, v, mask) ** 2), (0, 1, 2))
    assert temporary_bytes(gradient, x, x, x, mask) < 8 * 4 * heads * (entries + length * width)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"sparse_mask": build({}, (4, L, S))},
            r"sparse_mask must have shape \(6, 5, 7\) or .* got \(4, 5, 7\)",
        ),
        (
            {"sparse_mask": from_mask(np.ones(L, bool), np.ones((L, S)))},
            r"the pattern of sparse_mask must have shape .* got \(5,\)",
        ),
        (
            {"key_padding_mask": np.ones((B, L))},
            r"key_padding_mask must have shape \(2, 7\).* got \(2, 5\)",
        ),
        ({"attn_mask": np.ones((S, L))}, r"attn_mask must have shape \(5, 7\).* got \(7, 5\)"),
        ({"attn_mask": np.full((L, S), -np.inf)}, "attn_mask holds -inf, but it is not additive"),
        ({"bias": np.ones((L, S))}, r"bias must have .* shape \(2, 3, 1\).* Got \(5, 7\)"),
        ({"key": np.ones((B, H, S, 9))}, r"key must have shape \(2, 3, 7, 4\)"),
        ({"query": np.ones((L, 4))}, r"must be \(B, H, length, D\), got \(5, 4\)"),
    ],
)
def test_shapes_that_do_not_fit_are_given_with_those_expected(options, message):
    keys = np.ones((B, H, S, 4))
    given = {
        "query": np.ones((B, H, L, 4)),
        "key": keys,
        "value": keys,
        "sparse_mask": build({(0, 0): 1}, (L, S)),
    }
    with pytest.raises(ValueError, match=message):
        F.attention(**given | options)

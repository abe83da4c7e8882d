"""Dropout on attention's weights."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gpu_checks.references import dropout_factors
from jsparse import masks
from jsparse.nn import functional as F
from tests.helpers import assert_close, from_mask, on_cpu_backends, primitives_in, temporary_bytes
from tests.ops.attention.samples import dense_softmax

B, H, L, S = 2, 3, 5, 7
KEY = jax.random.key(3)
RNG = np.random.default_rng(0)
STORED = RNG.random((L, S)) < 0.7
INPUTS = [RNG.normal(size=shape) for shape in ((B, H, L, 4), (B, H, S, 4), (B, H, S, 2))]


def as_mask(stored, layout="csr", padding=2):
    return from_mask(stored, np.ones(stored.sum()), layout, stored.sum() + padding)


def sparse(*inputs, mask=None, rate=0.25, key=KEY, **options):
    mask = as_mask(STORED) if mask is None else mask
    return F.attention(*inputs, mask, dropout_rate=rate, dropout_key=key, **options)


def dense(query, key, value, factors):
    return (dense_softmax(query, key, STORED) * factors) @ value


def factors_for(rate=0.25, key=KEY):
    return dropout_factors(key, rate, (B, H, L, S))


def with_gradients(function, inputs):
    out, pullback = jax.vjp(function, *inputs)
    return out, pullback(jnp.cos(out))


@pytest.mark.extended(but={"backend": "native"})
def test_the_backward_pass_drops_what_the_forward_pass_did(backend):
    factors = factors_for()
    assert_close(
        jax.jit(lambda x: with_gradients(sparse, x))(INPUTS),
        jax.jit(lambda x: with_gradients(lambda *x: dense(*x, factors), x))(INPUTS),
    )


@pytest.mark.extended
@pytest.mark.parametrize("copies", [(), (B,), (B * H,)])
@pytest.mark.parametrize(("layout", "padding"), [("csr", 0), ("coo", 9)])
def test_the_draws_do_not_depend_on_how_the_mask_is_stored(copies, layout, padding):
    mask = as_mask(np.broadcast_to(STORED, (*copies, L, S)), layout, padding)
    out = jax.jit(lambda mask: sparse(*INPUTS, mask=mask))(mask)
    assert_close(out, dense(*INPUTS, factors_for()))


@pytest.mark.extended
def test_the_returned_weights_are_those_that_were_used():
    out, weights = jax.jit(lambda: sparse(*INPUTS, return_softmax=True))()
    weights = jnp.moveaxis(weights.to_dense(), (0, 1), (2, 3))
    assert_close(weights, dense_softmax(*INPUTS[:2], STORED) * factors_for())
    assert_close(out, weights @ INPUTS[2])


@pytest.mark.extended
@on_cpu_backends
def test_derivatives_of_three_orders_in_mixed_modes(backend):
    factors, steps = factors_for(), [np.cos(x) for x in INPUTS]

    def derivatives(function):
        def along(t):
            moved = (x + t * step for x, step in zip(INPUTS, steps, strict=True))
            return jnp.sum(jnp.sin(function(*moved)))

        second = jax.jacfwd(jax.grad(along))
        return jax.jit(lambda t: (jax.jacfwd(along)(t), jax.value_and_grad(second)(t)))(0.1)

    assert_close(derivatives(sparse), derivatives(lambda *x: dense(*x, factors)), 1e-9)


@pytest.mark.extended
def test_vmap_over_keys_and_rates(backend):
    keys, rates = jax.random.split(KEY, 3), np.array([0.0, 0.25, 0.75])
    factors = np.stack([factors_for(*pair) for pair in zip(rates, keys, strict=True)])

    def step(rate, key):
        return with_gradients(lambda *x: sparse(*x, rate=rate, key=key), INPUTS)

    expected = jax.vmap(lambda f: with_gradients(lambda *x: dense(*x, f), INPUTS))
    assert_close(jax.jit(jax.vmap(step))(rates, keys), jax.jit(expected)(factors))


@pytest.mark.extended
@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 0.9])
def test_weights_are_dropped_at_the_rate_and_independently(rate):
    length, x = 256, np.zeros((2, 2, 256, 1), np.float32)
    identity = np.broadcast_to(np.eye(length, dtype=np.float32), (2, 2, length, length))
    weights = [
        np.asarray(sparse(x, x, identity, mask=masks.block(length, length), rate=rate, key=key))
        for key in map(jax.random.key, range(2))
    ]
    np.testing.assert_allclose(np.unique(weights), [0, 1 / length / (1 - rate)], rtol=1e-5)
    # With a mean of 0 and a variance of 1, as each product of two has if they are independent.
    scores = ((np.stack(weights) == 0) - rate) / np.sqrt(rate * (1 - rate))
    assert abs(scores.sum()) < 4.5 * np.sqrt(scores.size)
    for axis, extent in enumerate(scores.shape):
        for lag in (n for n in (1, 2, 3, 8, 32, 128) if n < extent):
            along = np.moveaxis(scores, axis, 0)
            products = along[lag:] * along[:-lag]
            assert abs(products.sum()) < 4.5 * np.sqrt(products.size), (axis, lag)
    for axis in (3, 4):  # The counts of rows and of columns spread as a binomial's do.
        assert abs(scores.sum(axis).var() / length - 1) < 0.15


def test_the_step_is_one_primitive_each_way_and_saves_no_mask():
    mask = masks.block(64, 64)
    x = jnp.ones((1, 2, 64, 1))
    gradient = jax.grad(lambda x: sparse(x, x, x, mask=mask).sum())
    assert primitives_in(gradient, x) == ["attention", "attention_grad"]
    saved = jax.eval_shape(lambda x: jax.vjp(lambda x: sparse(x, x, x, mask=mask), x)[1], x)
    assert [x.shape for x in jax.tree.leaves(saved) if x.size >= mask.capacity] == [(64 * 64,)]


@pytest.mark.extended
@pytest.mark.parametrize("backend", ["native"], indirect=True)
def test_the_forward_pass_holds_nothing_for_each_entry(backend):
    x, mask = jax.ShapeDtypeStruct((1, 4, 1024, 2), "f4"), masks.block(1024, 1024)
    assert temporary_bytes(lambda x, mask: sparse(x, x, x, mask=mask), x, mask) < mask.capacity


@pytest.mark.parametrize("options", [{"rate": 0}, {"rate": 0, "key": None}, {"training": False}])
def test_a_call_that_drops_nothing_is_the_plain_call(options):
    mask = as_mask(STORED)
    plain = jax.make_jaxpr(lambda *x: F.attention(*x, mask))(*INPUTS)
    assert str(jax.make_jaxpr(lambda *x: sparse(*x, mask=mask, **options))(*INPUTS)) == str(plain)


@pytest.mark.extended
def test_a_traced_rate_of_one_gives_zero_and_one_out_of_range_gives_nan():
    step = jax.jit(lambda rate: with_gradients(lambda *x: sparse(*x, rate=rate), INPUTS))
    assert not any(np.any(x) for x in jax.tree.leaves(step(1.0)))
    for rate in (-0.1, 1.5, np.nan):
        assert all(np.isnan(x).all() for x in jax.tree.leaves(step(rate)))


@pytest.mark.extended
def test_a_raw_key_draws_as_the_typed_one_does():
    assert_close(sparse(*INPUTS, key=jax.random.PRNGKey(3)), dense(*INPUTS, factors_for()))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"rate": 1.5}, ValueError, "dropout_rate must be from 0 to 1, got 1.5"),
        ({"rate": -1, "training": False}, ValueError, "must be from 0 to 1, got -1"),
        ({"rate": np.nan}, ValueError, "must be from 0 to 1, got nan"),
        ({"rate": np.ones(3) / 2}, TypeError, "dropout_rate must be a scalar"),
        ({"rate": None}, TypeError, "dropout_rate must be a scalar"),
        ({"rate": 0.5j}, TypeError, "dropout_rate is complex"),
        ({"rate": KEY}, TypeError, "dropout_rate is a random key"),
        ({"key": None}, TypeError, "dropout_key is None"),
        ({"key": 0}, TypeError, "dropout_key must be one jax.random.key"),
        ({"key": KEY[None]}, ValueError, "dropout_key must be one jax.random.key"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=f"attention: .*{message}"):
        jax.eval_shape(lambda *x: sparse(*x, **options), *INPUTS)

"""What `map_values` promises about padding, shapes and errors, and `valid_mask` beside it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from tests.helpers import assert_canonical, assert_close, build, entries_of, needs_flax

BLOCKS = {0: [3.0, 4.0], 2: [1.5, 7.0]}
WEIGHT = np.array([[1.0, 0.25], [0.5, 2.0]])
SINGULAR_AT_ZERO = {
    "unit": lambda v: v / jnp.linalg.norm(v, axis=-1, keepdims=True),
    "log": jnp.log,
    "standardise": lambda v: (v - v.mean(-1, keepdims=True)) / v.std(-1, keepdims=True),
}


def padded(entries=BLOCKS, capacity=5):
    values = np.reshape(list(entries.values()), (-1, 2))
    indices = np.array([list(entries)], int)
    return jsparse.sparse_coo_tensor(indices, values, (4, 2), capacity=capacity)


def value_and_gradients(function, x, **options):
    def loss(weight, x):
        out = x.map_values(lambda v: function(v @ weight), **options)
        return (out.values() * np.array([1, -2])).sum()

    value, (by_weight, by_x) = jsparse.value_and_grad(loss, (0, 1))(WEIGHT, x)
    return value, by_weight, by_x.data


@pytest.mark.parametrize("name", SINGULAR_AT_ZERO)
def test_padding_reaches_no_value_or_gradient_even_if_nothing_is_stored(name):
    function = SINGULAR_AT_ZERO[name]
    stack = jax.tree.map(lambda *leaves: np.stack(leaves), padded(), padded({}))
    results = jax.jit(jax.vmap(lambda x: value_and_gradients(function, x)))(stack)

    def dense_loss(weight, values):
        return (function(values @ weight) * np.array([1, -2])).sum()

    dense = jax.jit(jax.value_and_grad(dense_loss, (0, 1)))
    value, (by_weight, by_values) = dense(WEIGHT, np.array(list(BLOCKS.values())))
    expected = value, by_weight, np.pad(by_values, ((0, 3), (0, 0)))
    assert_close(results, [np.stack([part, np.zeros_like(part)]) for part in expected])


def test_a_function_that_is_smooth_only_far_from_zero():
    def function(v):
        return jnp.sqrt(v - 4)

    def run(x, **options):
        return jax.jit(lambda x: value_and_gradients(function, x, **options))(x)[:2]

    assert_close(run(padded()), run(padded(capacity=2)))
    for results in (run(padded({}), fill=[9, 9]), run(padded({}).freeze())):
        assert_close(results, (0.0, np.zeros((2, 2))))


def test_what_the_function_computes_for_padding_does_not_reach_the_entries():
    x = build({0: 1, 1: 2}, (3,), capacity=4)
    gradient = jsparse.grad(lambda y: y.map_values(lambda v: v / x.values()).sum())(x)
    assert gradient.values().tolist() == [1, 0.5, 0, 0]


def test_reductions_over_entries_take_the_mask_or_a_neutral_fill():
    x = build({0: 3, 2: 4}, (3,), capacity=4)
    centred = jax.jit(lambda x: x.map_values(lambda v: v - v.mean(where=x.valid_mask())))(x)
    assert entries_of(centred) == {0: -0.5, 2: 0.5}
    assert_close(x.map_values(lambda v: v / jnp.linalg.norm(v), fill=0).data[:2], np.r_[0.6, 0.8])


@pytest.mark.parametrize("capacity", [2, 3])
def test_dense_axes_and_dtype_may_change(layout, capacity):
    x = build({(0, 1): 1, (1, 0): 2}, (2, 2), layout, "int32", capacity)
    wide = x.map_values(lambda v: jax.nn.one_hot(v, 3, dtype="float32"))
    assert (wide.layout, wide.shape, wide.dtype) == ("hybrid", (2, 2, 3), "float32")
    assert entries_of(wide) == {(0, 1): [0, 1, 0], (1, 0): [0, 0, 1]}
    assert_canonical(wide)
    assert entries_of(wide.map_values(lambda v: v.argmax(1))) == entries_of(x)
    assert x.freeze().map_values(lambda v: v[:, None]).is_frozen


def test_no_capacity():
    assert padded({}, 0).map_values(lambda v: v.sum(1)).to_dense().tolist() == [0] * 4


def test_an_invalid_array_stays_loud_through_a_function_that_hides_nan():
    def loss(scale, x):
        return x.with_capacity(1).map_values(lambda v: scale * jnp.nan_to_num(v)).sum()

    value, (by_scale, by_x) = jax.jit(jsparse.value_and_grad(loss, (0, 1)))(2.0, padded())
    assert np.isnan([value, by_scale, *by_x.data[:2].ravel()]).all()


@needs_flax
def test_flax_modules_keep_their_state():
    from flax import nnx

    rngs = nnx.Rngs(0)
    norm, dropout = nnx.BatchNorm(2, momentum=0.0, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)

    @nnx.jit
    def step(norm, dropout, x):
        mask = x.valid_mask()[:, None]
        return x.map_values(lambda v: norm(v, mask=mask)).map_values(dropout)

    first, second = (step(norm, dropout, padded().astype("float32")) for _ in range(2))
    assert norm.mean[...].tolist() == [2.25, 5.5]
    assert entries_of(first) != entries_of(second)


@pytest.mark.parametrize(
    ("fn", "fill", "error", "message"),
    [
        (jnp.sum, None, ValueError, r"fn must return shape \(5, ...\).* got \(\)"),
        (lambda v: (v, v), None, TypeError, "fn must return one dense array, got tuple"),
        (np.ones(5), None, TypeError, "fn must be a function of the values, got ndarray"),
        (jnp.sin, [1, 2, 3], ValueError, r"fill has shape \(3,\).* dense axes \(2,\)"),
    ],
)
def test_bad_arguments(fn, fill, error, message):
    with pytest.raises(error, match=f"map_values: {message}"):
        padded().map_values(fn, fill=fill)


def test_a_fill_is_not_rounded_to_an_integer():
    with pytest.raises(TypeError, match="map_values: fill is floating, but x has int32 values"):
        build({0: 1}, (2,), dtype="int32").map_values(jnp.log, fill=0.5)


@pytest.mark.extended
def test_ops_on_values_take_a_huge_array(x32):
    def results(a):
        features = a.map_values(lambda v: jnp.stack([v, 1 / v], 1)) @ jnp.ones(2)
        logs = jsparse.nn.functional.log_softmax(a, 0)
        return features, logs, a > 2, a.H, jsparse.exp(a), jsparse.maximum(a, a.T)

    last = 10**9 - 1
    huge = build({(0, 7): 1, (0, last): 4, (last, 7): 1}, (last + 1,) * 2, capacity=4)
    half, e = np.log(0.5), np.e
    expected = (
        [2, 4.25, 2],
        [half, 0, half],
        [0, 1, 0],
        [1, 1, 4],
        [e, e**4, e],
        [1, 4, 1, 1, 4, 1],
    )
    for out, values in zip(jax.jit(results)(huge), expected, strict=True):
        assert out.shape == huge.shape
        np.testing.assert_allclose(out.values()[: out.nnz()], values, rtol=1e-6)


def test_valid_mask_of_known_traced_and_stacked_arrays():
    x, expected = padded(capacity=3), [True, True, False]
    stack = jax.tree.map(lambda *leaves: jnp.stack(leaves), x, padded({}, 3))
    for mask_of in (jsparse.SparseArray.valid_mask, jax.jit(jsparse.SparseArray.valid_mask)):
        assert mask_of(x).tolist() == mask_of(x.freeze()).tolist() == expected
        assert mask_of(stack).tolist() == [expected, [False] * 3]


def test_valid_mask_of_an_invalid_array_raises():
    with pytest.raises(jsparse.CapacityError, match="valid_mask: .*capacity=2"):
        jax.jit(lambda x: x.with_capacity(1))(padded()).valid_mask()
    with pytest.raises(Exception, match="capacity=2"):
        jax.jit(lambda x: x.with_capacity(1).valid_mask())(padded()).block_until_ready()

"""`rewire`, against a dense NumPy version of RigL's update."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import jsparse
from jsparse.primitives.indexing_rewiring import BLOCK
from tests.helpers import (
    assert_canonical,
    build,
    compilations,
    entries_of,
    from_mask,
    lower_for_cuda,
    temporary_bytes,
)

KEY = jax.random.key(0)


def first_largest(scores, allowed, k):
    """A mask of the `k` allowed positions of largest magnitude. NaN is the largest."""
    where = np.flatnonzero(allowed)
    sizes = np.abs(scores.ravel()[where])
    order = np.lexsort((where, -np.nan_to_num(sizes, posinf=np.inf), ~np.isnan(sizes)))
    return np.isin(np.arange(scores.size), where[order[:k]]).reshape(scores.shape)


def reference(mask, dense, count, gradient):
    kept = first_largest(dense, mask, mask.sum() - count)
    return kept | first_largest(gradient, ~kept, count)


def problem(shape, nnz, layout="csr", padding=0, dtype=np.float64, seed=0):
    """Small integers, so that ties are many and every product is exact."""
    rng = np.random.default_rng(seed)
    mask = rng.permutation(np.arange(np.prod(shape)) < nnz).reshape(shape)
    dense = (rng.integers(-4, 5, shape) * mask).astype(dtype)
    x, g = (rng.integers(-3, 4, (3, n)).astype(dtype) for n in shape)
    return from_mask(mask, dense[mask], layout, nnz + padding), mask, dense, x, g


def mask_of(weight):
    mask = np.zeros(weight.shape, bool)
    mask[tuple(np.asarray(weight.indices())[:, : weight.nnz()])] = True
    return mask


def assert_is(out, like, mask, dense):
    assert_canonical(out)
    assert (out.layout, out.capacity, out.dtype) == (like.layout, like.capacity, like.dtype)
    np.testing.assert_array_equal(mask_of(out), mask)
    np.testing.assert_array_equal(np.asarray(out.data)[: out.nnz()], dense[mask])


@jax.jit
def by_gradient(weight, count, x, g):
    return jsparse.rewire(weight, count, inputs=x, cotangents=g)


@jax.jit
def at_random(weight, count, key):
    return jsparse.rewire(weight, count, key=key)


@pytest.mark.extended
@pytest.mark.parametrize("backend", ["xla", "native"], indirect=True)
@pytest.mark.parametrize("padding", [0, 3])
def test_every_count_and_pattern_with_one_compilation(layout, padding, backend):
    cases = [problem((6, 7), 15, layout, padding, seed=seed) for seed in range(3)]
    ages = np.arange(1, 16 + padding)
    by_gradient(cases[0][0], 0, *cases[0][3:])[1](ages)
    for weight, mask, dense, x, g in cases:
        dense_ages = np.zeros(mask.shape, int)
        dense_ages[mask] = ages[:15]
        for count in range(16):
            with compilations() as compiled:
                out, carry = by_gradient(weight, count, x, g)
            expected = reference(mask, dense, count, x.T @ g)
            assert not compiled
            assert_is(out, weight, expected, dense)
            assert carry(ages).tolist() == [*dense_ages[expected], *[0] * padding]


@pytest.mark.extended
@pytest.mark.parametrize(
    ("shape", "nnz"),
    [
        ((500, 300), 900),  # The last block overlaps.
        ((512, 256), 900),  # It does not.
        ((3, BLOCK + 5), 900),  # A row is longer than a block.
        ((BLOCK + 5, 3), 900),
        ((500, 300), 140_000),  # A block has too few free positions.
        ((4, 5), 20),
        ((1, 1), 1),
    ],
)
def test_blocks_give_what_the_whole_gradient_would(shape, nnz):
    weight, mask, dense, x, g = problem(shape, nnz, padding=2)
    rising = np.arange(shape[0]) * np.ones((3, 1))  # The best lie in the overlap and after it.
    for count in (1, nnz // 3, nnz):
        for inputs in (x, 0 * x, rising):
            expected = reference(mask, dense, count, inputs.T @ g)
            assert_is(by_gradient(weight, count, inputs, g)[0], weight, expected, dense)


@pytest.mark.extended
@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float32, np.complex64])
def test_other_dtypes(dtype, x32):
    weight, mask, dense, x, g = problem((6, 7), 15, dtype=dtype)
    if dtype is np.complex64:
        weight, dense, x = weight * 1j, dense * 1j, x * 1j
    else:
        x, g = x * dtype(128), g * dtype(128)  # The products overflow float16.
    expected = reference(mask, dense.astype(complex), 6, x.T.astype(complex) @ g.astype(complex))
    assert_is(by_gradient(weight, 6, x, g)[0], weight, expected, dense)


@pytest.mark.extended
def test_the_smallest_differences_count_and_nan_is_the_largest():
    weight, mask, dense, x, g = problem((6, 7), 15, padding=3)
    dense[mask] = [np.nan, -np.inf, -0.0, 1e-300, *(1 + np.arange(11) * 2.0**-52)]
    weight, g[0, 5] = from_mask(mask, dense[mask], "csr", 18), -np.nan
    for count in range(16):
        expected = reference(mask, dense, count, x.T @ g)
        assert_is(by_gradient(weight, count, x, g)[0], weight, expected, dense)


@pytest.mark.extended
def test_the_factors_are_those_of_the_dense_gradient():
    weight, mask, dense, *_ = problem((6, 7), 15)
    x = np.random.default_rng(0).normal(size=(2, 4, 6))

    def loss(y):
        return jnp.sum(jnp.sin(y) * np.arange(7))

    gradient = np.asarray(jax.grad(lambda w: loss(x @ w))(dense))
    out, _ = jsparse.rewire(weight, 5, inputs=x, cotangents=jax.grad(loss)(x @ weight))
    assert_is(out, weight, reference(mask, dense, 5, gradient), dense)


@pytest.mark.extended(but={"layout": "coo", "nnz": 15, "backend": "native"})
@pytest.mark.parametrize("backend", ["xla", "native"], indirect=True)
@pytest.mark.parametrize("nnz", [1, 15, 41, 42])
def test_random_regrowth_keeps_the_strongest_and_the_count(layout, nnz, backend):
    weight, mask, dense, *_ = problem((6, 7), nnz, layout, padding=nnz % 2)
    for count in range(nnz + 1):
        out, _ = at_random(weight, count, jax.random.key(count))
        assert_is(out, weight, mask_of(out), dense)
        assert out.nnz() == nnz
        assert mask_of(out)[first_largest(dense, mask, nnz - count)].all()


@pytest.mark.extended
@pytest.mark.parametrize(("nnz", "count"), [(3, 2), (10, 3)])
def test_every_set_of_free_positions_is_equally_likely(nnz, count):
    weight, *_ = problem((3, 4), nnz, "coo")
    keys = jax.random.split(KEY, 5000)
    rows, cols = jax.vmap(lambda key: at_random(weight, count, key)[0].indices())(keys).swapaxes(
        0, 1
    )
    _, tallies = np.unique(np.asarray(4 * rows + cols), axis=0, return_counts=True)
    assert len(tallies) == scipy.special.comb(12 - nnz + count, count)
    assert scipy.stats.chisquare(tallies).pvalue > 1e-3


@pytest.mark.extended
def test_a_key_gives_one_result_for_each_layout_and_kind_of_key():
    csr, *_ = problem((6, 7), 15)
    expected = entries_of(at_random(csr, 9, KEY)[0])
    assert (
        entries_of(jsparse.rewire(csr.to_sparse_coo(), 9, key=jax.random.PRNGKey(0))[0]) == expected
    )
    assert entries_of(at_random(csr, 9, jax.random.key(1))[0]) != expected


@pytest.mark.extended
def test_random_regrowth_in_a_huge_matrix():
    weight = build({(0, 5): 1.0, (7, 7): -2.0, (10**9 - 1, 7): 3.0}, (10**9, 10**9), capacity=4)
    assert temporary_bytes(at_random, weight, 2, KEY) < 2**16
    out = entries_of(at_random(weight, 2, KEY)[0])
    assert out.pop((10**9 - 1, 7)) == 3
    assert list(out.values()) == [0, 0] and min(map(min, out)) > 1000


@pytest.mark.extended
@pytest.mark.parametrize("backend", ["xla", "native"], indirect=True)
def test_temporaries_follow_the_entries_and_not_the_shape(backend, x32):
    n, nnz = 20_000, 100_000
    weight = jax.eval_shape(lambda key: jsparse.random(key, (n, n), nnz), KEY)
    factor = jax.ShapeDtypeStruct((16, n), np.float32)
    for function, *args in [(by_gradient, factor, factor), (at_random, KEY)]:
        assert temporary_bytes(function, weight, 5, *args) < 100 * nnz  # Dense would be 16,000.


@pytest.mark.extended
def test_it_is_the_carry_of_a_loop_and_a_branch_of_cond():
    weight, mask, dense, x, g = problem((6, 7), 15, padding=2)

    def step(weight, nth):
        def rewired():
            return by_gradient(weight, 8 - nth, jnp.roll(x, nth, 1), g)[0]

        return jax.lax.cond(nth % 2 == 0, rewired, lambda: weight), None

    out, _ = jax.lax.scan(step, weight, jnp.arange(6))
    for nth in (0, 2, 4):
        mask = reference(mask, dense, 8 - nth, np.roll(x, nth, 1).T @ g)
        dense = dense * mask
    assert_is(out, weight, mask, dense)


@pytest.mark.extended
@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_a_batch_that_is_split_over_devices_is_scored_whole(kind):
    weight, mask, dense, x, g = problem((6, 7), 15)
    x, g = x[:2], g[:2]
    mesh = jax.make_mesh((2,), ("batch",), (getattr(jax.sharding.AxisType, kind),))
    with jax.set_mesh(mesh):
        out, _ = by_gradient(weight, 6, *jax.device_put((x, g), jax.P("batch")))
    assert_is(out, weight, reference(mask, dense, 6, x.T @ g), dense)


@pytest.mark.extended
def test_it_lowers_for_a_gpu_without_the_host(x32):
    weight, _, _, x, g = problem((6, 7), 15, dtype=np.float32)
    texts = lower_for_cuda(by_gradient, weight, 3, x, g), lower_for_cuda(at_random, weight, 3, KEY)
    assert all("stablehlo.while" in text and "callback" not in text for text in texts)


@pytest.mark.extended
def test_a_frozen_weight_stays_frozen_outside_jit():
    weight, mask, dense, x, g = problem((6, 7), 15)
    out, _ = jsparse.rewire(weight.freeze(), 4, inputs=x, cotangents=g)
    traced, _ = by_gradient(weight.freeze(), 4, x, g)
    assert (out.is_frozen, traced.is_frozen) == (True, False)
    for result in (out, traced):
        assert_is(result, weight, reference(mask, dense, 4, x.T @ g), dense)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("shape", "capacity"), [((3, 4), 0), ((3, 4), 2), ((0, 4), 2), ((3, 0), 2)]
)
def test_nothing_stored(layout, shape, capacity):
    weight = jsparse.zeros(shape, capacity=capacity, layout=layout)
    x, g = (np.ones((2, n)) for n in shape)
    for out, carry in (by_gradient(weight, 0, x, g), at_random(weight, 0, KEY)):
        assert_is(out, weight, np.zeros(shape, bool), np.zeros(shape))
        assert carry(np.ones(capacity)).tolist() == [0] * capacity


@pytest.mark.extended
@pytest.mark.parametrize("count", [-1, 16, 18, 2**32 + 1])
def test_a_traced_count_out_of_range_marks_the_result(count):
    weight, _, _, x, g = problem((6, 7), 15, padding=3)
    out, carry = by_gradient(weight, count, x, g)
    assert np.isnan(out.data).all() and np.isnan(carry(np.ones(18))).all()
    with pytest.raises(ValueError, match="where the count of rewire was negative or more than the"):
        jsparse.check(out)


@pytest.mark.extended
def test_an_invalid_weight_ends_the_random_search_and_stays_invalid():
    full, *_ = problem((2, 2), 4, "coo")
    ruined = jax.tree.map(lambda leaf: 2 * leaf, full)  # It claims 8 entries in 4 positions.
    with pytest.raises(ValueError, match="indices were overwritten"):
        jsparse.check(at_random(ruined, 8, KEY)[0])
    with pytest.raises(ValueError, match="rewire: the array's indices were overwritten"):
        jsparse.rewire(ruined, 1, key=KEY)


X, G = np.ones((5, 2)), np.ones((5, 3))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"count": 3}, ValueError, "count must be from 0 to the 2 entries .* stores, got 3"),
        ({"count": -1}, ValueError, "from 0 to the 2 entries .* got -1"),
        ({"count": 0.3}, TypeError, r"one integer, got 0.3. For a fraction, pass jnp.int32"),
        ({"count": True}, TypeError, "one integer, got True"),
        ({"count": np.array([1, 1])}, TypeError, r"one integer, got int64\[2\]"),
        ({"key": KEY}, TypeError, "give either inputs and cotangents"),
        ({"inputs": None, "cotangents": None}, TypeError, "give either inputs and cotangents"),
        (
            {"cotangents": None},
            TypeError,
            "needs both inputs and cotangents, but got no cotangents",
        ),
        ({"inputs": None, "cotangents": None, "key": 0}, TypeError, "key must be one key"),
        ({"inputs": G, "cotangents": X}, ValueError, r"\(\.\.\., 2\) .* got \(5, 3\) and \(5, 2\)"),
        ({"inputs": X[:4]}, ValueError, r"same leading axes, got \(4, 2\) and \(5, 3\)"),
        ({"inputs": jsparse.eye(5, 2)}, TypeError, "inputs must be dense"),
        ({"weight": np.ones((2, 3))}, TypeError, r"does not take \(weight: dense\)"),
        ({"weight": build({0: 1}, (3,))}, ValueError, r"rank 2, got shape \(3,\)"),
        ({"weight": jsparse.eye(2, 3, dtype=int)}, TypeError, "floating-point values, got int"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    weight = build({(0, 1): 1, (1, 2): 2}, (2, 3), capacity=4)
    with pytest.raises(error, match=f"^rewire.*{message}"):
        jsparse.rewire(**{"weight": weight, "count": 1, "inputs": X, "cotangents": G} | arguments)


def test_a_known_count_is_checked_against_the_capacity_of_a_traced_pattern():
    weight = build({(0, 1): 1, (1, 2): 2}, (2, 3), capacity=4)
    with pytest.raises(ValueError, match="the 4 entries that the weight has room for, got 5"):
        jax.eval_shape(functools.partial(jsparse.rewire, count=5, key=KEY), weight)

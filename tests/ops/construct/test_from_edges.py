"""from_edges: repeated edges, padding, and where each edge goes."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse import from_edges
from tests.helpers import assert_canonical, compilations, entries_of

EDGES, WEIGHTS = np.array([[2, 0, 2, 1], [1, 3, 1, 0]]), np.array([-3.0, 4.0, -1.0, 2.0])


@pytest.mark.parametrize(("duplicates", "combine"), [("sum", sum), ("max", max)])
def test_known_and_traced_edges_agree_with_a_dictionary(duplicates, combine):
    options = {"shape": (3, 5), "duplicates": duplicates, "return_entries": True}
    build, rng = functools.partial(from_edges, **options), np.random.default_rng(0)
    jitted = jax.jit(build)
    for count in (0, 1, 9, 20):
        edges, weights = rng.integers(0, [[3], [5]], (2, 20)), rng.integers(-9, 9, 20) / 2
        edges[:, count:], weights[count:] = -7, np.nan
        sites = [tuple(pair) for pair in edges.T[:count].tolist()]
        expected = {
            site: combine(w for s, w in zip(sites, weights, strict=False) if s == site)
            for site in sorted(sites)
        }
        places = [list(expected).index(site) for site in sites] + [-1] * (20 - count)
        with compilations() as seen:
            known = build(edges, weights, nnz=count)
        assert seen == []
        for a, entries in (known, jitted(edges, weights, nnz=count)):
            assert_canonical(a)
            assert (a.shape, a.capacity, entries_of(a)) == ((3, 5), 20, expected)
            assert (entries.dtype, entries.tolist()) == (np.int32, places)


def test_the_size_comes_from_the_real_edges_alone():
    assert from_edges([[0, 99], [2, 99]], nnz=1).shape == (3, 3)
    assert from_edges(EDGES, np.ones((4, 2)), shape=(3, 4, 2)).shape == (3, 4, 2)
    a, entries = from_edges([[5, 0], [10**9 - 1, 7]], num_nodes=10**9, return_entries=True)
    assert (entries_of(a), entries.tolist()) == ({(0, 7): 1, (5, 10**9 - 1): 1}, [1, 0])


@pytest.mark.parametrize("trace", [np.asarray, jnp.asarray])
def test_the_first_largest_weight_gets_the_gradient(trace):
    def total(weights):
        edges = trace([[0, 0, 0, 1], [1, 1, 1, 1]]) + 0
        return from_edges(edges, weights, 2, nnz=3, duplicates="max").values().sum()

    weights = jnp.array([1.0, 5.0, 5.0, jnp.nan])
    assert jax.jit(jax.grad(total))(weights).tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("dtype", [bool, np.uint8, jnp.bfloat16])
def test_the_maximum_keeps_the_dtype(dtype):
    build = functools.partial(from_edges, num_nodes=4, duplicates="max")
    weights = np.array([0, 1, 1, 0], dtype)
    for a in (build(EDGES, weights), jax.jit(build)(EDGES, weights)):
        assert (a.dtype, entries_of(a)) == (dtype, {(0, 3): 1, (1, 0): 0, (2, 1): 1})


def test_a_traced_repeat_makes_values_and_gradients_nan():
    def total(weights, edges, nnz):
        a, entries = from_edges(edges, weights, 4, nnz=nnz, duplicates="error", return_entries=True)
        return a.values()[entries[:2]].sum(), a

    run = jax.jit(jax.value_and_grad(total, has_aux=True))
    (value, a), gradient = run(WEIGHTS, EDGES, 2)
    assert (value, a.nnz(), gradient.tolist()) == (1, 2, [1, 1, 0, 0])
    (value, a), gradient = run(WEIGHTS, EDGES, 3)
    assert np.isnan([value, *gradient]).all()
    with pytest.raises(ValueError, match="an edge was given twice"):
        jsparse.check(a)
    with pytest.raises(ValueError, match="an index was negative or out of range"):
        jsparse.check(run(WEIGHTS, EDGES + 1, 2)[0][1])


@pytest.mark.parametrize("duplicates", ["max", "error"])
def test_a_traced_overflow_stays_an_overflow(duplicates):
    build = functools.partial(from_edges, num_nodes=4, duplicates=duplicates, capacity=2)
    a = jax.jit(build)(EDGES[:, 1:], WEIGHTS[1:])
    assert np.isnan(a.data).all()
    with pytest.raises(jsparse.CapacityError, match="capacity=3 or more"):
        jsparse.check(a)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"duplicates": "error"}, ValueError, r"edges\[:, 0\] and edges\[:, 2\] .* from 2 to 1"),
        ({"duplicates": "min"}, ValueError, "duplicates must be .* got 'min'"),
        ({"duplicates": "max", "weights": WEIGHTS * 1j}, TypeError, "needs real weights"),
        ({"shape": (3, 3)}, ValueError, r"edges\[1, 1\] is 3, .* axis 1 of size 3"),
        ({"shape": (4, 4), "num_nodes": 4}, ValueError, "num_nodes or shape, not both"),
        ({"shape": (4, 4, 2)}, ValueError, r"sources and targets, got \(4, 4, 2\)"),
        ({"nnz": 5}, ValueError, "nnz must be from 0 to the 4 entries given"),
        ({"weights": [1.0]}, ValueError, r"edges has 4 entries, but weights has shape \(1,\)"),
        ({"capacity": 2}, jsparse.CapacityError, "3 entries do not fit capacity 2"),
    ],
)
def test_bad_input_is_named(options, error, message):
    with pytest.raises(error, match=f"^from_edges: .*{message}"):
        from_edges(EDGES, **options)

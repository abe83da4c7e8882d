"""zeros, eye, diags and random."""

import collections
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from jax.sharding import PartitionSpec

import jsparse
from jsparse import diags, eye, random, zeros
from jsparse._patterns import sampling
from tests.helpers import assert_canonical, assert_close, entries_of

KEY, HUGE = jax.random.key(0), (10**9, 10**9)


def dense(x):
    assert_canonical(x)
    return jsparse.to_scipy(x).toarray()


@pytest.mark.parametrize(
    ("shape", "layout"),
    [(4, "coo"), ((0, 3), "csr"), ((2, 3, 4), "batched_csr"), ((2,) * 4, "coo")],
)
def test_the_layout_follows_the_rank(shape, layout):
    x = zeros(shape, dtype="int8", capacity=3)
    assert (x.layout, x.dtype, x.nnz(), x.capacity) == (layout, np.int8, 0, 3)
    assert dense(x).shape == np.zeros(shape).shape
    assert random(KEY, shape, 0).layout == layout
    assert zeros(shape, layout="coo").layout == "coo"


def test_eye_is_numpys(layout):
    for n, m, k in np.ndindex(4, 4, 11):
        x = eye(n, m, k - 5, layout=layout, capacity=4)
        np.testing.assert_array_equal(jsparse.to_scipy(x).toarray(), np.eye(n, m, k - 5))
        assert (x.layout, x.capacity) == (layout, 4)
    assert eye(2, dtype=bool).dtype == bool
    assert eye(2, k=10**20).nnz() == 0


def test_diags_is_scipys(layout):
    rng = np.random.default_rng(0)
    for _ in range(60):
        n, m = rng.integers(1, 7, 2).tolist()
        offsets = rng.permutation(np.arange(-n, m + 1))[: rng.integers(1, 5)]
        lengths = [np.eye(n, m, k, int).sum() for k in offsets]
        choices = [[rng.random(), *map(rng.random, (1, size, size + 2))] for size in lengths]
        diagonals = [forms[rng.integers(4)] for forms in choices]
        x = diags(diagonals, offsets, (n, m), layout=layout)
        expected = scipy.sparse.diags_array(diagonals, offsets=offsets, shape=(n, m))
        np.testing.assert_array_equal(jsparse.to_scipy(x).toarray(), expected.toarray())
        assert x.capacity == sum(lengths)


def test_the_forms_that_diagonals_take():
    assert_close(dense(diags([1.0, 2.0], -2)), np.diag([1.0, 2.0], -2))
    assert_close(dense(diags(2.0, shape=(2, 3))), 2 * np.eye(2, 3))
    assert_close(dense(diags(jnp.array([[1, 2], [3, 4]]), [0, 1])), np.array([[1, 3], [0, 2]]))
    assert diags([]).shape == (0, 0)
    assert diags([0.0, 1.0]).nnz() == 2
    assert diags([-1.0, jnp.ones(2, "bfloat16")], [1, 0], (2, 2)).dtype == jnp.bfloat16
    assert diags([1, 1j], [1, 0], (2, 2)).dtype == np.complex128
    assert diags([1, 2], dtype="float32").dtype == np.float32


def test_a_laplacian_is_written_as_in_scipy():
    adjacency = np.array([[0.0, 2, 1], [0, 0, 0], [3, 0, 0]])
    laplacian = jax.jit(lambda a: diags(a.sum(axis=1), format="coo") - a)
    out = laplacian(jsparse.to_sparse_csr(adjacency, capacity=5))
    assert out.layout == eye(2, format="coo").layout == "coo"
    assert_close(dense(out), np.diag([3.0, 0, 3]) - adjacency)


def test_patterns_stay_known_under_jit():
    @jax.jit
    def build(main):
        band = diags([main, -1, np.ones(2)], [0, 1, -1], capacity=9)
        listed = diags([main[0], 5.0, main[2]])
        counts = [x.nnz() for x in (band, listed, band + eye(3, k=2), random(KEY, (3, 3), 4))]
        assert [type(count) for count in counts] == [int] * 4
        assert counts == [7, 3, 8, 4]
        return band, listed

    band, listed = build(jnp.array([2.0, 3.0, 4.0]))
    assert dense(band).tolist() == [[2, -1, 0], [1, 3, -1], [0, 1, 4]]
    assert dense(listed).diagonal().tolist() == [2, 5, 4]


def test_a_huge_shape_costs_only_its_entries(x32):
    corner = {(0, 10**9 - 2): 1, (1, 10**9 - 1): 1}
    assert entries_of(eye(*HUGE, k=10**9 - 2, layout="coo")) == corner
    assert entries_of(diags(1.0, 10**9 - 2, HUGE, layout="coo")) == corner
    assert zeros(HUGE, layout="coo").shape == HUGE


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: zeros(()), ValueError, "zeros: shape must have at least one axis"),
        (lambda: zeros(3, layout="csr"), ValueError, r"needs rank 2 or 3, got shape \(3,\)"),
        (lambda: zeros((10**9,) * 3), ValueError, 'without layout="coo", the number of rows'),
        (lambda: eye(2, layout="csc"), ValueError, "eye: layout must be .* got 'csc'"),
        (lambda: eye(-1), ValueError, "eye: shape must not be negative"),
        (lambda: eye(2.0), TypeError, "eye: n must be an integer"),
        (lambda: jax.jit(eye)(2), TypeError, "eye: n sets a shape"),
        (lambda: eye(10**9, capacity=2), jsparse.CapacityError, "eye: 1000000000 entries"),
        (lambda: diags([1, 2], [0, 0]), ValueError, r"each diagonal once at most, got \[0, 0\]"),
        (lambda: diags([1, 2, 3], [0, 1]), ValueError, "2 offsets and 3 diagonals"),
        (lambda: diags([[1, 2], [3]]), ValueError, "offsets must be a list"),
        (lambda: diags(np.eye(2)), ValueError, r"scalar or a vector, got shape \(2, 2\)"),
        (lambda: diags([[1, 2]], [1], (4, 4)), ValueError, r"\[0\] has 2 values, .* takes 3"),
        (lambda: diags(1, 4, (3, 3)), ValueError, r"has 4, which lies outside shape \(3, 3\)"),
        (lambda: diags(1, 0, (3,)), ValueError, "shape must have rank 2"),
        (lambda: diags([300], dtype="int8"), ValueError, "holds 300, which int8 cannot"),
        (lambda: diags([eye(2)], [0]), TypeError, r"diagonals\[0\] must be a scalar or a vector"),
        (lambda: random(0, (2, 2), 1), TypeError, "random: key must be one key.* got int"),
        (lambda: random(KEY[None], (2, 2), 1), TypeError, "use jax.vmap"),
        (lambda: random(KEY, (2, 2), 5), ValueError, "from 0 to the 4 positions .* got 5"),
        (lambda: random(KEY, (2, 2), 0.5), TypeError, "got 0.5. For a density"),
        (lambda: random(KEY, (2, 2), 3, capacity=2), jsparse.CapacityError, "random: 3 entries"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("shape", "nnz"),
    [
        pytest.param((30, 40), 600, marks=pytest.mark.extended),
        ((3, 4, 5), 60),
        (HUGE, 3),
        pytest.param((30, 40), 1199, marks=pytest.mark.extended),
        pytest.param((2**31 - 1,) * 5, 50, marks=pytest.mark.extended),
    ],
)
def test_random_gives_the_same_entries_however_it_runs(shape, nnz):
    def draw(key):
        layout = "coo" if max(shape) > 99 else None
        return random(key, shape, nnz, dtype="float32", capacity=nnz + 2, layout=layout)

    assert_canonical(x := draw(KEY))
    assert (x.nnz(), x.capacity, len(entries_of(x))) == (nnz, nnz + 2, nnz)
    with jax.enable_x64(False), jsparse.backend("xla"):
        assert entries_of(jax.jit(draw)(jax.random.PRNGKey(0))) == entries_of(x)


@pytest.mark.extended(but={"nnz": 3})
@pytest.mark.parametrize(("nnz", "draws"), [(3, None), (4, None), (2, 2)])
def test_every_set_of_positions_is_equally_likely(nnz, draws, monkeypatch):
    """With as few draws as entries, one attempt in six fails and is made again."""
    if draws:
        monkeypatch.setattr(sampling, "_draws_for", lambda count, size: draws)
    shape, keys = (3, 2) if draws else (2, 3), jax.random.split(KEY, 6000)
    stored = jax.jit(jax.vmap(lambda key: random(key, shape, nnz, dtype=bool).to_dense()))(keys)
    assert (np.sum(stored, (1, 2)) == nnz).all()
    counts = collections.Counter(one.tobytes() for one in np.asarray(stored))
    assert len(counts) == math.comb(6, nnz)
    assert scipy.stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_a_long_axis_is_sampled_evenly(x32):
    x = jsparse.to_scipy(random(KEY, HUGE, 50_000, layout="coo"))
    for numbers in (x.row / 10**9, x.col / 10**9, x.data):
        assert scipy.stats.kstest(numbers, "uniform").pvalue > 1e-3
    assert abs(np.corrcoef([x.row, x.col, x.data]) - np.eye(3)).max() < 0.02


@pytest.mark.extended
@pytest.mark.parametrize("dtype", ["bfloat16", "complex64", "int8", "uint64"])
def test_the_dtype_leaves_the_positions_alone(dtype):
    x = random(KEY, (9, 9), 20, dtype=dtype)
    assert x.dtype == dtype
    assert entries_of(x).keys() == entries_of(random(KEY, (9, 9), 20)).keys()
    assert len(set(entries_of(x).values())) > 10


@pytest.mark.extended
def test_each_device_draws_from_its_own_key():
    mesh, keys = jax.sharding.Mesh(jax.devices()[:2], "d"), jax.random.split(KEY)

    @jax.shard_map(mesh=mesh, in_specs=PartitionSpec("d"), out_specs=PartitionSpec("d"))
    def draw(own):
        return (random(own[0], (4, 5), 6) + eye(4, 5)).to_dense()[None]

    expected = [dense(random(key, (4, 5), 6)) + np.eye(4, 5) for key in keys]
    assert_close(jax.jit(draw)(keys), np.stack(expected))

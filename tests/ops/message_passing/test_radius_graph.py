"""Radius graphs agree with a search of every pair and image, and with SciPy's k-d tree."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.spatial
from jax.sharding import PartitionSpec as P

import jsparse
from jsparse.graph import batch, radius_graph
from tests.helpers import assert_close, lower_for_cuda, run_python, temporary_bytes

SKEWED = np.array([[3.0, 0.2, 0.1], [2.1, 2.4, -0.3], [-0.9, 0.8, 3.3]])
POINTS = np.random.default_rng(0).uniform(-0.8, 1.8, (12, 3))


@functools.partial(jax.jit, static_argnames="capacity")
def traced(positions, cutoff, capacity, **options):
    return radius_graph(positions, cutoff, capacity=capacity, **options)


def edges_of(pairs):
    g = jsparse.check(pairs).graph
    rows = np.column_stack([g.senders, g.receivers, pairs.shifts])
    assert not rows[int(g.count) :, 2:].any() and (np.diff(rows[:, 1]) >= 0).all()
    return sorted(map(tuple, rows[: int(g.count)].tolist()))


def brute_force(positions, cutoff, cell, periodic, first=0, reach=10):
    shifts = np.array([*itertools.product(*(range(-reach * p, reach * p + 1) for p in periodic))])
    gaps = positions[:, None, None] - positions[None, :, None] + shifts @ cell
    senders, receivers, images = np.nonzero(np.linalg.norm(gaps, axis=-1) < cutoff)
    assert np.abs(shifts[images]).max(initial=0) < reach
    rows = np.column_stack([senders + first, receivers + first, shifts[images]]).tolist()
    return sorted(tuple(row) for row in rows if row[0] != row[1] or any(row[2:]))


@pytest.mark.parametrize("periodic", [*itertools.product([True, False], repeat=3)], ids=str)
def test_skewed_cells_of_any_size(periodic):
    for scale, cutoff in ((1, 1.1), (1, 2.5), (0.5, 2.5), (4, 5.5)):
        cell, positions = SKEWED * scale, POINTS @ SKEWED * scale
        given = cell * np.array(periodic)[:, None]  # An open axis needs no vector.
        pairs = traced(positions, cutoff, 4000, cell=given, periodic=np.array(periodic))
        assert edges_of(pairs) == brute_force(positions, cutoff, cell, periodic)


@pytest.mark.extended
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("boxed", [False, True])
def test_many_points_against_a_tree_in_float32(rank, boxed, x32):
    rng, side = np.random.default_rng(rank), [4096, 128, 24][rank - 1]
    positions = rng.integers(side * 64, size=(20_000, rank)).astype(np.float32) / 64
    positions[:300] = positions[0] // 2 + rng.integers(32, size=(300, rank)) / 64  # A crowded bin.
    if not boxed:
        positions[-1] = 1e6
    tree = scipy.spatial.cKDTree(positions, boxsize=side if boxed else None)
    half = tree.query_pairs(
        1.3, output_type="ndarray"
    )  # On this lattice, no pair is at the cutoff.
    expected = np.concatenate([half, half[:, ::-1]])
    cell = side * np.eye(rank, dtype=np.float32) if boxed else None
    g = jsparse.check(traced(positions, 1.3, len(expected), cell=cell)).graph
    actual = np.sort(np.column_stack([g.senders, g.receivers]) @ np.array([2**20, 1]))
    assert np.array_equal(actual, np.sort(expected @ [2**20, 1]))


@pytest.mark.extended
def test_pairs_at_the_cutoff_come_in_both_directions(x32):
    sites = np.array([*itertools.product(range(6), repeat=3)])
    cell = np.float32(6 * 0.7 * np.linalg.qr(SKEWED)[0])
    edges = edges_of(traced(np.float32(sites / 6 @ cell), 0.7, 2000, cell=cell))
    assert 0 < len(edges) < 6 * 216
    assert edges == sorted((r, s, *(-x for x in shift)) for s, r, *shift in edges)


LATTICE = """
import itertools, jax, numpy as np, jsparse
sites = np.array([*itertools.product(range(-6, 6), repeat=3)])

@jax.jit
def search(positions, cell):
    pairs = jsparse.graph.radius_graph(positions, 0.8, cell=cell, capacity=6 * len(sites))
    return jax.numpy.linalg.norm(pairs.displacements(positions, cell), axis=1)

for seed in range(20):
    cell = 12 * 0.7 * np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0]
    np.testing.assert_allclose(search(sites / 12 @ cell, cell), 0.7, rtol=1e-5)
"""


@pytest.mark.extended
def test_points_on_the_faces_of_a_cell_with_the_optimising_compiler():
    run_python("-c", LATTICE)


@pytest.mark.extended
def test_a_padded_batch_of_systems(x32):
    cells = [SKEWED, 0.4 * SKEWED.T, np.zeros((3, 3))]
    periodic = [np.array(p) for p in ([True, False, True], [True] * 3, [False] * 3)]
    systems = [POINTS[:7] @ SKEWED, POINTS[:1], POINTS[:5]]
    boxes = list(zip(cells, periodic, strict=True))
    b = batch([7, 1, 5], systems, graph_features=boxes, num_nodes=16, num_graphs=4)

    @jax.jit
    def search(b):
        positions = jnp.where(b.node_mask[:, None], b.node_features, jnp.nan)
        cell, periodic = b.graph_features
        options = {"periodic": periodic, "systems": b.graph_index, "mask": b.node_mask}
        pairs = radius_graph(positions, 2.0, cell=cell, capacity=300, **options)
        return pairs, pairs.displacements(positions, cell)

    pairs, vectors = search(b)
    each = zip(systems, [2.0] * 3, cells, periodic, (0, 7, 8), strict=True)
    assert edges_of(pairs) == [edge for system in each for edge in brute_force(*system)]
    count, x = int(pairs.graph.count), b.node_features
    s, r, shifts = (
        np.asarray(a)[:count] for a in (pairs.graph.senders, pairs.graph.receivers, pairs.shifts)
    )
    moves = np.einsum("ea,eab->eb", shifts, b.graph_features[0][b.graph_index[r]])
    assert_close(vectors[:count], x[s] - x[r] + moves, 1e-5)
    assert (vectors[count:] == np.array([2, 0, 0])).all()


@pytest.mark.extended
def test_an_open_axis_may_be_infinite():
    positions, cell = np.array([[0.5, 0.0], [9.5, 1.0]]), np.diag([10, np.inf])
    pairs = radius_graph(positions, 2.0, cell=cell, periodic=[True, False])
    assert pairs.displacements(positions, cell).tolist() == [[-1, 1], [1, -1]]


def energy(positions, cell, capacity=600):
    pairs = radius_graph(positions, 2.5, cell=cell, capacity=capacity)
    distances = jnp.linalg.norm(pairs.displacements(positions, cell), axis=1)
    return pairs.graph.propagate(edge=(2.5 - distances) ** 3).sum()


@pytest.mark.extended
def test_forces_stress_and_their_derivatives():
    positions = POINTS @ SKEWED
    edges = np.array(brute_force(positions, 2.5, SKEWED, [True] * 3))

    def plain(positions, cell):
        gaps = positions[edges[:, 0]] - positions[edges[:, 1]] + edges[:, 2:] @ cell
        return ((2.5 - jnp.linalg.norm(gaps, axis=1)) ** 3).sum()

    def derivatives(f, *args):
        loss = jax.grad(lambda *args: (jax.grad(f)(*args) ** 2).sum(), (0, 1))
        return jax.value_and_grad(f, (0, 1))(*args), loss(*args), jax.jvp(f, args, args)

    actual, expected = (jax.jit(functools.partial(derivatives, f)) for f in (energy, plain))
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        results = actual(positions, SKEWED)
    assert_close(results, expected(positions, SKEWED), 1e-8)
    assert_close(jax.grad(energy)(positions, SKEWED, None), results[0][1][0])


@pytest.mark.extended
def test_overflow_gives_the_capacity_that_is_needed():
    positions = POINTS @ SKEWED
    expected = brute_force(positions, 2.5, SKEWED, [True] * 3)
    assert edges_of(exact := radius_graph(positions, 2.5, cell=SKEWED)) == expected
    assert exact.graph.capacity == len(expected)
    for search in (radius_graph, traced):
        with pytest.raises(jsparse.CapacityError) as caught:
            jsparse.check(search(positions, 2.5, cell=SKEWED, capacity=10))
        assert caught.value.needed == len(expected)
    results = jax.jit(jax.value_and_grad(energy, (0, 1)), static_argnums=2)(positions, SKEWED, 10)
    assert all(np.isnan(x).all() for x in jax.tree.leaves(results))


@pytest.mark.extended
def test_known_points_with_many_neighbours_or_none():
    assert radius_graph(np.zeros((100, 2)), 1).graph.capacity == 100 * 99
    for search in (radius_graph, traced):
        pairs = search(np.zeros((0, 3)), 1.0, capacity=2)
        assert edges_of(pairs) == [] and pairs.displacements(np.zeros((0, 3))).shape == (2, 3)
    assert jax.jit(lambda: radius_graph(np.eye(3), 2).graph.senders)().shape == (6,)


@pytest.mark.extended
def test_vmap_shard_map_and_cuda():
    stack = np.stack([POINTS @ SKEWED * scale for scale in (1, 1.1, 1.2, 1.3)])
    force = functools.partial(jax.grad(energy), cell=SKEWED)
    expected = np.stack([*map(jax.jit(force), stack)])
    assert_close(jax.jit(jax.vmap(force))(stack), expected)
    mesh = jax.sharding.Mesh(jax.devices(), "x")
    sharded = jax.shard_map(force, mesh=mesh, in_specs=P("x"), out_specs=P("x"))
    assert_close(jax.jit(sharded)(stack.reshape(-1, 3)), expected.reshape(-1, 3))
    assert "stablehlo.while" in lower_for_cuda(force, stack[0])


@pytest.mark.extended
def test_temporaries_grow_linearly(x32):
    def measured(count):
        def search(positions, cell):
            return radius_graph(positions, 1.0, cell=cell, capacity=20 * count)

        return temporary_bytes(search, jax.ShapeDtypeStruct((count, 3), "float32"), np.eye(3))

    small, large = measured(10**5), measured(10**6)
    assert large < 11 * small and large < 64 * 20 * 10**6


FAULTS = [
    (
        {"positions": np.where(np.eye(12, 3, -4), np.nan, POINTS)},
        r"positions\[4\] is \[nan",
        "position was NaN",
    ),
    ({"positions": POINTS + 1e12}, "too far away", "too far away"),
    ({"cell": np.ones((2, 3, 3))}, r"cell\[0\] is \[\[1.0", "was flat"),
    ({"cell": np.stack([SKEWED, SKEWED / 1e3])}, r"cell\[1\] is .*1/100 of the cutoff", "thinner"),
    ({"systems": np.arange(12) // 5}, r"systems\[10\] is 2.*2 cells", "had no cell"),
    ({"systems": np.arange(12) // 6 - 1}, r"systems\[0\] is -1", "was negative"),
    ({"cutoff": -1.0}, "positive, finite number, got -1", "not positive"),
]


@pytest.mark.extended
@pytest.mark.parametrize(("change", "known", "marked"), FAULTS)
def test_bad_values(change, known, marked):
    arguments = {"positions": POINTS, "cutoff": 1.0, "cell": np.stack([SKEWED] * 2), "capacity": 99}
    arguments |= {"systems": np.arange(12) // 6} | change
    with pytest.raises(ValueError, match=known):
        radius_graph(**arguments)
    with pytest.raises(ValueError, match=marked):
        jsparse.check(traced(**arguments))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"positions": POINTS.T}, ValueError, r"got \(3, 12\)"),
        ({"cell": np.ones(3)}, ValueError, r"got \(3,\).*jnp.diag"),
        ({"cell": np.ones((2, 3, 3))}, TypeError, "2 cells.*systems="),
        ({"periodic": True}, TypeError, "periodic needs a cell"),
        ({"cell": SKEWED, "periodic": [True] * 2}, ValueError, r"\(3,\), got \(2,\)"),
        ({"systems": np.zeros(5, int)}, ValueError, "12 points, but systems has 5"),
        ({"mask": np.ones(5, bool)}, ValueError, r"\(12,\), got \(5,\)"),
        ({"mask": np.ones(12)}, TypeError, "mask must hold booleans"),
        ({"capacity": None}, TypeError, "pass capacity="),
    ],
)
def test_bad_shapes(change, error, message):
    arguments = {"positions": POINTS, "cutoff": 1.0, "capacity": 9} | change
    with pytest.raises(error, match=message):
        jax.eval_shape(
            functools.partial(radius_graph, **arguments), positions=arguments["positions"]
        )


def test_displacements_check_their_arguments():
    pairs = traced(POINTS, 1.0, 4000, cell=SKEWED, periodic=np.ones(3, bool))
    with pytest.raises(ValueError, match=r"a cell of shape \(3, 3\), but got no cell"):
        pairs.displacements(POINTS)
    with pytest.raises(ValueError, match=r"\(5, 3\), but the graph was made from \(12, 3\)"):
        pairs.displacements(POINTS[:5], SKEWED)

"""Batches of small graphs, and samples of a large one."""

import collections
import concurrent.futures
import itertools
import pickle
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import jsparse
from jsparse._core import native_library
from jsparse.graph import Graph, NeighbourSampler, batch
from tests.helpers import assert_close, compilations, needs_native
from tests.ops.message_passing.graphs import random_graph

ROOM = {"num_nodes": 40, "capacity": 90, "num_graphs": 6}


def small_graphs(sizes, seed=0):
    """Graphs, and their three kinds of features."""
    rng = np.random.default_rng(seed)
    graphs = [(rng.integers(max(n, 1), size=(2, 2 * n * (n > 1))), n) for n in sizes]
    nodes = [{"x": rng.normal(size=(n, 3)), "kind": np.arange(n)} for n in sizes]
    return graphs, nodes, [rng.normal(size=ends.shape[1]) for ends, _ in graphs], [*sizes]


def model(b, reduce="sum"):
    hidden = b.graph.propagate("mul", src=b.node_features["x"], edge=b.edge_features)
    hidden += b.broadcast(b.graph_features)[:, None]
    return b.readout(jnp.where(b.node_mask[:, None], hidden, jnp.nan), reduce)


def one_by_one(graphs, nodes, edges, labels, reduce="sum"):
    out = np.zeros((ROOM["num_graphs"], 3))
    for at, ((senders, receivers), size) in enumerate(graphs):
        hidden = np.full((size, 3), float(labels[at]))
        np.add.at(hidden, receivers, nodes[at]["x"][senders] * edges[at][:, None])
        out[at] = getattr(np, reduce)(hidden, axis=0) if size else 0
    return out


@pytest.mark.extended(but={"reduce": "sum"})
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
def test_batches_of_any_length_compile_once(reduce, x32):
    step = jax.jit(lambda b: model(b, reduce))
    with compilations() as seen:
        for sizes in ([5, 0, 1, 7], [3], [9, 9, 9, 9, 2, 2]):
            data = small_graphs(sizes)
            b = batch(*data, **ROOM)
            assert_close(step(b), one_by_one(*data, reduce), 1e-5)
            assert b.graph_mask.tolist() == [at < len(sizes) for at in range(6)]
    assert len(seen) == 1


@pytest.mark.extended
def test_a_batch_works_outside_jit_and_has_gradients():
    b = batch(*(data := small_graphs([5, 0, 1, 7])), **ROOM)
    assert_close(model(b), one_by_one(*data))
    gradient = jax.grad(lambda x: b.readout(x, "mean") @ jnp.arange(6.0))(jnp.ones(40))
    assert_close(gradient, np.array([0] * 5 + [2] + [3 / 7] * 7 + [0] * 27))
    assert_close(b.membership.softmax(jnp.zeros(40))[:6], np.array([0.2] * 5 + [1]))


def test_every_form_of_graph_gives_the_same_batch():
    graphs, nodes, edges, labels = small_graphs([5, 4, 1, 3])
    expected = batch(graphs, nodes, edges, labels, **ROOM)
    padded = Graph(*graphs[0][0], 5, capacity=12)
    others = [padded, (graphs[1][0].tolist(), np.int64(4)), 1, [graphs[3][0].astype("u1"), 3]]
    edges = [np.append(edges[0], [np.nan] * 2), edges[1].tolist(), [], jax.device_put(edges[3])]
    with compilations() as seen:
        actual = batch(iter(others), nodes, edges, np.array(labels), **ROOM)
    assert_close(pickle.loads(pickle.dumps(actual)), expected, 0)
    assert not seen
    ends = np.concatenate([e + at for (e, _), at in zip(graphs, (0, 5, 9, 10), strict=True)], 1)
    assert_close(actual.graph, Graph(*ends, 40, 90), 0)


def test_default_sizes_and_no_graphs():
    b = batch(*small_graphs([5, 3]))
    assert (b.graph.num_nodes, b.graph.capacity, len(b.graph_features)) == (8, 16, 2)
    assert batch([], **ROOM).graph_index.tolist() == [6] * 40


ONE = (np.array([[0], [1]]), 2)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"graphs": [(np.array([[0], [2]]), 2), ONE]}, ValueError, r"\[0\]: receivers\[0\] is 2"),
        ({"graphs": [ONE, (np.array([[-1], [0]]), 2)]}, ValueError, r"\[1\]: senders\[0\] is -1"),
        ({"graphs": [ONE, (np.array([[2**32], [0]]), 2)]}, ValueError, "is 4294967296"),
        ({"graphs": [(np.zeros((3, 2), int), 2)]}, ValueError, r"\(2, edges\), got \(3, 2\)"),
        ({"graphs": [(np.zeros((2, 2)), 2)]}, TypeError, "must be integers"),
        ({"graphs": [np.zeros((2, 2), int)]}, TypeError, r"a pair \(edges, num_nodes\)"),
        ({"graphs": [Graph([0], [0], (1, 2))]}, ValueError, r"graphs\[0\] must not be bipartite"),
        (
            {"node_features": [np.ones(3), np.ones(1)]},
            ValueError,
            r"\[0\] has shape \(3,\).*2 nodes",
        ),
        ({"edge_features": [{"w": [1]}, {"w": [1, 2]}]}, ValueError, r"\[1\]\['w'\] has shape"),
        ({"edge_features": [{"w": [1]}, {"v": [1]}]}, ValueError, "differ in structure"),
        ({"edge_features": {"w": [[1], [1]]}}, TypeError, "a list with each graph's"),
        ({"graph_features": [np.ones(2), np.ones(3)]}, ValueError, r"\[1\] has rows of shape \(3,"),
        ({"graph_features": [1]}, ValueError, "1 items, but there are 2 graphs"),
        ({"graph_features": [1, 2**40]}, ValueError, "which int32 cannot"),
        ({"num_nodes": 3}, jsparse.CapacityError, "num_nodes=4 or more"),
        ({"num_graphs": 1}, jsparse.CapacityError, "num_graphs=2 or more"),
        ({"capacity": 1}, jsparse.CapacityError, "capacity=2 or more"),
    ],
)
def test_bad_batches(arguments, error, message, x32):
    with pytest.raises(error, match=message):
        batch(**{"graphs": [ONE, ONE]} | arguments)


def test_readout_and_broadcast_check_their_rows():
    with pytest.raises(ValueError, match=r"readout: x has shape \(3,\).*4 nodes"):
        batch([ONE, ONE]).readout(np.ones(3))
    with pytest.raises(ValueError, match=r"broadcast: y has shape \(3,\).*2 graphs"):
        batch([ONE, ONE]).broadcast(np.ones(3))


G, (SENDERS, RECEIVERS) = random_graph(900, 200, padding=5)


def assert_is_sample(sample, seeds, fanouts):
    g, count = sample.graph, int(sample.graph.count)
    nodes, edges = sample.nodes[sample.node_mask], sample.edges[:count]
    senders, receivers = g.senders[:count], g.receivers[:count]
    assert nodes[: len(seeds)].tolist() == list(seeds) and sample.seed_mask.sum() == len(seeds)
    assert len(set(nodes)) == len(nodes) and len(set(edges)) == count
    assert (sample.edges[count:] == -1).all() and (sample.nodes[len(nodes) :] == -1).all()
    assert (nodes[senders] == SENDERS[edges]).all() and (nodes[receivers] == RECEIVERS[edges]).all()
    assert_close(g, Graph(senders, receivers, g.num_nodes, g.capacity), 0)
    seen, frontier = set(), set(range(len(seeds)))
    for fanout in (*fanouts, 0):
        for node in frontier:
            degree = (nodes[node] == RECEIVERS).sum()
            assert (receivers == node).sum() == (degree if fanout < 0 else min(degree, fanout))
        seen |= frontier
        frontier = set(senders[np.isin(receivers, [*frontier])]) - seen
    assert len(seen) == len(nodes)


@pytest.mark.parametrize("fanouts", [(3, 2), (-1, 1, 4), (0, 3), (500,), ()])
def test_samples(fanouts):
    sampler, rng = NeighbourSampler(G, fanouts, batch_size=6), np.random.default_rng(0)
    with compilations() as seen:
        for seeds in ([1, 199, 5, 3, 8, 0], [7, 1], []):
            assert_is_sample(sampler.sample(seeds, rng), seeds, fanouts)
    assert not seen


@needs_native
@pytest.mark.parametrize("fanouts", [(3, 2), (-1, 1, 4), (0, 3), (100, 2), ()])
def test_numpy_draws_the_same_samples(fanouts, monkeypatch):
    for g in (G, Graph([], [], 200)):
        sampler = NeighbourSampler(g, fanouts, batch_size=6)
        expected = [*sampler.epoch(range(40), 0), sampler.sample([], 0)]
        with monkeypatch.context() as patch:
            patch.setattr(native_library, "is_available", lambda: False)
            assert_close([*sampler.epoch(range(40), 0), sampler.sample([], 0)], expected, 0)


@pytest.mark.parametrize("name", ["receiver_offsets", "receiver_others"])
def test_a_damaged_graph_is_not_sampled(name):
    damaged = jax.tree.map_with_path(lambda at, x: np.asarray(x) + 999 * (at[0].name == name), G)
    with pytest.raises(ValueError, match=r"overwritten|out of range"):
        NeighbourSampler(damaged, [2], 1)


@pytest.mark.extended
def test_every_subset_of_edges_is_as_likely():
    hubs = 4000
    g = Graph(np.zeros(6 * hubs, int), np.arange(hubs).repeat(6), hubs)
    edges = NeighbourSampler(g, [3], hubs).sample(np.arange(hubs), 0).edges.reshape(hubs, 3)
    counts = collections.Counter(map(tuple, np.sort(edges % 6).tolist()))
    assert set(counts) == set(itertools.combinations(range(6), 3))
    assert scipy.stats.chisquare([*counts.values()]).pvalue > 0.001


def test_an_epoch_compiles_once_and_full_fanouts_are_exact(x32):
    x, weights = (np.random.default_rng(0).random(size, np.float32) for size in (200, 900))
    expected = x
    for _ in range(2):
        expected = np.bincount(RECEIVERS, expected[SENDERS] * weights, 200)

    @jax.jit
    def two_layers(sample, x):
        edge = sample.take_edges(weights)
        hidden = sample.graph.propagate("mul", src=x, edge=edge)
        return sample.graph.propagate("mul", src=hidden, edge=edge)[:16]

    seeds, chosen = [], np.arange(200) % 5 == 1
    with compilations() as seen:
        for sample in NeighbourSampler(G, [-1, -1], 16).epoch(chosen, rng=0):
            seeds += (own := sample.nodes[:16][sample.seed_mask]).tolist()
            out = np.asarray(two_layers(sample, sample.take_nodes(x)))
            assert_close(out[sample.seed_mask], expected[own], 1e-5)
    assert len(seen) == 1 and sorted(seeds) == [*range(1, 200, 5)] != seeds


def test_samples_repeat_in_threads_and_pickles():
    sampler = NeighbourSampler(G, [4, 4], 8, num_nodes=200, capacity=200)
    copy = pickle.loads(pickle.dumps(sampler))
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        samples = list(pool.map(lambda seed: sampler.sample(range(8), seed), range(12)))
    assert_close(samples, [copy.sample(range(8), seed) for seed in range(12)], 0)
    assert (samples[0].edges != samples[1].edges).any()


@pytest.mark.extended
def test_a_sample_touches_nothing_as_large_as_the_graph_or_a_hub():
    size = 10**6
    g = Graph(np.arange(size), np.zeros(size, int), size)
    sampler, x = NeighbourSampler(g, [5, 5], 4), np.ones((size, 2))
    sampler.sample([1], 0)
    tracemalloc.start()
    sample = sampler.sample([0, 1], 0)
    rows = sample.take_nodes(x), sample.take_edges(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size // 20 and [int(x.sum()) for x in rows] == [14, 10]


def test_sizes_can_be_measured():
    def draw(seed, room):
        sizes = {"num_nodes": room["nodes"], "capacity": room["edges"]}
        return NeighbourSampler(G, [3, 3], 4, **sizes).sample(range(4), seed)

    measured = jsparse.measure_capacities(draw, range(5))
    assert max(int(draw(seed, measured).graph.count) for seed in range(5)) <= measured["edges"]


def test_bad_samples():
    sampler = NeighbourSampler(G, [3, 3], 3, num_nodes=5)
    for call, error, message in [
        (lambda: sampler.sample([0, 200], 0), ValueError, r"seeds\[1\] is 200.*200 nodes"),
        (lambda: sampler.sample([4, 4], 0), ValueError, r"seeds\[0\] and seeds\[1\] are 4"),
        (lambda: sampler.sample(range(4), 0), ValueError, "4 seeds, but batch_size is 3"),
        (lambda: sampler.sample([1, 2, 3], 0), jsparse.CapacityError, "do not fit num_nodes 5"),
        (lambda: sampler.epoch([-1], 0), ValueError, r"nodes\[0\] is -1"),
        (lambda: sampler.sample([1], jnp.zeros(2, "uint32")), TypeError, "NumPy Generator"),
        (lambda: NeighbourSampler(G, [-2], 3), ValueError, "-1 for all"),
        (lambda: NeighbourSampler(G, [2], 0), ValueError, "at least 1"),
        (
            lambda: NeighbourSampler(G, [2], 1, capacity=1).sample([1], 0),
            jsparse.CapacityError,
            "2 edges",
        ),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert_is_sample(sampler.sample([199], 0), [199], [3, 3])

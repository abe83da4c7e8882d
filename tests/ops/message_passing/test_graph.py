"""Building, converting and storing graphs."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jsparse
from jsparse.graph import Graph
from tests.helpers import assert_close, compilations
from tests.ops.message_passing.graphs import normal, random_edges, random_graph


def leaves(graph):
    return [leaf.tolist() for leaf in jax.tree.leaves(graph)]


def test_a_graph_keeps_parallel_edges_self_loops_and_their_order():
    g = Graph([2, 0, 2, 1], [0, 0, 0, 2], 3, capacity=5)
    assert (g.senders.tolist(), g.receivers.tolist()) == ([2, 0, 2, 1, 3], [0, 0, 0, 2, 3])
    assert (g.count, g.capacity, g.num_nodes) == (4, 5, 3)
    assert g.valid_mask().tolist() == [True] * 4 + [False]
    assert (g.in_degrees().tolist(), g.out_degrees().tolist()) == ([3, 0, 1], [1, 1, 2])
    assert g.map_edges(lambda s, d, e: 10 * s + d, *[jnp.arange(3)] * 2).tolist() == [
        20,
        0,
        20,
        12,
        0,
    ]


@pytest.mark.parametrize("num_nodes", [7, (5, 9), (3, 2**20)])
def test_traced_edges_give_the_same_graph_as_known_ones(num_nodes):
    senders, receivers = random_edges(3000, num_nodes)
    senders[2500:] = -7
    known = Graph(senders, receivers, num_nodes, 3100, count=2500)
    traced = jax.jit(lambda s, r, n: Graph(s, r, num_nodes, 3100, n))(senders, receivers, 2500)
    assert jax.tree.structure(known) == jax.tree.structure(traced)
    assert leaves(known) == leaves(traced)


def test_a_loader_compiles_one_step_and_nothing_else(x32):
    step = jax.jit(lambda g, x, w: g.propagate("mul", src=x, edge=w))
    x = np.ones((6, 2), np.float32)
    with compilations() as compiled:
        for count in (11, 17, 0, 20):
            g, (_, receivers) = random_graph(count, 6, 20 - count, seed=count)
            out = step(g, x, g.pad(np.ones(count)))
            assert np.asarray(out)[:, 0].tolist() == np.bincount(receivers, minlength=6).tolist()
    assert len(compiled) == 1


def test_reverse_and_with_capacity_equal_building_anew():
    g, (senders, receivers) = random_graph(30, (4, 6), 3)
    assert leaves(g.reverse()) == leaves(Graph(receivers, senders, (6, 4), 33))
    assert g.reverse().num_nodes == (6, 4)
    for capacity in (30, 40):
        expected = leaves(Graph(senders, receivers, (4, 6), capacity))
        assert leaves(g.with_capacity(capacity)) == expected
        assert leaves(jax.jit(Graph.with_capacity, static_argnums=1)(g, capacity)) == expected


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_conversions_agree_with_scipy(transform, layout):
    (g, ends), weights = random_graph(30, (4, 6), 3), normal(30)
    expected = scipy.sparse.coo_array((weights, ends), (4, 6)).toarray()
    a = transform(Graph.to_sparse)(g, weights)
    assert_close(a.to_dense(), expected)
    a = a.to_sparse_csr() if layout == "csr" else a
    back = transform(Graph.from_sparse)(a)
    assert back.num_nodes == (4, 6)
    assert_close(back.propagate("mul", src=normal(4), edge=a.data), expected.T @ normal(4))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([0, 5], [1, 1], 3), ValueError, r"senders\[1\] is 5, which is out of range for 3 nodes"),
        (([0, 1], [1, -1], 3), ValueError, r"receivers\[1\] is -1"),
        (([0, 1], [1, 2], (3, 2)), ValueError, r"receivers\[1\] is 2, .* for 2 nodes"),
        (([0, 2**32], [1, 1], 3), ValueError, r"senders\[1\] is 4294967296"),
        (([0, 3, 3], [1, 3, 3], 3), ValueError, "pass count=1"),
        (([0, 1], [1], 3), ValueError, "2 senders, but 1 receivers"),
        (([0.0], [1], 3), TypeError, "senders must be integers"),
        (([0], [1], (1, 2, 3)), ValueError, "num_nodes must be"),
        (([0], [1], None), TypeError, "num_nodes must be an integer"),
        (([0, 1], [1, 1], 3, 1), jsparse.CapacityError, "2 edges do not fit capacity 1"),
        (([0, 1], [1, 1], 3, None, 3), ValueError, "count must be from 0 to the 2"),
    ],
)
def test_bad_edges_are_refused_with_the_numbers(arguments, error, message):
    with pytest.raises(error, match=f"^Graph: .*{message}"):
        Graph(*arguments)


@pytest.mark.parametrize(
    ("senders", "count", "message"),
    [
        ([0, 9, 1], 2, "node was negative or out of range"),
        ([0, 1, 1], 3, "capacity=3"),
        ([0, 1, 1], -1, "count was negative"),
    ],
)
def test_bad_traced_edges_mark_the_graph_its_results_and_their_gradients(senders, count, message):
    @jax.jit
    def run(senders, count, x):
        g = Graph(senders, jnp.array([1, 2, 0]), 3, 2, count)

        def results(x):
            edge = g.map_edges(lambda s, d, e: s, x)
            own = g.propagate(lambda s, d, e: s, x)
            return [
                g.propagate(src=x),
                g.propagate(src=x, reduce="max"),
                own,
                edge,
                g.softmax(edge),
            ]

        return g, results(x), jax.jacrev(results)(x), g.to_sparse().data

    g, *results = run(np.array(senders), count, jnp.ones(3))
    assert all(jnp.isnan(x).all() for x in jax.tree.leaves(results))
    assert "invalid" in repr(g)
    for use in (jsparse.check, Graph.in_degrees, lambda g: g.propagate(src=jnp.ones(3))):
        with pytest.raises((ValueError, jsparse.CapacityError), match=message):
            use(g)


@pytest.mark.extended
@pytest.mark.parametrize(
    "use", [Graph.in_degrees, Graph.valid_mask, lambda g: g.propagate(src=jnp.ones(3, int))]
)
def test_integers_from_an_invalid_traced_graph_raise(use):
    with pytest.raises(Exception, match="bad input under jit"):
        jax.block_until_ready(jax.jit(lambda s: use(Graph(s, s, 3)))(jnp.array([0, 3])))


def test_features_of_the_wrong_length_are_refused_with_the_numbers():
    g, _ = random_graph(5, (3, 4), 2)
    with pytest.raises(ValueError, match=r"src\['x'\] has shape \(4,\), .* the 3 senders"):
        g.propagate(src={"x": jnp.ones(4)})
    with pytest.raises(ValueError, match=r"dst has shape \(3,\), .* the 4 receivers"):
        g.map_edges(lambda s, d, e: d, dst=jnp.ones(3))
    with pytest.raises(ValueError, match=r"edge has shape \(6,\), .* 5 edges, .* capacity of 7"):
        g.propagate(edge=jnp.ones(6))
    with pytest.raises(ValueError, match=r"scores has shape \(8,\), .* capacity of 7"):
        jax.jit(Graph.softmax)(g, jnp.ones(8))
    sums = jax.jit(lambda g, edge: g.propagate(edge=edge))
    assert sums(g, jnp.ones(5)).tolist() == g.in_degrees().tolist()
    assert jnp.isnan(sums(g, jnp.ones(6))).all()


def test_a_graph_survives_pickle_and_export():
    (g, _), x = random_graph(9, (3, 4), 2), normal(3)
    assert leaves(pickle.loads(pickle.dumps(g))) == leaves(g)
    with jsparse.backend("xla"):
        function = jax.jit(lambda g, x: g.propagate(lambda s, d, e: s * s, x))
        exported = jax.export.deserialize(jax.export.export(function)(g, x).serialize())
    assert_close(exported.call(g, x), g.propagate(src=x * x))


def test_a_graph_of_other_leaves_can_be_shown():
    assert "ShapeDtypeStruct" in repr(jax.eval_shape(lambda g: g, Graph([0], [0], 1)))


def test_the_names_that_checkpoints_hold():
    paths = [path[0].name for path, _ in jax.tree.leaves_with_path(Graph([0], [0], 1))]
    sides = ["{}s", "{}_offsets", "{}_others", "{}_order"]
    assert paths == ["status", *(s.format(end) for end in ("sender", "receiver") for s in sides)]

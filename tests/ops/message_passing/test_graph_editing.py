"""Edits and subgraphs agree with lists of edges in Python, whether they are known or traced."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse.graph import (
    Graph,
    add_self_loops,
    drop_edges,
    remove_self_loops,
    select_edges,
    subgraph,
    to_undirected,
)
from tests.helpers import compilations
from tests.ops.message_passing.graphs import random_graph

NODES, COUNT, PADDING = 9, 30, 4
G, ENDS = random_graph(COUNT, NODES, PADDING)
WEIGHTS = np.arange(1.0, COUNT + 1, dtype=np.float32)
TRIPLES = list(zip(*(x.tolist() for x in (*ENDS, WEIGHTS)), strict=True))
PAIRS = {triple[:2] for triple in TRIPLES}

EDITS = {
    "select": (lambda g, w, **k: select_edges(g, w % 3 < 1.5, w, **k), lambda s, r, w: w % 3 < 1.5),
    "remove_loops": (remove_self_loops, lambda s, r, w: s != r),
    "add_loops": (add_self_loops, [(n, n, 1) for n in range(NODES) if (n, n) not in PAIRS]),
    "duplicate_loops": (
        lambda g, w, **k: add_self_loops(g, w, -np.arange(NODES), duplicate=True, **k),
        [(n, n, -n) for n in range(NODES)],
    ),
    "undirected": (to_undirected, [(r, s, w) for s, r, w in TRIPLES if (r, s) not in PAIRS]),
}
each_mode = pytest.mark.parametrize("mode", [lambda f: f, jax.jit], ids=["known", "traced"])


def expected_of(name):
    rule = EDITS[name][1]
    return [triple for triple in TRIPLES if rule(*triple)] if callable(rule) else TRIPLES + rule


def triples(g, weights):
    count, columns = int(jsparse.check(g).count), map(np.asarray, (g.senders, g.receivers, weights))
    assert len(weights) == g.capacity and not np.asarray(weights)[count:].any()
    return list(zip(*(x[:count].tolist() for x in columns), strict=True))


@pytest.mark.parametrize("name", EDITS)
def test_known_edits_compile_nothing(name):
    with compilations() as seen:
        g, weights = EDITS[name][0](G, WEIGHTS)
    assert triples(g, weights) == expected_of(name) != TRIPLES
    assert g.capacity == len(expected_of(name)) and not seen


@pytest.mark.extended(but={"name": "add_loops"})
@pytest.mark.parametrize("name", EDITS)
def test_traced_edits_ignore_padding(name, x32):
    junk = np.append(WEIGHTS, [np.nan] * PADDING).astype(np.float32)
    assert triples(*jax.jit(EDITS[name][0])(G, junk)) == expected_of(name)


@pytest.mark.extended
@pytest.mark.parametrize("name", EDITS)
def test_overflow_is_loud(name):
    def edit(g, weights):
        return EDITS[name][0](g, weights, capacity=5)

    needed = len(expected_of(name))
    with pytest.raises(jsparse.CapacityError, match=f"{needed} edges do not fit capacity 5"):
        edit(G, WEIGHTS)
    g, weights = jax.jit(edit)(G, WEIGHTS)
    with pytest.raises(jsparse.CapacityError, match=f"capacity={needed} or more"):
        jsparse.check(g)
    gradient = jax.jit(jax.grad(lambda w, g: edit(g, w)[1].sum()))(WEIGHTS, G)
    assert np.isnan(weights).all() and np.isnan(gradient).all()


@pytest.mark.extended
@pytest.mark.parametrize("name", EDITS)
def test_an_earlier_error_is_passed_on(name):
    g, _ = jax.jit(lambda g, w: EDITS[name][0](g.with_capacity(7), w[:7]))(G, WEIGHTS)
    with pytest.raises(jsparse.CapacityError, match=f"capacity={COUNT} or more"):
        jsparse.check(g)


@pytest.mark.extended
@each_mode
@pytest.mark.parametrize("name", EDITS)
def test_graphs_without_edges(name, mode):
    g, weights = mode(lambda *args: EDITS[name][0](*args))(Graph([], [], NODES), jnp.zeros(0))
    assert len(triples(g, weights)) == NODES * (name in ("add_loops", "duplicate_loops"))


@pytest.mark.extended
@each_mode
def test_pytrees_of_features_and_their_gradients(mode):
    g, keys = Graph([0, 1], [1, 1], 2, capacity=3), jax.random.split(jax.random.key(0), 3)

    def edited(g, x):
        edge = {"x": x, "kind": np.array([3, 4], np.int8), "key": keys}
        g, edge = add_self_loops(g, edge, {"x": [7.0, 8.0], "kind": 9, "key": keys[2]})
        return remove_self_loops(g.reverse(), edge)[1], edge

    plain, looped = mode(edited)(g, x := jnp.array([[1.0, 2.0], [3.0, 4.0]]))
    assert looped["x"][:3].tolist() == [[1, 2], [3, 4], [7, 8]]
    assert looped["kind"][:3].tolist() == [3, 4, 9] and looped["kind"].dtype == np.int8
    assert (looped["key"][:3] == keys).all() and plain["kind"][0] == 3
    gradient = mode(jax.grad(lambda x, g: (edited(g, x)[0]["x"] ** 2).sum()))(x, g)
    assert gradient.tolist() == [[2, 4], [0, 0]]


@pytest.mark.extended
@pytest.mark.parametrize("undirected", [False, True])
def test_dropping_edges_at_random(undirected):
    g, _ = to_undirected(Graph(*np.random.default_rng(0).integers(500, size=(2, 2000)), 500))
    key, numbers = jax.random.key(1), np.arange(1, g.capacity + 1)

    def drop(g, rate):
        return drop_edges(g, rate, key, numbers, undirected=undirected)

    kept = triples(*drop(g, 0.3))
    assert kept == triples(*(compiled := jax.jit(drop))(g, 0.3))
    assert set(kept) < set(triples(g, numbers)) and abs(len(kept) / g.capacity - 0.7) < 0.04
    assert ({e[:2] for e in kept} == {e[1::-1] for e in kept}) == undirected
    assert [int(compiled(g, rate)[0].count) for rate in (0.0, 1.0)] == [g.capacity, 0]
    with pytest.raises(ValueError, match="rate of drop_edges"):
        jsparse.check(jax.jit(lambda rate: drop_edges(g, rate, key))(1.5))


@pytest.mark.extended
def test_dropping_under_vmap_and_strict_modes():
    keys = jax.random.split(jax.random.key(0), 3)

    def degrees(key):
        g, weights = add_self_loops(*to_undirected(*drop_edges(G, 0.5, key, WEIGHTS)))
        part = subgraph(g, g.in_degrees() > 2, num_nodes=NODES)
        return part.graph.propagate(edge=part.take_edges(weights))

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert jax.jit(jax.vmap(degrees))(keys).tolist() == [degrees(k).tolist() for k in keys]


CHOSEN = [7, 1, 4, 0, 2]


def assert_is_part(part, x, weights, chosen):
    edges = [(s, r, w) for s, r, w in TRIPLES if s in chosen and r in chosen]
    assert triples(part.graph, weights) == [(*map(chosen.index, e[:2]), e[2]) for e in edges] != []
    padding = part.graph.num_nodes - len(chosen)
    assert np.asarray(part.nodes).tolist() == chosen + [-1] * padding
    assert np.asarray(x).tolist() == [node + 10 for node in chosen] + [0] * padding
    assert part.node_mask.tolist() == [True] * len(chosen) + [False] * padding


@pytest.mark.extended(but={"form": "list"})
@each_mode
@pytest.mark.parametrize("form", ["list", "padded", "mask"])
def test_subgraphs(form, mode):
    def take(g, nodes, count):
        part = subgraph(g, nodes, count=count, num_nodes=6)
        return part, part.take_nodes(np.arange(NODES) + 10), part.take_edges(WEIGHTS)

    nodes, count, chosen = {
        "list": (np.array(CHOSEN), None, CHOSEN),
        "padded": (np.array([*CHOSEN, 1, -5, 99]), 5, CHOSEN),
        "mask": (np.isin(np.arange(NODES), CHOSEN), None, sorted(CHOSEN)),
    }[form]
    assert_is_part(*mode(take)(G, nodes, count), chosen)


@pytest.mark.extended
def test_known_nodes_of_a_traced_graph():
    part = jax.jit(lambda g: subgraph(g, CHOSEN))(G)
    assert_is_part(part, part.take_nodes(np.arange(NODES) + 10), part.take_edges(WEIGHTS), CHOSEN)
    assert np.isnan(jax.jit(lambda part: part.take_edges(WEIGHTS[:-1]))(part)).all()


@pytest.mark.extended
@pytest.mark.parametrize(
    ("nodes", "count", "message"),
    [
        ([1, 2, 1, 0], 3, "given twice"),
        ([1, NODES, 2, 0], 3, "out of range"),
        ([1, 2**32 + 2, 3, 0], 3, "out of range"),
        ([1, 2, 3, 0], 4, "more nodes than its num_nodes"),
        ([1, 2, 3, 0], -1, "count was negative"),
    ],
)
def test_bad_traced_nodes_mark_the_subgraph(nodes, count, message):
    def take(nodes, count):
        part = subgraph(G, nodes, count=count, num_nodes=3)
        return part, part.take_nodes(np.ones(NODES))

    part, x = jax.jit(take)(np.array(nodes), count)
    assert np.isnan(x).all()
    with pytest.raises(ValueError, match=message):
        jsparse.check(part)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: select_edges(G, np.ones(COUNT)), TypeError, "a boolean for each edge"),
        (lambda: select_edges(G, np.ones(7, bool)), ValueError, r"\(7,\).*30 edges"),
        (lambda: remove_self_loops(G, np.ones(7)), ValueError, r"\(7,\).*30 edges"),
        (lambda: remove_self_loops(np.ones((2, 3))), TypeError, "must be a jsparse.graph.Graph"),
        (lambda: add_self_loops(Graph([0], [0], (1, 2))), ValueError, r"bipartite.*\(1, 2\)"),
        (lambda: add_self_loops(G, WEIGHTS, np.ones(4)), ValueError, r"\(4,\).*\(9,\)"),
        (lambda: add_self_loops(G, WEIGHTS, "mean"), TypeError, "g.propagate"),
        (lambda: add_self_loops(G, np.arange(COUNT), 0.5), ValueError, "fill holds 0.5"),
        (lambda: add_self_loops(G, WEIGHTS, {"a": 1}), ValueError, "structure"),
        (lambda: drop_edges(G, 1.5, None), ValueError, "from 0 to 1, got 1.5"),
        (lambda: subgraph(G, [1, 9]), ValueError, r"nodes\[1\] is 9.*9 nodes"),
        (lambda: subgraph(G, [3, 1, 3]), ValueError, r"nodes\[0\] and nodes\[2\] are 3"),
        (lambda: subgraph(G, [True, False]), ValueError, r"shape \(9,\), got \(2,\)"),
        (lambda: subgraph(G, CHOSEN, num_nodes=4), jsparse.CapacityError, "num_nodes=5 or more"),
        (lambda: subgraph(G, CHOSEN, capacity=0), jsparse.CapacityError, "do not fit capacity 0"),
        (lambda: subgraph(G, CHOSEN).take_nodes(np.ones(5)), ValueError, r"\(5,\).*9 nodes"),
        (lambda: subgraph(G, CHOSEN).take_edges(np.ones(5)), ValueError, r"\(5,\).*30 edges"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()

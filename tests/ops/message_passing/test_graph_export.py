"""The pytrees that hold a graph, as arguments and results of a serialised function."""

import jax
import numpy as np
import pytest

import jsparse
from jsparse import graph
from tests.helpers import assert_close

X = np.array([[0.5], [1.0], [3.5], [2.0]])
EDGES = np.array([[0, 1, 2, 3], [1, 2, 0, 0]])
CELL = np.array([[4.0]])


def whole():
    return graph.Graph(*EDGES, num_nodes=4, capacity=6)


def on_part(part):
    return part.graph.propagate("mul", src=part.take_nodes(X), edge=part.take_edges(X))


CASES = {
    "batch": (
        lambda: graph.batch([(EDGES, 4), 1], [{"x": X}, {"x": X[:1]}], num_nodes=6),
        lambda b: b.readout(b.graph.propagate(src=b.node_features["x"])),
    ),
    "subgraph": (lambda: graph.subgraph(whole(), [2, 0], num_nodes=3), on_part),
    "sample": (lambda: graph.NeighbourSampler(whole(), [2], 2).sample([0], rng=0), on_part),
    "open": (lambda: graph.radius_graph(X, 1.2), lambda pairs: pairs.displacements(X)),
    "periodic": (
        lambda: graph.radius_graph(X, 1.2, cell=CELL),
        lambda pairs: pairs.displacements(X, CELL),
    ),
}


@pytest.mark.extended(but={"case": "sample"})
@pytest.mark.parametrize("case", CASES)
def test_it_goes_in_and_comes_out(case):
    make, use = CASES[case]
    given = make()
    with jsparse.backend("xla"):
        exported = jax.export.export(jax.jit(lambda holder: (holder, use(holder))))(given)
    returned, out = jax.export.deserialize(exported.serialize()).call(given)
    assert jax.tree.structure(returned) == jax.tree.structure(given)
    wanted = use(given)
    assert np.any(wanted)
    assert_close(out, wanted)
    assert_close(use(returned), wanted)

"""The graph layers, against NumPy and as Flax's users run them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jsparse
from jsparse import nn
from jsparse.graph import Graph
from tests.helpers import NO_FLAX, assert_close, equations, primitives_in
from tests.integration.graph_layer_reference import reference

nnx = pytest.importorskip("flax.nnx", reason=NO_FLAX)

from tests.integration.graph_layer_cases import (  # noqa: E402
    EACH_KIND,
    EDGES,
    OTHERS,
    Case,
    parameters,
)

extended = pytest.mark.extended
each_kind = pytest.mark.parametrize("case", EACH_KIND, ids=str)
with_attention = pytest.mark.parametrize("case", EACH_KIND[3:], ids=str)


@jax.jit
def call(layer, graph, x, edge):
    return layer(graph, x, edge)


@jax.jit
def with_gradients(layer, graph, x, edge):
    def loss(layer, x, edge):
        out = layer(graph, x, edge)
        return jnp.sin(out).sum(), out

    return jax.grad(loss, (0, 1, 2), has_aux=True)(layer, x, edge)[::-1]


def with_nan_padding(edge, rows):
    return None if edge is None else np.concatenate([edge, np.full_like(edge[:rows], np.nan)])


@pytest.mark.parametrize("case", [EACH_KIND[1], EACH_KIND[4]], ids=str)
def test_values(case):
    layer, (x, edge) = case.layer(), case.features()
    out = call(layer, case.graph(EDGES + 5), x, with_nan_padding(edge, 5))
    assert_close(out, reference(case, parameters(layer), x, edge))


@extended
@pytest.mark.parametrize(
    "case", [*EACH_KIND, *OTHERS, Case("GCNConv", {"improved": True})], ids=str
)
def test_values_and_gradients_with_nan_in_the_padding(case):
    layer, (x, edge), rng = case.layer(), case.features(), np.random.default_rng(0)
    out, grads = with_gradients(layer, case.graph(EDGES + 5), x, with_nan_padding(edge, 5))
    point = parameters(layer), x, edge
    assert_close(out, reference(case, *point))
    if edge is not None:
        assert not grads[2][EDGES:].any()
    grads = parameters(grads[0]), grads[1], None if edge is None else grads[2][:EDGES]

    (leaves, tree), step = jax.tree.flatten(point), 1e-6
    for at, grad in enumerate(jax.tree.leaves(grads)):
        direction = rng.normal(size=grad.shape)
        moved = (
            [*leaves[:at], leaves[at] + h * direction, *leaves[at + 1 :]] for h in (step, -step)
        )
        above, below = (np.sin(reference(case, *tree.unflatten(each))).sum() for each in moved)
        assert_close((np.asarray(grad) * direction).sum(), (above - below) / (2 * step), 1e-6)


@extended
@each_kind
@pytest.mark.parametrize("capacity", [0, 4])
def test_a_graph_without_edges(case, capacity):
    layer, (x, edge), ends = case.layer(), case.features(), np.zeros((2, 0), int)
    edge = None if edge is None else edge[:0]
    out, grads = with_gradients(layer, Graph(*ends, case.nodes, capacity), x, edge)
    assert_close(out, reference(case, parameters(layer), x, edge, ends))
    assert all(np.isfinite(grad).all() for grad in jax.tree.leaves(grads))


@extended
@each_kind
def test_a_graph_without_nodes(case):
    x, edge = jax.tree.map(lambda a: a[:0], case.features())
    out = call(case.layer(), Graph(*np.zeros((2, 0), int), 0, capacity=3), x, edge)
    assert out.shape == (0, case.out * case.options.get("heads", 1))


@extended
@each_kind
def test_an_invalid_traced_graph_gives_nan(case):
    @jax.jit
    def run(layer, ends, x, edge):
        return with_gradients(layer, Graph(*ends, case.nodes), x, edge)

    layer, ends, (x, edge) = case.layer(), case.ends(), case.features()
    assert_close(run(layer, ends, x, edge)[0], reference(case, parameters(layer), x, edge))
    ends[0, 3] = case.nodes
    out, (by_layer, by_x, _) = run(layer, ends, x, edge)
    assert np.isnan(out).all()
    assert np.isnan(by_x).all()
    assert all(np.isnan(grad).all() for grad in parameters(by_layer).values())


@extended
@with_attention
def test_scores_far_from_zero(case):
    layer, (x, edge) = case.layer(), case.features()
    out = call(layer, case.graph(), 1e4 * x, edge)
    assert_close(out, reference(case, parameters(layer), 1e4 * x, edge), 1e-7)


@extended
@each_kind
def test_a_step_neither_sorts_nor_holds_edges_times_width(case, x32):
    nodes, edges, width = 50, 200_000, 64
    case = dataclasses.replace(case, widths=width, out=width, nodes=nodes)
    graph = Graph(*np.random.default_rng(0).integers(0, nodes, (2, edges)), nodes)
    edge = None if case.edge is None else jnp.ones((edges, *case.edge))
    arguments = case.layer(), graph, jnp.ones((nodes, width)), edge
    names = {each.primitive.name for each in equations(jax.make_jaxpr(with_gradients)(*arguments))}
    assert not {name for name in names if "sort" in name or "transpose_rows" in name}
    assert primitives_in(with_gradients, *arguments)
    memory = with_gradients.lower(*arguments).compile().memory_analysis()
    assert memory.temp_size_in_bytes < edges * width * 4 / 2


@extended
@pytest.mark.parametrize("case", [c for c in EACH_KIND if c.kind != "GINEConv"], ids=str)
def test_sparse_node_features(case):
    layer, graph, (x, edge) = case.layer(), case.graph(), case.features()
    x[x < 0] = 0
    out, grads = with_gradients(layer, graph, x, edge)
    grad = jax.jit(jax.grad(lambda layer, x: jnp.sin(layer(graph, x, edge)).sum()))
    assert_close(call(layer, graph, jsparse.to_sparse_csr(x), edge), out)
    assert_close(grad(layer, jsparse.to_sparse_csr(x)), grads[0])


@extended
@each_kind
@pytest.mark.parametrize(("dtype", "param_dtype"), [("bfloat16", "float32"), (None, "float32")])
def test_dtypes_follow_flax(case, dtype, param_dtype):
    """Features in float64 keep their precision, unless the layer has a dtype."""
    layer, (x, edge) = case.layer(dtype=dtype, param_dtype=param_dtype), case.features()
    out, grads = with_gradients(layer, case.graph(), x, edge)
    assert out.dtype == (dtype or "float64")
    assert {grad.dtype for grad in parameters(grads[0]).values()} == {np.dtype(param_dtype)}
    expected = reference(case, parameters(layer), x, edge)
    assert np.abs(np.asarray(out, float) - expected).max() < 0.05 * np.abs(expected).max()


@extended
@with_attention
def test_attention_dropout(case):
    layer, graph, (x, edge) = case.layer(dropout=0.5), case.graph(), case.features()
    layer.lin_beta = None  # Without the gate, the result is linear in the weights.
    case = dataclasses.replace(case, options={**case.options, "beta": False})
    expected = reference(case, parameters(layer), x, edge)
    draw = nnx.scan(
        lambda layer: (layer, layer(graph, x, edge)),
        length=2000,
        in_axes=nnx.Carry,
        out_axes=(nnx.Carry, 0),
    )
    draws = np.asarray(draw(layer)[1])
    assert (np.abs(draws.mean(0) - expected) <= 5 * draws.std(0) / 2000**0.5 + 1e-9).all()
    assert draws[:, :-1].std(0).min() > 1e-6  # Node 0 too, which has only a loop.
    layer.eval()
    assert_close(call(layer, graph, x, edge), expected)


def test_bad_options():
    for make, error, message in [
        (lambda r: nn.GCNConv(-1, 3, rngs=r), ValueError, "in_features must be at least 1, got -1"),
        (lambda r: nn.SAGEConv((1, 2, 3), 3, rngs=r), ValueError, "a number or a pair"),
        (lambda r: nn.SAGEConv(4, 3, "lstm", rngs=r), ValueError, "aggr must be .* got 'lstm'"),
        (lambda r: nn.GATConv(4, 3, 0, rngs=r), ValueError, "GATConv: heads must be at least 1"),
        (lambda r: nn.GATConv(4, 3, dropout=2, rngs=r), ValueError, "from 0 to 1, got 2"),
        (lambda r: nn.GATConv(4, 3, fill_value="mul", rngs=r), ValueError, "fill_value must be"),
        (lambda r: nn.GATv2Conv((4, 5), 3, share_weights=True, rngs=r), ValueError, "share_we"),
        (lambda r: nn.GINEConv(4, rngs=r), TypeError, "nn must be a module or a function, got int"),
        (lambda r: nn.GINEConv(abs, edge_dim=2, rngs=r), TypeError, "pass in_features"),
    ]:
        with pytest.raises(error, match=message):
            nnx.eval_shape(lambda make=make: make(nnx.Rngs(0)))


def test_bad_arguments():
    gcn, sage, gine, gat, gatv2, transformer = (case.layer() for case in EACH_KIND)
    graph, two_sets, x = EACH_KIND[0].graph(), Graph([0], [0], (9, 6)), np.ones((9, 4))
    edge, sparse = np.ones((EDGES, 2)), jsparse.to_sparse_csr(x)
    for layer, arguments, error, message in [
        (sage, (x, graph), TypeError, r"The order is layer\(graph, x, edge\)"),
        (
            sage,
            (graph, x[:8]),
            ValueError,
            r"x has shape \(8, 4\), but it needs the shape \(9, 4\)",
        ),
        (sage, (two_sets, x), ValueError, "x must be a pair .* 9 senders and 6 receivers"),
        (sage, (two_sets, (x, x)), ValueError, r"x_dst has shape \(9, 4\)"),
        (sage, (graph, x, edge), TypeError, "takes no edge features"),
        (Case("SAGEConv", {"aggr": "max"}).layer(), (graph, sparse), TypeError, "must be dense"),
        (gcn, (two_sets, x), TypeError, "one set of nodes"),
        (gcn, (graph, x, edge), ValueError, r"a vector of weights, got shape \(30, 2\)"),
        (gcn, (graph, x, edge[:7, 0]), ValueError, "a row for each of the 30 edges"),
        (gine, (graph, sparse, edge), TypeError, "must be dense"),
        (gine, (graph, x), TypeError, "needs edge features of width 2, got None"),
        (gat, (graph, x, edge[:, :1]), ValueError, r"needs the shape \(edges, 2\)"),
        (gatv2, (graph, (x, None), edge), TypeError, "pair of arrays, got .*NoneType"),
        (transformer, (graph, x, edge[:7]), ValueError, "a row for each of the 30 edges"),
        (Case("GATConv").layer(), (graph, x, edge), TypeError, "made without edge_dim"),
    ]:
        with pytest.raises(error, match=message):
            jax.eval_shape(lambda layer=layer, arguments=arguments: layer(*arguments))

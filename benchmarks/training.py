"""Whole training steps of the examples' graph networks, with dropout and Adam, beside torch."""

import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.experimental import sparse as jax_sparse

from benchmarks import matrices
from benchmarks.peers import to_torch, torch, torch_csr
from benchmarks.timing import Contender, Race

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import gat
import gcn
import graph_data
import node_classification

Product = Callable[[Any, Any], Any]


def generated_graph(scale: float) -> graph_data.Graph:
    """As large as Pubmed."""
    n, rng = int(20_000 * scale), np.random.default_rng(0)
    adjacency = graph_data.with_self_loops(matrices.power_law(n, 2 * n))
    features = scipy.sparse.random_array((n, 500), density=0.1, format="csr", rng=rng) / 25
    nodes = np.arange(min(n, 60))
    return graph_data.Graph("generated", adjacency, features, rng.integers(0, 3, n), *[nodes] * 3)


def _initial(model: Any, graph: graph_data.Graph) -> Any:
    return model.init(jax.random.key(0), graph.features.shape[1], graph.n_classes)


def _in_jsparse(model: Any, graph: graph_data.Graph) -> Contender:
    step, params = node_classification.make_step(model), _initial(model, graph)
    inputs, targets = model.prepare(graph), (jnp.asarray(graph.labels), jnp.asarray(graph.train))
    carry = [params, model.optimizer.init(params), node_classification.seeded(0)]

    def run() -> None:
        carry[:] = jax.block_until_ready(step(*carry, inputs, *targets))[:3]

    def loss_without_dropout(params: Any) -> Any:
        return node_classification.cross_entropy(model.apply(params, inputs, None), *targets)

    return Contender("jsparse", run, lambda _: jax.grad(loss_without_dropout)(params))


def _in_torch(model: Any, graph: graph_data.Graph, apply: Callable[..., Any]) -> Contender:
    def fresh() -> Any:
        initial = jax.device_get(_initial(model, graph))
        return jax.tree.map(functools.partial(torch.tensor, requires_grad=True), initial)

    params, (labels, nodes) = fresh(), to_torch(graph.labels.astype(int), graph.train.astype(int))
    optimizer = torch.optim.Adam(jax.tree.leaves(params), 0.01, weight_decay=5e-4, fused=True)

    def loss(params: Any, training: bool) -> Any:
        return torch.nn.functional.cross_entropy(apply(params, training)[nodes], labels[nodes])

    def run() -> None:
        optimizer.zero_grad()
        loss(params, True).backward()
        optimizer.step()

    def gradients_without_dropout(_: Any) -> Any:
        initial = fresh()
        return torch.autograd.grad(loss(initial, False), jax.tree.leaves(initial))

    return Contender("torch", run, gradients_without_dropout)


def _csr(matrix: Any) -> Any:
    return torch_csr(scipy.sparse.csr_array(matrix, dtype=np.float32).sorted_indices())


def _with_values(matrix: Any, values: Any) -> Any:
    return torch.sparse_csr_tensor(
        matrix.crow_indices(), matrix.col_indices(), values, matrix.shape
    )


def _dropout(x: Any, rate: float, training: bool) -> Any:
    if x.is_sparse_csr:
        return _with_values(x, _dropout(x.values(), rate, training))
    # On a CPU this is quicker than torch's own dropout.
    return x * ((torch.rand_like(x) >= rate) / (1 - rate)) if training else x


def _products() -> Iterator[Product]:
    yield torch.matmul
    yield lambda a, x: torch.sparse.mm(a, x, "sum")


def _torch_gcn(graph: graph_data.Graph, times: Product) -> Callable[..., Any]:
    adjacency, features = _csr(gcn.normalized(graph)), _csr(graph.features)

    def apply(params: Any, training: bool) -> Any:
        drop = functools.partial(_dropout, rate=gcn.DROPOUT, training=training)
        hidden = times(adjacency, times(drop(features), params[0])).relu()
        return times(adjacency, drop(hidden) @ params[1])

    return apply


def _torch_gat(graph: graph_data.Graph, times: Product, by_edges: bool) -> Callable[..., Any]:
    edges, features = _csr(graph.adjacency), _csr(graph.features)
    crows, (rows, cols) = edges.crow_indices(), edges.to_sparse_coo().indices()

    def layer(params: Any, x: Any, drop: Callable[[Any], Any]) -> Any:
        product = times if x.is_sparse_csr else torch.matmul
        x = product(drop(x), params["weight"]).reshape(-1, *params["attention"].shape[1:])
        own, other = torch.einsum("nhd,shd->snh", x, params["attention"])
        scores = own.index_select(0, rows) + other.index_select(0, cols)
        scores = torch.nn.functional.leaky_relu(scores, 0.2)
        peaks = torch.segment_reduce(scores.detach(), "max", offsets=crows)
        terms = (scores - peaks.index_select(0, rows)).exp()
        totals = torch.zeros_like(own).index_add_(0, rows, terms)
        weights, x = drop(terms / totals.index_select(0, rows)), drop(x)
        if by_edges:
            out = torch.zeros_like(x).index_add_(
                0, rows, weights[..., None] * x.index_select(0, cols)
            )
        else:
            heads = zip(weights.T.contiguous(), x.transpose(0, 1).contiguous(), strict=True)
            out = torch.stack(
                [torch.sparse.mm(_with_values(edges, w), h, "sum") for w, h in heads], 1
            )
        return out.flatten(1) + params["bias"]

    def apply(params: Any, training: bool) -> Any:
        drop = functools.partial(_dropout, rate=gat.DROPOUT, training=training)
        return layer(params[1], torch.nn.functional.elu(layer(params[0], features, drop)), drop)

    return apply


def gcn_step(graph: graph_data.Graph) -> Iterator[Contender]:
    yield _in_jsparse(gcn.GCN, graph)
    for times in _products() if torch else ():
        yield _in_torch(gcn.GCN, graph, _torch_gcn(graph, times))


def gat_step(graph: graph_data.Graph) -> Iterator[Contender]:
    yield _in_jsparse(gat.GAT, graph)
    for times in _products() if torch else ():
        for by_edges in (True, False):
            yield _in_torch(gat.GAT, graph, _torch_gat(graph, times, by_edges))


def gcn_compilation(graph: graph_data.Graph) -> Iterator[Contender]:
    """Tracing, lowering and compiling the step from cold caches."""
    params, key = _initial(gcn.GCN, graph), node_classification.seeded(0)
    targets = jnp.asarray(graph.labels), jnp.asarray(graph.train)

    def apply(params: Any, inputs: Any, key: jax.Array) -> Any:
        hidden = jax.nn.relu(inputs[0] @ (inputs[1] @ params[0]))
        return inputs[0] @ (node_classification.dropout(hidden, gcn.DROPOUT, key) @ params[1])

    def contender(name: str, inputs: Any) -> Contender:
        args = params, gcn.GCN.optimizer.init(params), key, inputs, *targets

        def run() -> Any:
            jax.clear_caches()
            step = node_classification.make_step(gcn.GCN._replace(apply=apply))
            return step.lower(*args).compile()

        return Contender(name, run, lambda compiled: compiled(*args)[3])

    yield contender("jsparse", gcn.prepare(graph))
    both = gcn.normalized(graph), graph.features
    yield contender("bcoo", [jax_sparse.BCOO.from_scipy_sparse(m.astype("f")) for m in both])


def races(options: Any) -> Iterator[Race]:
    graph = graph_data.load(options.graph) if options.graph else generated_graph(options.scale)
    for work in (gcn_step, gat_step, gcn_compilation):
        if options.wants(work.__name__):
            yield Race(work.__name__, graph.name, list(work(graph)))

"""Whole training steps of the examples' graph networks, with dropout and Adam, beside PyG."""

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

import jsparse
from benchmarks import matrices, torch_networks
from benchmarks.peers import to_torch, torch
from benchmarks.timing import Contender, Race

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import gat
import gcn
import graph_data
import node_classification

STEP_EFFORT = 4  # A step is long, so it needs more time than a product for a steady median.


def generated_graph(scale: float) -> graph_data.Graph:
    """As large as Pubmed."""
    n, rng = int(20_000 * scale), np.random.default_rng(0)
    adjacency = graph_data.with_self_loops(matrices.power_law(n, 2 * n))
    features = scipy.sparse.random_array((n, 500), density=0.1, format="csr", rng=rng) / 25
    nodes = np.arange(min(n, 60))
    return graph_data.Graph("generated", adjacency, features, rng.integers(0, 3, n), *[nodes] * 3)


def load_graphs(sources: list[str], scale: float) -> list[graph_data.Graph]:
    graphs = []
    for source in sources:
        if source == "generated":
            graphs.append(generated_graph(scale))
        else:
            graphs += map(graph_data.load, matrices.npz_files(source, "graphs"))
    return graphs


def _initial(model: Any, graph: graph_data.Graph) -> Any:
    return model.init(jax.random.key(0), graph.features.shape[1], graph.n_classes)


def _in_jsparse(name: str, model: Any, graph: graph_data.Graph, inputs: Any) -> Contender:
    step, params = node_classification.make_step(model), _initial(model, graph)
    targets = jnp.asarray(graph.labels), jnp.asarray(graph.train)
    carry = [params, model.optimizer.init(params), node_classification.seeded(0)]

    def run() -> None:
        carry[:] = jax.block_until_ready(step(*carry, inputs, *targets))[:3]

    def loss_without_dropout(params: Any, inputs: Any) -> Any:
        return node_classification.cross_entropy(model.apply(params, inputs, None), *targets)

    return Contender(name, run, lambda _: jax.jit(jax.grad(loss_without_dropout))(params, inputs))


def _in_torch(name: str, apply: torch_networks.Apply, initial: Any, graph: Any) -> Contender:
    def fresh() -> Any:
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
        untrained = fresh()
        return torch.autograd.grad(loss(untrained, False), jax.tree.leaves(untrained))

    return Contender(name, run, gradients_without_dropout)


def _on_sparse(method: Callable[[Any], Any], inputs: Any) -> Any:
    return [method(x) if isinstance(x, jsparse.SparseArray) else x for x in inputs]


def gcn_step(graph: graph_data.Graph, also_slow: bool) -> Iterator[Contender]:
    inputs, initial = gcn.GCN.prepare(graph), jax.device_get(_initial(gcn.GCN, graph))
    yield _in_jsparse("jsparse", gcn.GCN, graph, _on_sparse(jsparse.SparseArray.thaw, inputs))
    yield _in_jsparse("frozen", gcn.GCN, graph, _on_sparse(jsparse.SparseArray.freeze, inputs))
    data = gcn.normalized(graph), graph.features
    for name, apply in torch_networks.gcn_forms(*data, gcn.DROPOUT, initial, also_slow):
        yield _in_torch(name, apply, initial, graph)


def gat_step(graph: graph_data.Graph, also_slow: bool) -> Iterator[Contender]:
    yield _in_jsparse("jsparse", gat.GAT, graph, gat.GAT.prepare(graph))
    data, initial = (graph.adjacency, graph.features), jax.device_get(_initial(gat.GAT, graph))
    for name, apply in torch_networks.gat_forms(*data, gat.DROPOUT, initial, also_slow):
        yield _in_torch(name, apply, initial, graph)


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
    for graph in options.graphs:
        for work in (gcn_step, gat_step):
            if options.wants(work.__name__):
                contenders = list(work(graph, also_slow=options.all))
                yield Race(
                    work.__name__, graph.name, contenders, followed="pyg", effort=STEP_EFFORT
                )
    if options.wants("gcn_compilation"):  # Its time hardly depends on the graph.
        graph = options.graphs[0]
        yield Race("gcn_compilation", graph.name, list(gcn_compilation(graph)))

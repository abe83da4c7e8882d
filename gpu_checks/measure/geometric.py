"""The networks of `networks.py` in torch_geometric, in each of its fast forms."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch_geometric import EdgeIndex
from torch_geometric.nn import GATConv, GCNConv

from gpu_checks.measure import networks
from gpu_checks.peers import FromTorch, to_torch


def _module(network: str, layer: networks.Layer) -> tuple[Any, dict[str, Any]]:
    """A module with the layer's values, and its parameters under the layer's names."""
    n_in, n_out = layer["weight"].shape
    # The graph has its self loops and its normalisation already, so that no step pays for them.
    if network == "GCN":
        module, named = GCNConv(n_in, n_out, normalize=False), {}
    else:
        heads, width = layer["source"].shape
        module = GATConv(n_in, width, heads, add_self_loops=False)
        named = {"source": module.att_src, "target": module.att_dst}
    named |= {"weight": module.lin.weight, "bias": module.bias}
    for name, parameter in named.items():
        values = np.ascontiguousarray(layer[name].T) if name == "weight" else layer[name]
        parameter.data = to_torch(values).reshape(parameter.shape)
    return module, named


def _layer_function(network: str, form: str, adjacency: Any) -> Callable[[Any, Any], Any]:
    coo, weights = adjacency.tocoo(), to_torch(adjacency.data)
    if form == "CSR":
        indices = (to_torch(x, np.int64) for x in (adjacency.indptr, adjacency.indices))
        matrix = torch.sparse_csr_tensor(*indices, weights, adjacency.shape)
        return lambda module, x: module(x, matrix)
    if form == "EdgeIndex":  # It keeps the transpose that torch's own CSR finds in every step.
        pairs = to_torch(np.stack([coo.row, coo.col]), np.int64)
        index = EdgeIndex(pairs, sparse_size=adjacency.shape, sort_order="row").fill_cache_()
        return lambda module, x: index.matmul(module.lin(x), weights) + module.bias
    edges = to_torch(np.stack([coo.col, coo.row]), np.int64)
    given = (edges, weights) if network == "GCN" else (edges,)
    return lambda module, x: module(x, *given)


def gradients_and_step(network: str, form: str, graph: networks.Graph) -> tuple[Any, Any]:
    """The first gradients, at full precision, and a function that takes one step."""
    modules, named = zip(
        *(_module(network, layer) for layer in networks.initial_layers(network)), strict=True
    )
    apply = _layer_function(network, form, graph.adjacency)
    features, labels = to_torch(graph.features), to_torch(graph.labels, np.int64)
    parameters = [parameter for layer in named for parameter in layer.values()]
    optimizer = torch.optim.Adam(parameters, networks.LEARNING_RATE, fused=True)

    def loss() -> Any:
        logits = apply(modules[1], apply(modules[0], features).relu())
        return torch.nn.functional.cross_entropy(logits, labels)

    loss().backward()
    gradients = [
        {k: np.array(FromTorch(p.grad.T if k == "weight" else p.grad)) for k, p in layer.items()}
        for layer in named
    ]
    torch.set_float32_matmul_precision("high")  # TF32, which is JAX's default.
    forward = torch.compile(loss) if form == "compiled" else loss

    def step() -> FromTorch:
        optimizer.zero_grad()
        (value := forward()).backward()
        optimizer.step()
        return FromTorch(value)

    return gradients, step

"""The examples' GCN and GAT in torch_geometric, and written by hand in torch, in several forms."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

from benchmarks.peers import pyg_layers, to_torch, torch, torch_csr

Product = Callable[[Any, Any], Any]
Apply = Callable[[Any, bool], Any]  # (the example's parameters, whether to drop out) -> logits


def _csr(matrix: Any, index_dtype: str = "int32") -> Any:
    return torch_csr(scipy.sparse.csr_array(matrix, dtype=np.float32).sorted_indices(), index_dtype)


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


def _gcn_by_hand(adjacency: Any, features: Any, rate: float, times: Product) -> Apply:
    def apply(params: Any, training: bool) -> Any:
        drop = functools.partial(_dropout, rate=rate, training=training)
        hidden = times(adjacency, times(drop(features), params[0])).relu()
        return times(adjacency, drop(hidden) @ params[1])

    return apply


def _gat_by_hand(edges: Any, features: Any, rate: float, times: Product, by_edges: bool) -> Apply:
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
        drop = functools.partial(_dropout, rate=rate, training=training)
        return layer(params[1], torch.nn.functional.elu(layer(params[0], features, drop)), drop)

    return apply


def _pyg_layer(kind: str, *sizes: int, **options: Any) -> Any:
    """A layer without parameters, so that views of the example's can be set in their place."""
    layer = getattr(pyg_layers(), kind)(*sizes, add_self_loops=False, **options)
    for module in layer.modules():
        for name in list(dict(module.named_parameters(recurse=False))):
            delattr(module, name)
    return layer


def _gcn_in_pyg(graph: list[Any], features: Any, rate: float, initial: Any) -> Apply:
    layers = [_pyg_layer("GCNConv", *w.shape, normalize=False, bias=False) for w in initial]

    def apply(params: Any, training: bool) -> Any:
        for layer, weight in zip(layers, params, strict=True):
            layer.lin.weight = weight.T
        hidden = layers[0](_dropout(features, rate, training), *graph).relu()
        return layers[1](_dropout(hidden, rate, training), *graph)

    return apply


def _gat_in_pyg(edges: Any, features: Any, rate: float, initial: Any) -> Apply:
    """GATConv has no dropout of the projected features, so it does a little less than we do."""
    sizes = [(len(own["weight"]), *own["attention"].shape[:0:-1]) for own in initial]
    layers = [_pyg_layer("GATConv", *size, dropout=rate) for size in sizes]

    def apply(params: Any, training: bool) -> Any:
        for layer, own in zip(layers, params, strict=True):
            layer.training, layer.lin.weight, layer.bias = training, own["weight"].T, own["bias"]
            layer.att_dst, layer.att_src = own["attention"]
        hidden = torch.nn.functional.elu(layers[0](_dropout(features, rate, training), edges))
        return layers[1](_dropout(hidden, rate, training), edges)

    return apply


def _pyg_inputs(adjacency: Any, features: Any, also_slow: bool) -> Iterator[tuple[list[Any], Any]]:
    """The graph as a CSR tensor, and as an edge list with weights. Each comes with features."""
    coo, sparse = adjacency.tocoo(), _csr(features)
    listed = to_torch(np.array(coo.coords[::-1], np.int64), coo.data.astype(np.float32))
    for x in [sparse, sparse.to_dense()] if also_slow else [sparse]:
        yield [_csr(adjacency, "int64")], x
        yield listed, x


def gcn_forms(
    adjacency: Any, features: Any, rate: float, initial: Any, also_slow: bool
) -> Iterator[tuple[str, Apply]]:
    for graph, x in _pyg_inputs(adjacency, features, also_slow) if pyg_layers() else ():
        yield "pyg", _gcn_in_pyg(graph, x, rate, initial)
    for times in _products() if torch else ():
        yield "torch", _gcn_by_hand(_csr(adjacency), _csr(features), rate, times)


def gat_forms(
    adjacency: Any, features: Any, rate: float, initial: Any, also_slow: bool
) -> Iterator[tuple[str, Apply]]:
    for graph, x in _pyg_inputs(adjacency, features, also_slow) if pyg_layers() else ():
        yield "pyg", _gat_in_pyg(graph[0], x, rate, initial)
    for times in _products() if torch else ():
        # With a sparse product for each head, the backward pass takes seconds on a large graph.
        for by_edges in (True, False) if also_slow else (True,):
            yield "torch", _gat_by_hand(_csr(adjacency), _csr(features), rate, times, by_edges)

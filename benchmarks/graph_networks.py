"""Training steps of networks of the graph layers, with dropout and Adam, here and in PyG."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse
from flax import nnx

import jsparse
from benchmarks.peers import pyg_layers, random, to_torch, torch, torch_csr
from benchmarks.timing import Contender, Race
from benchmarks.training import node_classification
from jsparse.graph import Graph

HIDDEN, HEADS, EDGE_WIDTH, DROPOUT, ATTENTION_DROPOUT = 64, 8, 16, 0.5, 0.6

# Each network is written once. `nn` makes a layer of either library from its name and options.
Layers = Callable[..., Any]


def _sage_max(nn: Layers, features: int, classes: int) -> dict[str, Any]:
    return {
        "first": nn("SAGEConv", features, HIDDEN, aggr="max"),
        "second": nn("SAGEConv", HIDDEN, classes, aggr="max"),
    }


def _gatv2(nn: Layers, features: int, classes: int) -> dict[str, Any]:
    return {
        "first": nn("GATv2Conv", features, HIDDEN // HEADS, HEADS, dropout=ATTENTION_DROPOUT),
        "second": nn("GATv2Conv", HIDDEN, classes, dropout=ATTENTION_DROPOUT),
    }


def _gine(nn: Layers, features: int, classes: int) -> dict[str, Any]:
    return {
        "encoder": nn("Linear", features, HIDDEN),
        "first": nn("GINEConv", nn("MLP", HIDDEN, HIDDEN), edge_dim=EDGE_WIDTH),
        "second": nn("GINEConv", nn("MLP", HIDDEN, classes), edge_dim=EDGE_WIDTH),
    }


NETWORKS = {"sage_max_step": _sage_max, "gatv2_step": _gatv2, "gine_step": _gine}


class _Linear(nnx.Linear):
    def __call__(self, inputs: Any, out_sharding: Any = None) -> Any:
        return inputs @ self.kernel[...] + self.bias  # The input may be sparse.


def _our_layer(rngs: nnx.Rngs, kind: str, *sizes: Any, **options: Any) -> Any:
    if kind == "MLP":
        layers = _Linear(sizes[0], HIDDEN, rngs=rngs), _Linear(HIDDEN, sizes[1], rngs=rngs)
        return nnx.Sequential(layers[0], jax.nn.relu, layers[1])
    return (_Linear if kind == "Linear" else getattr(jsparse.nn, kind))(
        *sizes, **options, rngs=rngs
    )


def _their_layer(kind: str, *sizes: Any, **options: Any) -> Any:
    if kind == "MLP":
        layers = torch.nn.Linear(sizes[0], HIDDEN), torch.nn.Linear(HIDDEN, sizes[1])
        return torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1])
    return getattr(torch.nn if kind == "Linear" else pyg_layers(), kind)(*sizes, **options)


class _Network(nnx.Module):
    def __init__(self, work: str, data: Any) -> None:
        rngs = nnx.Rngs(0, dropout=node_classification.seeded(0))
        nn = functools.partial(_our_layer, rngs)
        self.layers = nnx.Dict(NETWORKS[work](nn, data.features.shape[1], data.n_classes))
        self.dropout = nnx.Dropout(DROPOUT, rngs=rngs)

    def __call__(self, graph: Graph, x: Any, edge: Any) -> Any:
        layers = self.layers
        x = layers["encoder"](x) if "encoder" in layers else x
        return layers["second"](
            graph, self.dropout(jax.nn.relu(layers["first"](graph, x, edge))), edge
        )


def _weights(tree: Any) -> dict[str, np.ndarray]:
    """Parameters, or their gradients, under torch's names and with its order of axes."""
    found = {}
    for path, param in nnx.to_flat_state(nnx.state(tree, nnx.Param)):
        name = ".".join(str(part) for part in path if part != "layers")
        found[name.replace("kernel", "weight")] = np.array(
            param[...].T if "kernel" in name else param[...]
        )
    return found


def _flat(arrays: Any) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays])


def _edges(work: str, data: Any) -> tuple[Any, Any]:
    """A matrix with a row for each receiver and no self loops, and its entries' features."""
    matrix = scipy.sparse.csr_array(data.adjacency, dtype=np.float32, copy=True)
    matrix.setdiag(0)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix, random(matrix.nnz, EDGE_WIDTH) if work == "gine_step" else None


def _in_jsparse(work: str, data: Any, is_sparse: bool) -> Contender:
    (matrix, edge), x = _edges(work, data), jnp.asarray(data.features.toarray(), jnp.float32)
    if is_sparse:  # A maximum needs dense features.
        sparse = jsparse.from_scipy(data.features)
        x = (x, sparse) if work == "sage_max_step" else sparse
    inputs = Graph(*matrix.tocoo().coords[::-1], matrix.shape[0]), x, jax.device_put(edge)
    given = inputs, jnp.asarray(data.labels), jnp.asarray(data.train)
    structure, params, rest = nnx.split(_Network(work, data), nnx.Param, ...)
    optimizer = optax.chain(optax.add_decayed_weights(5e-4), optax.adam(0.01))

    def loss(network: Any, inputs: Any, labels: Any, nodes: Any) -> Any:
        return node_classification.cross_entropy(network(*inputs), labels, nodes)

    @jax.jit
    def step(params: Any, rest: Any, state: Any, given: Any) -> Any:
        network = nnx.merge(structure, params, rest, copy=True)
        updates, state = optimizer.update(nnx.grad(loss)(network, *given), state, params)
        return optax.apply_updates(params, updates), nnx.state(network, nnx.Not(nnx.Param)), state

    carry = [params, rest, optimizer.init(params)]

    def run() -> None:
        carry[:] = jax.block_until_ready(step(*carry, given))

    def gradients_without_dropout(_: Any) -> Any:
        network = _Network(work, data)
        network.eval()
        return _flat(_weights(nnx.jit(nnx.grad(loss))(network, *given)).values())

    return Contender("jsparse", run, gradients_without_dropout)


def _in_pyg(work: str, data: Any, is_sparse: bool, as_matrix: bool) -> Contender:
    (matrix, edge), initial = _edges(work, data), _weights(_Network(work, data))
    features = scipy.sparse.csr_array(data.features, dtype=np.float32).sorted_indices()
    x, ends = to_torch(features.toarray(), np.array(matrix.tocoo().coords[::-1], int))
    if is_sparse:
        x = (x, torch_csr(features)) if work == "sage_max_step" else torch_csr(features)
    graph = [
        torch_csr(matrix, "int64") if as_matrix else ends,
        *to_torch(*[edge] * (edge is not None)),
    ]
    labels, nodes = to_torch(data.labels.astype(int), data.train.astype(int))

    def fresh() -> Any:
        layers = torch.nn.ModuleDict(
            NETWORKS[work](_their_layer, features.shape[1], data.n_classes)
        )
        for name, value in initial.items():
            param = layers.get_parameter(name)
            param.data = torch.tensor(value).reshape(param.shape).contiguous()
        return layers

    def loss(layers: Any) -> Any:
        hidden = layers["first"](layers["encoder"](x) if "encoder" in layers else x, *graph).relu()
        if layers.training:  # On a CPU this is quicker than torch's own dropout.
            hidden = hidden * ((torch.rand_like(hidden) >= DROPOUT) / (1 - DROPOUT))
        logits = layers["second"](hidden, *graph)
        return torch.nn.functional.cross_entropy(logits[nodes], labels[nodes])

    trained = fresh()
    optimizer = torch.optim.Adam(trained.parameters(), 0.01, weight_decay=5e-4, fused=True)

    def run() -> None:
        optimizer.zero_grad()
        loss(trained).backward()
        optimizer.step()

    def gradients_without_dropout(_: Any) -> Any:
        layers = fresh().eval()
        return _flat(torch.autograd.grad(loss(layers), [*map(layers.get_parameter, initial)]))

    return Contender("pyg", run, gradients_without_dropout)


def races(works: list[str], data: Any) -> Iterator[Race]:
    """Where the features may be sparse, PyG takes them in whichever form is faster for it."""
    for work in works:
        for is_sparse in (False, True):
            contenders = [_in_jsparse(work, data, is_sparse)]
            for form in {False, is_sparse} if pyg_layers() else ():
                # Of these layers, only SAGEConv has a fused path for an adjacency matrix.
                for as_matrix in {False, work == "sage_max_step"}:
                    contenders.append(_in_pyg(work, data, form, as_matrix))
            yield Race(work, f"{data.name}, {'sparse' if is_sparse else 'dense'} x", contenders)

"""Message passing beside torch, and whole training steps of the graph layers beside PyG."""

from collections.abc import Iterator
from typing import Any

import jax

import jsparse
from benchmarks.peers import random, to_jax, to_torch, torch, torch_csr
from benchmarks.timing import Contender, Race, jitted
from jsparse.graph import Graph

MESSAGE_WIDTH = 64
STEPS = ("sage_max_step", "gatv2_step", "gine_step")


def max_with_gradients(matrix: Any, width: int) -> Iterator[Contender]:
    x, g = random(matrix.shape[1], width), random(matrix.shape[0], width, seed=1)

    def ours(a: Any, x: Any, g: Any) -> Any:
        out, pullback = jax.vjp(lambda a, x: jsparse.matmul(a, x, reduce="max"), a, x)
        da, dx = pullback(g)
        return out, da.data, dx

    a = jsparse.from_scipy(matrix)
    yield jitted("jsparse", ours, a, *to_jax(x, g))
    yield jitted("frozen", ours, a.freeze(), *to_jax(x, g))

    def theirs(index_dtype: str) -> Contender:
        a, (dense, cotangent) = torch_csr(matrix, index_dtype).requires_grad_(), to_torch(x, g)
        dense.requires_grad_()

        def run() -> Any:
            out = torch.sparse.mm(a, dense, "amax")
            da, dx = torch.autograd.grad(out, (a, dense), cotangent)
            return out, da.values(), dx

        return Contender("torch", run)

    yield from map(theirs, ("int32", "int64") if torch else ())


def _own_message(graph: Graph, x: Any, g: Any) -> Any:
    def layer(x: Any) -> Any:
        return graph.propagate(lambda s, d, _: jax.nn.relu(s - d) * s, src=x, dst=x)

    out, pullback = jax.vjp(layer, x)
    return out, *pullback(g)


def own_message(name: str, matrix: Any) -> Race:
    """The case also gives our compiled temporaries, as a share of one array of edges x width."""
    (receivers, senders), n = matrix.tocoo().coords, max(matrix.shape)
    x, g = random(n, MESSAGE_WIDTH), random(n, MESSAGE_WIDTH, seed=1)
    operands = Graph(senders, receivers, n), *to_jax(x, g)
    memory: Any = jax.jit(_own_message).lower(*operands).compile().memory_analysis()
    share = memory.temp_size_in_bytes / (matrix.nnz * MESSAGE_WIDTH * x.itemsize)

    def theirs(scatter: Any) -> Contender:
        dense, cotangent, c, r = to_torch(x, g, senders.astype(int), receivers.astype(int))
        dense.requires_grad_()

        def run() -> Any:
            s = dense.index_select(0, c)
            out = scatter(torch.zeros_like(dense), r, (s - dense.index_select(0, r)).relu_() * s)
            return out, *torch.autograd.grad(out, dense, cotangent)

        return Contender("torch", run)

    scatters = (
        lambda out, r, rows: out.index_add_(0, r, rows),
        lambda out, r, rows: out.scatter_add_(0, r[:, None].expand_as(rows), rows),
    )
    contenders = [
        jitted("jsparse", _own_message, *operands),
        *map(theirs, scatters if torch else ()),
    ]
    return Race("own_message", f"{name}, holds {share:.0%}", contenders)


def races(options: Any) -> Iterator[Race]:
    for name in options.matrices if options.wants("max_with_gradients") else ():
        for width in options.widths:
            contenders = list(max_with_gradients(options.matrices[name], width))
            yield Race("max_with_gradients", f"{name} x {width}", contenders, width=width)
    for name in options.matrices if options.wants("own_message") else ():
        yield own_message(name, options.matrices[name])
    if wanted := [work for work in STEPS if options.wants(work)]:
        try:
            _ = jsparse.nn.SAGEConv
        except ImportError as error:
            print(f"{', '.join(wanted)} are left out. {error}")
            return
        from benchmarks import graph_networks

        for data in options.graphs:
            yield from graph_networks.races(wanted, data)

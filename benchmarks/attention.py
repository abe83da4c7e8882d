"""Attention on graphs beside torch's sparse ops, and on a window beside dense attention."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import jsparse
from benchmarks.peers import random, to_jax, to_torch, torch, torch_csr
from benchmarks.timing import Contender, Race, jitted
from jsparse.nn import functional

HEADS = 4


def _in_jax(
    name: str, attend: Callable[..., Any], mask: Any, inputs: Any, gradients: bool
) -> Contender:
    def run(mask: Any, g: Any, *qkv: Any) -> Any:
        out, pullback = jax.vjp(lambda *qkv: attend(*qkv, mask), *qkv)
        return (out, *pullback(g)) if gradients else out

    # Two products forwards, and four more backwards.
    flops = (12 if gradients else 4) * getattr(mask, "capacity", 0) * HEADS * inputs[0].shape[-1]
    return jitted(name, run, mask, *to_jax(*inputs), flops=flops)


def _in_torch(name: str, attend: Callable[..., Any], inputs: Any, gradients: bool) -> Contender:
    g, *qkv = to_torch(*inputs)
    qkv = [x.requires_grad_(gradients) for x in qkv]

    def run() -> Any:
        out = attend(*qkv)
        return (out, *torch.autograd.grad(out, qkv, g)) if gradients else out

    return Contender(name, run)


def _torch_compositions(matrix: Any) -> Iterator[Callable[..., Any]]:
    """Sparse products around a softmax by segments; and gathers, as graph libraries do."""
    mask, n = torch_csr(matrix, "int64"), matrix.shape[0]
    crows, cols, rows = mask.crow_indices(), mask.col_indices(), mask.to_sparse_coo().indices()[0]

    def softmax(scores: Any) -> Any:
        peaks = torch.segment_reduce(scores.detach(), "max", offsets=crows)
        terms = (scores - peaks.index_select(0, rows)).exp()
        return terms / torch.segment_reduce(terms, "sum", offsets=crows).index_select(0, rows)

    def by_products(q: Any, k: Any, v: Any) -> Any:
        def head(q: Any, k: Any, v: Any) -> Any:
            scores = torch.sparse.sampled_addmm(mask, q, k.T, beta=0, alpha=q.shape[1] ** -0.5)
            weights = torch.sparse_csr_tensor(crows, cols, softmax(scores.values()), mask.shape)
            return torch.sparse.mm(weights, v, "sum")

        return torch.stack(list(map(head, q[0], k[0], v[0])))[None]

    def by_edges(q: Any, k: Any, v: Any) -> Any:
        q, k, v = (x[0].transpose(0, 1) for x in (q, k, v))
        weights = softmax(
            (q.index_select(0, rows) * k.index_select(0, cols)).sum(2) * q.shape[2] ** -0.5
        )
        out = v.new_zeros(n, *v.shape[1:]).index_add_(
            0, rows, weights[..., None] * v.index_select(0, cols)
        )
        return out.transpose(0, 1)[None]

    yield from (by_products, by_edges)


def on_graph(matrix: Any, gradients: bool) -> Iterator[Contender]:
    inputs = [random(1, HEADS, matrix.shape[0], 32, seed=seed) for seed in range(4)]
    yield _in_jax("jsparse", functional.attention, jsparse.from_scipy(matrix), inputs, gradients)
    for attend in _torch_compositions(matrix) if torch else ():
        yield _in_torch("torch", attend, inputs, gradients)


def on_window(length: int, gradients: bool) -> Iterator[Contender]:
    inputs = [random(1, HEADS, length, 64, seed=seed) for seed in range(4)]
    mask = jsparse.masks.sliding_window(length, 256)
    yield _in_jax("jsparse", functional.attention, mask, inputs, gradients)

    def dense(q: Any, k: Any, v: Any, mask: Any) -> Any:
        return jax.nn.dot_product_attention(
            *(x.swapaxes(1, 2) for x in (q, k, v)), mask=mask
        ).swapaxes(1, 2)

    yield _in_jax("best dense", dense, mask.to_dense(), inputs, gradients)
    if torch:
        (allowed,) = to_torch(np.asarray(mask.to_dense()))
        attend = functools.partial(
            torch.nn.functional.scaled_dot_product_attention, attn_mask=allowed
        )
        yield _in_torch("best dense", attend, inputs, gradients)


def races(options: Any) -> Iterator[Race]:
    for gradients, suffix in ((False, ""), (True, "_gradients")):
        if options.wants(work := f"graph_attention{suffix}"):
            for name, matrix in options.matrices.items():
                if matrix.shape[0] == matrix.shape[1]:
                    yield Race(work, name, list(on_graph(matrix, gradients)))
        if options.wants(work := f"window_attention{suffix}"):
            length = int(8192 * options.scale)
            yield Race(work, f"length {length}", list(on_window(length, gradients)))

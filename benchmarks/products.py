"""Products with a dense side."""

from collections.abc import Iterator
from typing import Any

import jax
from jax.experimental import sparse as jax_sparse

import jsparse
from benchmarks.peers import random, to_jax, to_torch, torch, torch_csr
from benchmarks.timing import Contender, Race, jitted


def _matmul(a: Any, x: Any) -> Any:
    return a @ x


def _product(matrix: Any, x: Any) -> Iterator[Contender]:
    a = jsparse.from_scipy(matrix)
    yield jitted("jsparse", _matmul, a, *to_jax(x), flops=2 * matrix.nnz * x[0].size)
    yield jitted("coo", _matmul, a.to_sparse_coo(), *to_jax(x))
    yield Contender("scipy", lambda: matrix @ x)
    yield jitted("bcsr", _matmul, jax_sparse.BCSR.from_scipy_sparse(matrix), *to_jax(x))
    if torch:
        theirs, (dense,) = torch_csr(matrix), to_torch(x)
        yield Contender("torch", lambda: theirs @ dense)
        if x.ndim == 2:
            yield Contender("torch", lambda: torch.sparse.mm(theirs, dense, "sum"))
        if x.shape[1:] == (1,):
            vector = dense[:, 0]
            yield Contender("torch", lambda: theirs @ vector, lambda out: out[:, None])


def spmm(matrix: Any, width: int) -> Iterator[Contender]:
    return _product(matrix, random(matrix.shape[1], width))


def sddmm(matrix: Any, width: int) -> Iterator[Contender]:
    left, right = random(matrix.shape[0], width), random(matrix.shape[1], width, seed=1)

    def sample(mask: Any, left: Any, right: Any) -> Any:
        return jsparse.masked_matmul(left, right.T, mask).data

    a = jsparse.from_scipy(matrix)
    yield jitted("jsparse", sample, a, *to_jax(left, right), flops=2 * matrix.nnz * width)
    yield jitted("coo", sample, a.to_sparse_coo(), *to_jax(left, right))
    if torch:
        mask, (x, y) = torch_csr(matrix), to_torch(left, right)
        yield Contender("torch", lambda: torch.sparse.sampled_addmm(mask, x, y.T, beta=0).values())


def spmm_with_gradients(matrix: Any, width: int) -> Iterator[Contender]:
    x, g = random(matrix.shape[1], width), random(matrix.shape[0], width, seed=1)

    def ours(a: Any, x: Any, g: Any) -> Any:
        out, pullback = jax.vjp(_matmul, a, x)
        da, dx = pullback(g)
        return out, da.data, dx

    def bcoo(a: Any, x: Any, g: Any) -> Any:
        def product(data: Any, x: Any) -> Any:
            flags = {"indices_sorted": True, "unique_indices": True}
            return jax_sparse.BCOO((data, a.indices), shape=a.shape, **flags) @ x

        out, pullback = jax.vjp(product, a.data, x)
        return out, *pullback(g)

    a = jsparse.from_scipy(matrix)
    yield jitted("jsparse", ours, a, *to_jax(x, g), flops=6 * matrix.nnz * width)
    yield jitted("coo", ours, a.to_sparse_coo(), *to_jax(x, g))
    yield jitted("frozen", ours, a.freeze(), *to_jax(x, g))
    yield jitted("bcoo", bcoo, jax_sparse.BCOO.from_scipy_sparse(matrix), *to_jax(x, g))
    if torch:
        # With int32 indices, torch 2.13 gets the dense gradient wrong past 2**31 positions.
        index_dtype = "int32" if matrix.shape[0] * matrix.shape[1] < 2**31 else "int64"
        theirs, (dense, cotangent) = torch_csr(matrix, index_dtype).requires_grad_(), to_torch(x, g)
        dense.requires_grad_()

        def run() -> Any:
            out = torch.sparse.mm(theirs, dense, "sum")
            da, dx = torch.autograd.grad(out, (theirs, dense), cotangent)
            return out, da.values(), dx

        yield Contender("torch", run)


def races(options: Any) -> Iterator[Race]:
    for name, matrix in options.matrices.items():
        if options.wants("spmv"):
            yield Race("spmv", name, list(_product(matrix, random(matrix.shape[1]))))
        for work in (spmm, sddmm, spmm_with_gradients):
            for width in options.widths if options.wants(work.__name__) else ():
                yield Race(work.__name__, f"{name} x {width}", list(work(matrix, width)))

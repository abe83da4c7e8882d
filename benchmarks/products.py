"""Products with a dense side."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax.experimental import sparse as jax_sparse

import jsparse
from benchmarks import graphblas, mkl, preparing
from benchmarks.peers import random, to_jax, to_torch, torch, torch_csr
from benchmarks.timing import Contender, Race, jitted

PREPARING_WIDTH = 64  # Preparation is timed at the width that is nearest to this.

_operand = functools.lru_cache(2)(random)  # The works at one width share theirs.


def _matmul(a: Any, x: Any) -> Any:
    return a @ x


def _ours(
    work: Callable[..., Any], matrix: Any, dense: list[Any], flops: int, options: Any
) -> Iterator[Contender]:
    a = jsparse.from_scipy(matrix)
    yield jitted("jsparse", work, a, *dense, flops=flops)
    yield jitted("frozen", work, a.freeze(), *dense)
    if options.all:
        yield jitted("coo", work, a.to_sparse_coo(), *dense)


def _product(
    work: Callable[..., Any], matrix: Any, stored: Any, x: Any, options: Any
) -> Iterator[Contender]:
    """Ours is `work(matrix, x)`, and the peers' is `stored @ x`."""
    operands = to_jax(x)
    ours = list(_ours(work, matrix, operands, 2 * matrix.nnz * x[0].size, options))
    yield from ours
    if x.shape[1:] in [(), (min(options.widths, key=lambda w: abs(w - PREPARING_WIDTH)),)]:
        yield Contender(
            "preparing", ours[1].run, sample=lambda _: preparing.sample(work, matrix, *operands)
        )
    yield from graphblas.product(stored, x)
    yield from mkl.product(stored, x, also_kept=options.all)
    if torch:
        theirs, (dense,) = torch_csr(stored), to_torch(x)
        yield Contender("torch", lambda: theirs @ dense)
        if x.ndim == 2:
            yield Contender("torch", lambda: torch.sparse.mm(theirs, dense, "sum"))
        if x.shape[1:] == (1,):
            vector = dense[:, 0]
            yield Contender("torch", lambda: theirs @ vector, lambda out: out[:, None])
    yield Contender("scipy", lambda: stored @ x)
    if options.all:
        yield jitted("bcsr", _matmul, jax_sparse.BCSR.from_scipy_sparse(stored), *operands)


def spmv(matrix: Any, options: Any) -> Iterator[Contender]:
    return _product(_matmul, matrix, matrix, random(matrix.shape[1]), options)


def spmm(matrix: Any, width: int, options: Any) -> Iterator[Contender]:
    return _product(_matmul, matrix, matrix, _operand(matrix.shape[1], width), options)


def transposed_spmm(matrix: Any, width: int, options: Any) -> Iterator[Contender]:
    x = _operand(matrix.shape[0], width, seed=1)
    return _product(lambda a, x: a.T @ x, matrix, matrix.T.tocsr(), x, options)


def sddmm(matrix: Any, width: int, options: Any) -> Iterator[Contender]:
    left, right = _operand(matrix.shape[0], width, seed=1), _operand(matrix.shape[1], width)

    def sample(mask: Any, left: Any, right: Any) -> Any:
        return jsparse.masked_matmul(left, right.T, mask).data

    yield from _ours(sample, matrix, to_jax(left, right), 2 * matrix.nnz * width, options)
    if torch:
        mask, (x, y) = torch_csr(matrix), to_torch(left, right)
        yield Contender("torch", lambda: torch.sparse.sampled_addmm(mask, x, y.T, beta=0).values())
    if options.all:
        yield from graphblas.sampled_product(matrix, left, right)


def spmm_with_gradients(matrix: Any, width: int, options: Any) -> Iterator[Contender]:
    x, g = _operand(matrix.shape[1], width), _operand(matrix.shape[0], width, seed=1)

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

    yield from _ours(ours, matrix, to_jax(x, g), 6 * matrix.nnz * width, options)
    if options.all:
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
            yield Race("spmv", name, list(spmv(matrix, options)))
        for width in options.widths:
            works = [spmm, transposed_spmm, sddmm]
            works += [spmm_with_gradients] * (width in options.gradient_widths)
            for work in works:
                if options.wants(work.__name__):
                    contenders = list(work(matrix, width, options))
                    yield Race(work.__name__, f"{name} x {width}", contenders, width=width)
        jax.clear_caches()  # They hold the frozen patterns.

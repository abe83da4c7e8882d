"""What sparsity costs beside the same work without it. Here a ratio near 1 is the aim."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse

import jsparse
from benchmarks.matrices import prepared
from benchmarks.peers import random, to_jax
from benchmarks.timing import Contender, Race, jitted


def unary_chain(scale: float) -> Iterator[Contender]:
    def chain(ops: Any, x: Any) -> Any:
        return ops.sqrt(ops.abs(ops.expm1(ops.tanh(x * 3))))

    x = jsparse.to_sparse_coo(random(int(10**6 * scale)))
    yield jitted("jsparse", lambda x: chain(jsparse, x).data, x)
    yield jitted("bare values", lambda values: chain(jnp, values), x.data)


def eager_op(scale: float) -> Iterator[Contender]:
    x = jsparse.to_sparse_coo(random(4, 4))
    yield Contender("jsparse", lambda: jsparse.sin(x).data.block_until_ready())
    yield Contender("jnp.sin", lambda: jnp.sin(x.data).block_until_ready())


def one_long_row(scale: float) -> Iterator[Contender]:
    """All entries in one row, beside as many spread evenly over a hundred."""
    n = int(10**5 * scale)
    for name, rows in (("jsparse", np.zeros(n, int)), ("even rows", np.arange(n) * 100 // n)):
        matrix = prepared(scipy.sparse.coo_array((np.ones(n), (rows, np.arange(n))), (100, n)))
        operands = jsparse.from_scipy(matrix), *to_jax(random(n, 64))
        yield jitted(name, jsparse.matmul, *operands, read=lambda out: out.sum(0))


def races(options: Any) -> Iterator[Race]:
    for work in (unary_chain, eager_op, one_long_row):
        if options.wants(work.__name__):
            yield Race(work.__name__, "generated", list(work(options.scale)))

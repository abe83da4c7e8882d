"""Other ways to do one call's work on a GPU."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse

from jsparse.tuning import Decision

try:
    import torch
except ImportError:
    torch = None  # type: ignore[assignment]

Peer = tuple[str, Any, Any]


def _spmm(rows: Any, values: Any, dense: Any, transposed: bool) -> Iterator[Peer]:
    def product(buffers: Any, dense: Any) -> Any:
        matrix = sparse.CSR(buffers, shape=(rows.n_rows, rows.n_cols))
        return sparse.csr_matmat(matrix, dense, transpose=transposed)

    # JAX gives cuSPARSE no half precision.
    if values.dtype == jnp.float32:
        name = "cusparse" if jax.default_backend() == "gpu" else "jax csr"
        yield name, jax.jit(product), ((values, rows.cols, rows.offsets), dense)


def _sddmm(rows: Any, left: Any, right: Any) -> Iterator[Peer]:
    if torch is None or not torch.cuda.is_available() or left.dtype != jnp.float32:
        return
    offsets, cols, x, y = (
        torch.tensor(np.asarray(a)).cuda() for a in (rows.offsets, rows.cols, left, right)
    )
    mask = torch.sparse_csr_tensor(offsets, cols, torch.ones(len(cols)).cuda(), (len(x), len(y)))

    class Pending:
        """Lets `jax.block_until_ready` wait for torch."""

        def block_until_ready(self) -> None:
            torch.cuda.synchronize()

    yield "cusparse", lambda: (torch.sparse.sampled_addmm(mask, x, y.T, beta=0), Pending())[1], ()


def _dense_attention(rows: Any, query: Any, key: Any, value: Any) -> Iterator[Peer]:
    if rows.n_rows * rows.n_cols <= 2**26:
        mask = (
            jnp.zeros((rows.n_rows, rows.n_cols), bool).at[rows.entry_rows(), rows.cols].set(True)
        )
        inputs = [x.swapaxes(0, 1) for x in (query, key, value)]
        yield (
            "dense",
            jax.jit(lambda *a: jax.nn.dot_product_attention(*a[:3], mask=a[3])),
            (*inputs, mask),
        )


def of(decision: Decision, buffers: Any) -> Iterator[Peer]:
    """Each peer's name, function and arguments."""
    call = decision._call
    if call.mapped:
        return
    operands = call.tree.unflatten(buffers)
    if decision.op == "matmul":
        yield from _spmm(*operands, **dict(call.attributes))
    elif decision.op == "masked_matmul":
        yield from _sddmm(*operands)
    elif decision.op == "attention":
        yield from _dense_attention(operands[0], *operands[2:5])

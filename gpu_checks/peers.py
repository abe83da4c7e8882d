"""Other ways to do one call's work on a GPU, each in several forms, of which the best counts."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.experimental import sparse

from jsparse.tuning import Decision


class Peer(NamedTuple):
    name: str
    form: str
    run: Callable[[], Any]  # Gives what `jax.block_until_ready` can wait for.


class FromTorch:
    """Lets JAX wait for a result of torch's, and NumPy read it."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def block_until_ready(self) -> None:
        if self.tensor.is_cuda:
            import torch

            torch.cuda.synchronize()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        values = self.tensor.values() if self.tensor.is_sparse_csr else self.tensor
        return np.asarray(values.detach().float().cpu().numpy(), dtype)


def torch_beside_jax() -> Any:
    """torch, if it is installed and can use the kind of device that JAX does."""
    try:
        import torch
    except ImportError:
        return None
    return torch if jax.default_backend() == "cpu" or torch.cuda.is_available() else None


def to_torch(array: Any, dtype: Any = None) -> Any:
    """A copy of an array or a SciPy CSR matrix, on JAX's device."""
    import torch

    if scipy.sparse.issparse(array):
        indices = (to_torch(x, np.int32) for x in (array.indptr, array.indices))
        return torch.sparse_csr_tensor(*indices, to_torch(array.data, dtype), array.shape)
    name, host = np.dtype(dtype or array.dtype).name, np.asarray(array)
    return torch.tensor(
        host.astype(np.float32) if host.dtype == jnp.bfloat16 else host,
        dtype=getattr(torch, name),
        device="cpu" if jax.default_backend() == "cpu" else "cuda",
    )


def _to_scipy(rows: Any, values: Any) -> Any:
    buffers = np.array(values, np.float32), np.array(rows.cols), np.array(rows.offsets)
    return scipy.sparse.csr_array(buffers, shape=(rows.n_rows, rows.n_cols))


def _through_jax(matrix: Any, dense: Any, transpose: bool) -> Iterator[tuple[str, Any]]:
    data, offsets, cols, rows = jax.device_put(
        (matrix.data, matrix.indptr, matrix.indices, matrix.tocoo().row)
    )
    is_vector = dense.size == len(dense)
    csr = sparse.CSR((data, cols, offsets), shape=matrix.shape)
    coo = sparse.COO((data, rows, cols), shape=matrix.shape, rows_sorted=True)
    for form, held, product in (
        ("CSR", csr, sparse.csr_matvec if is_vector else sparse.csr_matmat),
        ("COO", coo, sparse.coo_matvec if is_vector else sparse.coo_matmat),
    ):
        function = jax.jit(functools.partial(product, transpose=transpose))
        yield form, functools.partial(function, held, dense.ravel() if is_vector else dense)


def _spmm(rows: Any, values: Any, dense: Any, *, transposed: bool) -> Iterator[Peer]:
    given = _to_scipy(rows, values)
    matrix = given.T.tocsr() if transposed else given
    if values.dtype == jnp.float32:  # JAX gives cuSPARSE no half precision.
        for form, run in _through_jax(matrix, dense, False):
            yield Peer("cusparse", f"{form} through JAX", run)
        for form, run in _through_jax(given, dense, True) if transposed else ():
            yield Peer("cusparse", f"{form} through JAX, transposed in the call", run)
    if torch_beside_jax():
        a, x = to_torch(matrix, values.dtype), to_torch(dense).squeeze(-1)
        yield Peer("cusparse", "CSR through torch", lambda: FromTorch(a @ x))


def _sddmm(rows: Any, left: Any, right: Any) -> Iterator[Peer]:
    if left.dtype != jnp.float32 or not (torch := torch_beside_jax()):
        return
    mask = to_torch(_to_scipy(rows, np.zeros(rows.capacity)))
    x, y = (to_torch(side).reshape(len(side), -1) for side in (left, right))
    for form, columns in (("column-major", y.T), ("row-major", y.T.contiguous())):

        def run(columns: Any = columns) -> FromTorch:
            # Writing into the mask saves a copy of its indices.
            return FromTorch(torch.sparse.sampled_addmm(mask, x, columns, beta=0, out=mask))

        yield Peer("cusparse", f"{form} through torch", run)


def _dense_attention(rows: Any, query: Any, key: Any, value: Any, scale: float) -> Iterator[Peer]:
    if rows.n_rows * rows.n_cols > 2**26:
        return
    mask = jnp.asarray(_to_scipy(rows, np.ones(rows.capacity)).toarray() > 0)
    inputs = [x.swapaxes(0, 1) for x in (query, key, value)]
    has_cudnn = jax.default_backend() == "gpu" and query.dtype.itemsize == 2
    for form in ("xla", "cudnn") if has_cudnn else ("xla",):

        def attend(mask: Any, *inputs: Any, form: Any = form) -> Any:
            out = jax.nn.dot_product_attention(*inputs, mask=mask, scale=scale, implementation=form)
            return out.swapaxes(0, 1)

        yield Peer("dense", form, functools.partial(jax.jit(attend), mask, *inputs))


def of(decision: Decision, buffers: Any) -> Iterator[Peer]:
    """The peers of a call. Each gives the call's first result."""
    call, primitive = decision._call, decision._key.op
    if call.mapped:
        return
    operands, attributes = call.tree.unflatten(buffers), dict(call.attributes)
    if primitive == "matmul":
        yield from _spmm(*operands[:3], transposed=attributes["transposed"])
    elif primitive == "masked_matmul":
        yield from _sddmm(*operands[:3])
    elif primitive == "attention":
        yield from _dense_attention(operands[0], *operands[2:5], attributes["scale"])

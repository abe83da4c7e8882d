"""Brings the operands of a join or a Kronecker product into one form."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._arrays import SparseArray
from jsparse._core.dtypes import in_dtype
from jsparse._core.host import is_known
from jsparse._core.limits import require_indexable
from jsparse._ops.construct_conversion import to_sparse_coo, to_sparse_csr, with_sparse_dim
from jsparse._ops.construct_values import as_values


def _from_dense(op: str, name: str, given: Any, like: SparseArray | None, dense_dim: int) -> Any:
    """A traced array stores its zeros too, so that they have gradients."""
    if given is None:
        raise TypeError(f"{op}: {name} is None")
    require_indexable(op, f"the size of {name}", given)
    if (dense := as_values(op, name, given)).ndim == 0:
        raise ValueError(f"{op}: {name} is a scalar, but must have axes")
    rank = max(dense.ndim - dense_dim, 1)
    if is_known(dense):
        x = to_sparse_coo(np.asarray(dense), rank)
    else:
        x = to_sparse_coo(np.ones(dense.shape[:rank], bool))
        x = x._on(x.pattern, dense.reshape(x.capacity, *dense.shape[rank:]))
    is_compressed = rank == 2 if like is None else like.pattern.layout == "csr"
    return to_sparse_csr(x) if is_compressed and x.ndim in (2, 3) else x


def as_sparse_operands(op: str, named: dict[str, Any]) -> list[SparseArray]:
    """All as sparse arrays, with as many dense axes. Dense ones take the first one's layout."""
    sparse = [x for x in named.values() if isinstance(x, SparseArray)]
    like, dense_dim = next(iter(sparse), None), min((x.dense_dim() for x in sparse), default=0)
    return [
        with_sparse_dim(op, x, x.ndim - dense_dim)
        if isinstance(x, SparseArray)
        else _from_dense(op, name, x, like, dense_dim)
        for name, x in named.items()
    ]


def in_common_dtype(parts: Sequence[SparseArray]) -> list[Array]:
    """The values of each."""
    dtypes = {x.dtype for x in parts}
    dtype = dtypes.pop() if len(dtypes) == 1 else jnp.result_type(*dtypes)
    return [in_dtype(x.data, dtype) for x in parts]

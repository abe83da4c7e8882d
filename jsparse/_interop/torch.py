"""Conversions to and from torch's sparse tensors, by copying. torch is imported only if used."""

import importlib
from typing import Any

import jax.numpy as jnp
import numpy as np

from jsparse._arrays import CooArray, CsrArray, SparseArray
from jsparse._interop.checks import require_on_host
from jsparse._ops.construct import sparse_coo_tensor


def from_torch(tensor: Any, *, capacity: int | None = None) -> CooArray | CsrArray:
    """Copy a sparse torch tensor of any layout.

    A COO tensor stays COO. The other layouts become CSR if that can hold them, and COO otherwise.

    Example:
      >>> import torch
      >>> jsparse.from_torch(torch.tensor([2.0, 0.0, -3.0]).to_sparse())
      CooArray(float32[3], nnz=2, capacity=2, {0: 2.0, 2: -3.0})
    """
    layout = str(getattr(tensor, "layout", ""))
    if not layout.startswith("torch.sparse"):
        raise TypeError(
            f"from_torch: tensor must be a sparse torch tensor, got "
            f"{layout or type(tensor).__name__}"
        )
    coo = tensor.detach().cpu().to_sparse_coo().coalesce()
    values = coo.values().resolve_conj()
    is_bfloat16 = str(values.dtype) == "torch.bfloat16"
    host = values.float().numpy().astype(jnp.bfloat16) if is_bfloat16 else values.numpy()
    out = sparse_coo_tensor(coo.indices().numpy(), host, tuple(coo.shape), capacity=capacity)
    is_csr = layout != "torch.sparse_coo" and out.layout == "coo" and out.ndim <= 3
    return out.to_sparse_csr() if is_csr else out


def to_torch(x: SparseArray) -> Any:
    """Copy `x` to a sparse torch tensor on the CPU, without its padding.

    A CSR matrix becomes a CSR tensor, and everything else becomes a coalesced COO tensor.

    Example:
      >>> import torch
      >>> tensor = jsparse.to_torch(jsparse.to_sparse_coo([2.0, 0.0, -3.0], capacity=4))
      >>> tensor.layout == torch.sparse_coo, tensor.values().tolist()
      (True, [2.0, -3.0])
    """
    require_on_host("to_torch", x)
    torch, count = importlib.import_module("torch"), x.nnz()
    host = np.asarray(x.data)[:count]
    values = (
        torch.tensor(host.astype(np.float32)).bfloat16()
        if x.dtype == jnp.bfloat16
        else torch.tensor(host)
    )
    indices = torch.tensor(np.asarray(x.indices())[:, :count].astype(np.int64))
    coo = torch.sparse_coo_tensor(
        indices, values, x.shape, check_invariants=False, is_coalesced=True
    )
    return coo.to_sparse_csr() if x.layout == "csr" else coo

"""The same data in each library's own form."""

import functools
import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np

try:
    import torch
except ImportError:
    torch = None  # type: ignore[assignment]

warnings.filterwarnings("ignore", message="Sparse .*(beta state|invariant checks)")


@functools.cache
def pyg_layers() -> Any:
    """`torch_geometric.nn`, or None. It takes seconds to import."""
    try:
        with warnings.catch_warnings(action="ignore"):
            from torch_geometric import nn
    except ImportError:
        return None
    return nn


def random(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def to_jax(*arrays: np.ndarray) -> list[Any]:
    return [jnp.array(array) for array in arrays]


def to_torch(*arrays: np.ndarray) -> list[Any]:
    """Copies, so that torch gets the alignment of its own allocator."""
    return [torch.tensor(array) for array in arrays]


def torch_csr(matrix: Any, index_dtype: str = "int32") -> Any:
    buffers = to_torch(
        matrix.indptr.astype(index_dtype), matrix.indices.astype(index_dtype), matrix.data
    )
    return torch.sparse_csr_tensor(*buffers, size=matrix.shape)

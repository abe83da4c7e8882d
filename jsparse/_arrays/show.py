"""How sparse arrays print."""

from typing import Any

import jax
import numpy as np

from jsparse._core.host import is_known
from jsparse._core.status import error_of
from jsparse._patterns import host
from jsparse._patterns.base import Pattern

_SHOWN = 6


def describe(kind: str, shape: tuple[int, ...], pattern: Pattern, data: Any) -> str:
    """One line that never fails, whatever a tree operation has put in the leaves."""
    leaves = (*pattern.buffers, pattern.status, data)
    if not all(isinstance(leaf, jax.Array | np.ndarray) and leaf.ndim for leaf in leaves):
        return f"{kind}({list(shape)}, data={data!r})"
    fields = [f"{data.dtype}{list(shape)}", f"capacity={pattern.capacity}"]
    dense_shape = shape[len(pattern.shape) :]
    if dense_shape:
        fields.append(f"sparse_dim={len(pattern.shape)}")
    if pattern.frozen:
        fields.append("frozen")
    if stack := data.shape[: -1 - len(dense_shape)]:
        fields.append(f"stacked={stack}")
    elif pattern.is_known and pattern.status.shape == (2,) and pattern.status.dtype == np.int32:
        count, error = pattern.host_status[0], error_of(np.array(pattern.host_status))
        problem = f"OVERFLOWED (needs {error})" if error > 0 else "BAD INDICES"
        fields.insert(1, problem if error else f"nnz={count}")
        if not error and not dense_shape and is_known(data):
            fields.append(_entries(pattern, data, count))
    return f"{kind}({', '.join(fields)})"


def _entries(pattern: Pattern, data: Any, count: int) -> str:
    shown = min(count, _SHOWN)
    axes = [axis[:shown].tolist() for axis in host.stored_coordinates(pattern)]
    sites = [site if len(site) > 1 else site[0] for site in zip(*axes, strict=True)]
    items = [f"{site}: {value!s}" for site, value in zip(sites, np.asarray(data), strict=False)]
    return "{" + ", ".join(items + ["..."] * (count > shown)) + "}"

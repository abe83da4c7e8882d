"""Checks on the indices given to a constructor, as far as they can be made before tracing."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jsparse._core.host import is_known
from jsparse._core.inputs import as_host_array, as_int, as_ints, unwrapped
from jsparse._core.limits import require_index, require_indexable


def as_indices(op: str, name: str, value: Any, rank: int) -> Any:
    """Integer indices: a NumPy array if they are known, else a tracer."""
    value = unwrapped(value)
    for axis in value[:1] if isinstance(value, list | tuple) else ():  # Before they are stacked.
        require_indexable(op, f"the length of {name}", axis)
    indices = as_host_array(op, name, value) if is_known(value) else jnp.asarray(value)
    if indices.size == 0:
        indices = np.zeros(indices.shape, np.int32)  # An empty list has no dtype to go by.
    if not jnp.issubdtype(indices.dtype, jnp.integer):
        raise TypeError(f"{op}: {name} must be integers, got {indices.dtype}")
    if indices.ndim != rank:
        wanted = "(sparse_dim, nnz)" if rank == 2 else "(n,)"
        raise ValueError(f"{op}: {name} must have shape {wanted}, got {indices.shape}")
    require_index(op, f"the length of {name}", indices.shape[-1])
    return indices


def as_flags(op: str, name: str, value: Any, *shapes: tuple[int, ...]) -> Any:
    """Booleans with one of these shapes: a NumPy array if they are known, else a tracer."""
    value = unwrapped(value)
    flags = as_host_array(op, name, value) if is_known(value) else jnp.asarray(value)
    if flags.dtype != bool and flags.size:  # An empty list has no dtype to go by.
        raise TypeError(f"{op}: {name} must hold booleans, got {flags.dtype}")
    if flags.shape not in shapes:
        wanted = " or ".join(map(str, dict.fromkeys(shapes)))
        raise ValueError(f"{op}: {name} must have shape {wanted}, got {flags.shape}")
    return flags.astype(bool)


def as_count(op: str, nnz: Any, size: int, name: str = "nnz") -> Any:
    """How many of the `size` entries given are real: an int, or a traced scalar."""
    if isinstance(nnz, jax.core.Tracer):
        if nnz.shape or not jnp.issubdtype(nnz.dtype, jnp.integer):
            raise TypeError(
                f"{op}: {name} must be an integer scalar, got {nnz.dtype}{list(nnz.shape)}"
            )
        return nnz
    count = size if nnz is None else as_int(op, name, nnz)
    if not 0 <= count <= size:
        raise ValueError(f"{op}: {name} must be from 0 to the {size} entries given, got {count}")
    return count


def as_shape(op: str, shape: Any, sparse_dim: int | None = None) -> tuple[int, ...]:
    sizes = as_ints(op, "shape", shape)
    if any(size < 0 for size in sizes):
        raise ValueError(f"{op}: shape must not be negative, got {sizes}")
    for size in sizes[:sparse_dim]:
        require_index(op, "a sparse axis of shape", size)
    return sizes


def known_entries(indices: Any, count: Any) -> np.ndarray | None:
    """The indices of the real entries, if they can be seen."""
    return indices[..., :count] if is_known((indices, count)) else None


def to_int32(indices: Any) -> Any:
    """Known indices as int32, with -1 for what does not fit: `jit` then sees it as bad."""
    if not isinstance(indices, np.ndarray) or indices.dtype == np.int32:
        return indices
    narrow = indices.astype(np.int32)
    return np.where(narrow == indices, narrow, np.int32(-1))


def infer_extent(op: str, indices: np.ndarray | None) -> int:
    if indices is None:
        raise TypeError(f"{op}: traced indices cannot set the shape. Pass shape=.")
    return max(int(indices.max()) + 1, 0) if indices.size else 0


def _require_in_range(
    op: str,
    name: str,
    indices: np.ndarray,
    extent: int,
    axis: int,
    others: Any = (),
    builder: str = "",
) -> None:
    """`others` pairs each of COO's coordinates with its extent, which padding has."""
    if not indices.size or (indices.min() >= 0 and indices.max() < extent):
        return
    at = int(np.argmax((indices < 0) | (indices >= extent)))
    problem = "negative" if indices[at] < 0 else "out of range"
    is_padding = bool(others) and all((x[at:] == n).all() for x, n in others)
    advice = f". If the rest are padding, pass nnz={at} to {builder}." * is_padding
    raise ValueError(
        f"{op}: {name.format(at)} is {indices[at]}, which is {problem} for axis {axis} "
        f"of size {extent}{advice}"
    )


def require_coordinates(
    op: str,
    coordinates: Any,
    extents: tuple[int, ...],
    name: str = "indices",
    builder: str = "sparse_coo_tensor",
) -> None:
    """`builder` is the function that takes `nnz=`, for indices that look padded."""
    pairs = list(zip(coordinates, extents, strict=True))
    for axis, (indices, extent) in enumerate(pairs):
        _require_in_range(op, f"{name}[{axis}, {{}}]", indices, extent, axis, pairs, builder)


def require_cols(op: str, cols: np.ndarray, extents: tuple[int, ...]) -> None:
    _require_in_range(op, "cols[{}]", cols, extents[-1], len(extents) - 1)


def require_crows(op: str, crows: np.ndarray, extents: tuple[int, ...], count: int | None) -> None:
    """Each batch's offsets rise from 0, and together they end at `count`."""
    stride = extents[-2] + 1
    table = crows.reshape(math.prod(extents[:-2]), stride)
    if (starts := np.flatnonzero(table[:, 0])).size:
        at = int(starts[0]) * stride
        raise ValueError(
            f"{op}: crows must start at 0 in each batch, but crows[{at}] is {crows[at]}"
        )
    if (falls := np.argwhere(table[:, 1:] < table[:, :-1])).size:
        at = int(falls[0, 0]) * stride + int(falls[0, 1]) + 1
        raise ValueError(
            f"{op}: crows must not fall, but crows[{at}] is {crows[at]} after {crows[at - 1]}"
        )
    if count is not None and (total := sum(table[:, -1].tolist())) != count:
        advice = f". If the rest are padding, pass nnz={total}." * (total < count)
        raise ValueError(
            f"{op}: crows end at {total} entries, but cols and values have {count}{advice}"
        )


def first_out_of_order(coordinates: Any) -> int | None:
    """The first entry that does not come strictly after the one before it, row-major."""
    undecided = np.ones(max(len(coordinates[0]) - 1, 0), bool)
    wrong = ~undecided
    for axis in coordinates:
        wrong |= undecided & (axis[1:] < axis[:-1])
        undecided &= axis[1:] == axis[:-1]
    wrong |= undecided
    return int(np.argmax(wrong)) + 1 if wrong.any() else None

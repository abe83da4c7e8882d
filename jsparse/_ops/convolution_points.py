"""Checks points that are given as for `voxelize`, and places them between a grid's sites."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core.dtypes import floating
from jsparse._core.host import is_known, to_device
from jsparse._core.inputs import as_host_array
from jsparse._core.limits import require_index
from jsparse._core.status import BAD_COUNT, BAD_POINTS, error_of, make_status
from jsparse._ops import construct_checks as checks
from jsparse._patterns.base import Pattern
from jsparse._patterns.build import narrowed
from jsparse.primitives import elementwise


class Located(NamedTuple):
    """Each point lies `fractions` of the way from site `upper - 1` to site `upper`."""

    batch: Array  # It is -1 for a point that is not real.
    upper: Array
    fractions: Array
    error: Array  # That of the grid, or else of the points, or else 0.


def _as_array(op: str, name: str, value: Any) -> Any:
    return as_host_array(op, name, value) if is_known(value) else jnp.asarray(value)


def _frame(op: str, voxel_size: Any, origin: Any, rank: int) -> tuple[Any, Any]:
    if voxel_size is not None and origin is None:
        raise ValueError(
            f"{op}: voxel_size needs origin, the grid's lowest corner. The default of voxelize "
            "depends on its points, so give the same origin to both, such as points.min(0)."
        )
    size = _as_array(op, "voxel_size", 1 if voxel_size is None else voxel_size)
    origin = _as_array(op, "origin", 0 if origin is None else origin)
    for name, value, least in (("voxel_size", size, 0), ("origin", origin, -np.inf)):
        if value.shape not in ((), (rank,)) or value.dtype.kind == "c":
            raise ValueError(
                f"{op}: {name} must be a real number, or {rank} of them, got "
                f"{value.dtype}{list(value.shape)}"
            )
        if is_known(value) and not (np.isfinite(value) & (value > least)).all():
            raise ValueError(
                f"{op}: {name} must be finite{' and positive' * (least == 0)}, got {value}"
            )
    return size.reshape(1, -1), origin.reshape(1, -1)


def _samples(op: str, batch: Any, n: int, n_samples: int) -> Any:
    if batch is None and n_samples > 1:
        raise ValueError(f"{op}: x has {n_samples} samples, so pass batch=, of shape ({n},)")
    batch = checks.as_indices(op, "batch", np.zeros(n, np.int32) if batch is None else batch, 1)
    if batch.shape != (n,):
        raise ValueError(f"{op}: batch must have shape ({n},) for {n} points, got {batch.shape}")
    return batch


def _which_are_real(op: str, count: Any, mask: Any, n: int) -> Any:
    mask = _as_array(op, "mask", np.ones(n, bool) if mask is None else mask)
    if mask.shape != (n,) or mask.dtype != bool:
        raise ValueError(
            f"{op}: mask must be bool[{n}] for {n} points, got {mask.dtype}{list(mask.shape)}"
        )
    return (count > np.arange(n, dtype=np.int32)) & mask


def _raise_for_bad_points(op: str, points: Any, batch: Any, real: Any, n_samples: int) -> None:
    if is_known((points, real)) and (bad := real & ~np.isfinite(points).all(1)).any():
        raise ValueError(
            f"{op}: points[{bad.argmax()}] is {points[bad.argmax()]}, one of {bad.sum()} that are "
            "NaN or infinite. For padding, pass count= or mask=."
        )
    if is_known((batch, real)) and (bad := real & ((batch < 0) | (batch >= n_samples))).any():
        raise ValueError(
            f"{op}: batch[{bad.argmax()}] is {batch[bad.argmax()]}, but x has {n_samples} samples. "
            "For padding, pass count= or mask=."
        )


def _between_sites(xp: Any, cells: Any, grid: tuple[int, ...]) -> tuple[Any, Any]:
    """`upper` and `fractions`, in NumPy or JAX, from positions that are in units of voxels."""
    cells = xp.clip(cells, -1, np.array([grid], cells.dtype) + 1) + 0.5
    upper = xp.floor(cells)
    return upper.astype(np.int32), cells - upper


def _halves(value: Any, dtype: Any) -> tuple[Any, Any]:
    """A value in `dtype`, and what that lost of a known one."""
    if not is_known(value):
        return value.astype(dtype), 0
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = value.astype(dtype)
        return rounded, (value.astype(float) - rounded).astype(dtype)


def locate(
    op: str,
    pattern: Pattern,
    points: Any,
    voxel_size: Any,
    origin: Any,
    batch: Any,
    count: Any,
    mask: Any,
    dtype: np.dtype,
) -> Located:
    """Known points are placed in float64, and traced ones in no less than `dtype`."""
    n_samples, grid = pattern.shape[0], pattern.shape[1:]
    points = _as_array(op, "points", points)
    if points.shape[1:] != (len(grid),) or points.dtype.kind == "c":
        advice = " Pass each point's sample as batch=." * (points.shape[1:] == (len(grid) + 1,))
        raise ValueError(
            f"{op}: points must be real, of shape (n, {len(grid)}) for the grid {grid}, got "
            f"{points.dtype}{list(points.shape)}.{advice}"
        )
    require_index(op, "an axis of the grid with its border", max(grid) + 2)
    n = len(points)
    size, origin = _frame(op, voxel_size, origin, len(grid))
    batch, count = _samples(op, batch, n, n_samples), checks.as_count(op, count, n, "count")
    real = _which_are_real(op, count, mask, n)
    _raise_for_bad_points(op, points, batch, real, n_samples)
    batch = checks.to_int32(batch)
    if is_known((points, size, origin, batch, real)):
        with np.errstate(over="ignore"):
            cells = (np.where(real[:, None], points.astype(float), 0) - origin) / size
        upper, fractions = _between_sites(np, cells, grid)
        batch = np.where(real, batch, np.int32(-1))
        batch, upper, fractions = to_device((batch, upper, fractions.astype(dtype)))
        return Located(batch, upper, fractions, pattern.error)

    if (own := jax.dtypes.canonicalize_dtype(floating(points.dtype))).itemsize > dtype.itemsize:
        dtype = own
    (high, low), (corner, rest) = _halves(points, dtype), _halves(origin, dtype)
    size, batch = size.astype(dtype), narrowed(jnp.asarray(batch))
    is_sound = jnp.isfinite(high).all(1) & (batch >= 0) & (batch < n_samples)
    is_sound &= jnp.all(jnp.isfinite(corner) & jnp.isfinite(size) & (size > 0))
    status = make_status(
        0,
        pattern.error,
        jnp.where((count < 0) | (count > n), BAD_COUNT, 0),
        jnp.where(jnp.any(real & ~is_sound), BAD_POINTS, 0),
    )
    # Masking would otherwise give some points a gradient of 0 although the result is NaN.
    high = elementwise.identity(status, jnp.asarray(high))
    real = is_sound & real
    # Far from 0 the first difference is exact, so the barrier keeps XLA from regrouping the sum.
    offsets = lax.optimization_barrier(high - corner) + (low - rest)
    upper, fractions = _between_sites(jnp, jnp.where(real[:, None], offsets, 0) / size, grid)
    return Located(jnp.where(real, batch, -1), upper, fractions, error_of(status))

"""Reads the arguments that describe a grid of voxels, and finds the cell of each point."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core.host import is_known
from jsparse._core.inputs import as_host_array, as_int
from jsparse._core.limits import MAX_INDEX, require_index
from jsparse._ops import construct_checks as checks
from jsparse.primitives.construct import voxel_cells

OP = "voxelize"


def as_positive(name: str, value: Any) -> int | None:
    if value is None:
        return None
    if (number := as_int(OP, name, value)) < 1:
        raise ValueError(f"{OP}: {name} must be at least 1, or None, got {number}")
    require_index(OP, name, number)
    return number


def _per_axis(name: str, value: Any, rank: int) -> Any:
    numbers = (
        as_host_array(OP, name, value).astype(float) if is_known(value) else jnp.asarray(value)
    )
    if numbers.shape not in ((), (rank,)):
        raise ValueError(
            f"{OP}: {name} must be a number, or {rank} of them, got shape {numbers.shape}"
        )
    if (
        is_known(numbers)
        and not (np.isfinite(numbers) & ((numbers > 0) | (name == "origin"))).all()
    ):
        raise ValueError(
            f"{OP}: {name} must be finite{' and positive' * (name != 'origin')}, got {value}"
        )
    return numbers


def _read_bounds(bounds: Any, size: Any, rank: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """The lowest corner, and the number of cells along each axis."""
    if not is_known((bounds, size)):
        raise TypeError(
            f"{OP}: bounds and voxel_size set a shape, so they cannot be traced. For a grid that "
            "moves, pass origin= and shape=."
        )
    corners = as_host_array(OP, "bounds", bounds).astype(float)
    if corners.shape not in ((2 * rank,), (2, rank)):
        raise ValueError(
            f"{OP}: bounds must be the lowest corner and then the highest, of shape ({2 * rank},) "
            f"or (2, {rank}), got {corners.shape}"
        )
    low, high = corners.reshape(2, rank)
    if not (np.isfinite(corners).all() and ((cells := (high - low) / size) >= 0.5).all()):
        raise ValueError(
            f"{OP}: bounds must be finite and span a voxel or more on each axis, but go from "
            f"{low.tolist()} to {high.tolist()} with voxel_size {size.tolist()}"
        )
    return low, checks.as_shape(OP, [int(n + 0.5) for n in cells])


def _terms(value: Any) -> tuple[Any, ...]:
    """Arrays that add up to `value`. Three of float32 hold every bit of a float64."""
    if value is None:
        return ()
    if not is_known(value):
        return (lax.stop_gradient(value),)
    terms, rest = [], value.astype(float)
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(3):
            terms.append(rest.astype(np.float32))
            rest = rest - terms[-1]
    return tuple(terms)


@dataclasses.dataclass(frozen=True)
class Grid:
    """A grid as it was asked for. What is None is left for the points to decide."""

    size: Any
    origin: Any
    sizes: tuple[int | None, ...]  # The batch axis first.
    crop: tuple[int, ...] | None  # The cells that points may lie in, which `sizes` may exceed.

    @classmethod
    def of(
        cls, rank: int, voxel_size: Any, origin: Any, shape: Any, bounds: Any, batch_size: Any
    ) -> "Grid":
        if bounds is not None and origin is not None:
            raise TypeError(f"{OP}: bounds sets the origin, so pass only one of them")
        if shape is not None and batch_size is not None:
            raise TypeError(f"{OP}: shape starts with the batch size, so pass only one of them")
        size, crop = _per_axis("voxel_size", voxel_size, rank), None
        origin = None if origin is None else _per_axis("origin", origin, rank)
        if bounds is not None:
            origin, crop = _read_bounds(bounds, size, rank)
        if shape is None:
            sizes = (as_positive("batch_size", batch_size), *(crop or [None] * rank))
            return cls(size, origin, sizes, crop)
        extents = checks.as_shape(OP, shape)
        if len(extents) != rank + 1:
            raise ValueError(
                f"{OP}: shape must be the batch size and {rank} grid sizes, got {extents}"
            )
        if crop is not None and any(n < least for n, least in zip(extents[1:], crop, strict=True)):
            raise ValueError(f"{OP}: bounds span the grid {crop}, which shape {extents} must hold")
        return cls(size, origin, extents, crop or extents[1:])

    @property
    def is_fixed(self) -> bool:
        """Whether the points have no say in where the grid lies."""
        return self.origin is not None and self.crop is not None

    def extents(self, indices: np.ndarray | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The sparse axes for these indices, or for traced ones; and the part that points fill."""
        if indices is None and self.crop is not None and self.sizes[0] is None:
            raise TypeError(f"{OP}: traced points cannot set the batch size. Pass batch_size=.")
        axes: Any = [None] * len(self.sizes) if indices is None else indices
        pairs = zip(self.sizes, axes, strict=True)
        sizes = [max(checks.infer_extent(OP, axis), 1) if n is None else n for n, axis in pairs]
        extents = checks.as_shape(OP, sizes)
        return extents, (extents[0], *(self.crop or extents[1:]))

    def known_cells(self, points: np.ndarray) -> np.ndarray:
        """Of shape `(axes, n)`. What is NaN or below the origin gets -1."""
        cells = np.ascontiguousarray(points.T, float)
        with np.errstate(over="ignore", invalid="ignore"):
            cells = cells - np.reshape(0 if self.origin is None else self.origin, (-1, 1))
            cells = np.floor(cells / np.reshape(self.size, (-1, 1)))
        if self.origin is None and len(points):
            cells -= cells.min(1, keepdims=True)
        return np.minimum(np.fmax(cells, -1), MAX_INDEX).astype(np.int64)

    def traced_cells(self, points: Any, count: Any, mask: Any) -> Array:
        """The same for traced points."""
        terms = _terms(points)
        if mask is not None and self.origin is None:  # At infinity, a point is never the lowest.
            real = jnp.asarray(mask)[:, None]
            terms = (*(jnp.where(real, term, 0) for term in terms), jnp.where(real, 0, jnp.inf))
        return voxel_cells(terms, _terms(self.size), _terms(self.origin), count).T

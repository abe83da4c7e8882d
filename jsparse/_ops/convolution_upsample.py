"""Nearest-neighbour upsampling of sparse grids."""

from typing import Any

from jsparse._arrays import CooArray, require_unstacked
from jsparse._arrays.dispatch import layout_of, public_op
from jsparse._core.inputs import as_capacity
from jsparse._ops.convolution_windows import (
    Sizes,
    per_axis,
    require_room_for_table,
    spatial_rank,
    transposed_geometry_of,
)
from jsparse._patterns.base import Pattern
from jsparse._patterns.generate import parents, subdivided
from jsparse._patterns.index_op import with_error_of
from jsparse.primitives.indexing_picks import picked_values
from jsparse.primitives.indexing_slots import Slots

_OP = "upsample"


def _finer_pattern(like: Any, coarse: Pattern, scales: tuple[int, ...]) -> Pattern:
    if layout_of(like) != "hybrid":
        raise TypeError(f"{_OP}: like must be a hybrid COO array, got {layout_of(like)}")
    require_unstacked(_OP, "like", like)
    # Downsampling may have rounded a size either way.
    bounds = [((n - 1) * s + 1, (n + 1) * s - 1) for n, s in zip(coarse.shape, scales, strict=True)]
    fine: Pattern = like.pattern
    if len(fine.shape) != len(bounds) or not all(
        least <= n <= most for n, (least, most) in zip(fine.shape, bounds, strict=True)
    ):
        least, most = zip(*bounds, strict=True)
        raise ValueError(
            f"{_OP}: x has the grid {coarse.shape}, so with scale_factor={scales[1:]} like must "
            f"have a grid from {least} to {most}, got {fine.shape}"
        )
    return fine


@public_op
def upsample(
    x: CooArray, scale_factor: Sizes, *, like: CooArray | None = None, capacity: int | None = None
) -> CooArray:
    """Copy each site of a grid of shape `(N, *spatial axes, C)` to a block of a finer grid.

    Site `i` of the result has the values of site `i // scale_factor` of `x`.

    Args:
      x: A hybrid COO array with any number of spatial axes.
      scale_factor: An int, or one for each spatial axis.
      like: An array on the finer grid, such as the one that `x` was pooled from. The result takes
        its pattern, and is 0 where `x` stores nothing. Each size of its grid, divided by
        `scale_factor` and rounded either way, must be that of `x`. Without `like`, the result
        stores the whole block of each stored site.
      capacity: The number of sites to make room for, if there is no `like`. The default for a
        traced pattern is the volume of a block times the capacity of `x`.

    Example:
      >>> x = jsparse.to_sparse_coo(np.array([1.0, 0.0, 2.0]).reshape(1, 3, 1), sparse_dim=2)
      >>> F.upsample(x, 2).to_dense().ravel().tolist()
      [1.0, 1.0, 0.0, 0.0, 2.0, 2.0]
      >>> fine = jsparse.to_sparse_coo(np.array([0, 7, 0, 0, 7, 7]).reshape(1, 6, 1), sparse_dim=2)
      >>> F.upsample(x, 2, like=fine).to_dense().ravel().tolist()
      [0.0, 1.0, 0.0, 0.0, 2.0, 2.0]
    """
    scales, coarse = per_axis(_OP, "scale_factor", scale_factor, spatial_rank(_OP, x)), x.pattern
    output: Pattern
    if like is None:
        geometry = transposed_geometry_of(_OP, coarse.shape, scales, scales, 0, 0, 1)
        window, room = geometry.window, as_capacity(_OP, capacity)
        require_room_for_table(_OP, window, coarse.capacity)
        output, source = subdivided(
            coarse, op=_OP, window=window, extents=geometry.out_extents, capacity=room
        )
    elif capacity is not None:
        raise ValueError(f"{_OP}: the result keeps the capacity of like, so pass no capacity=")
    else:
        fine = _finer_pattern(like, coarse, (1, *scales))
        output, source = (
            with_error_of(_OP, fine, coarse),
            parents(fine, coarse, scales=(1, *scales)),
        )
    return x._on(output, picked_values.as_op[_OP](output.padding_status, Slots(source), x.data))

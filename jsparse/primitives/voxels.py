"""The primitive that finds each traced point's cell."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jsparse.kernels.cpu.calls import int32s
from jsparse.primitives.base import SparsePrimitive, infer_meta
from jsparse.primitives.checks import require_rank

Terms = tuple[Array, ...]  # Their sum is the number, so that float64 can pass without x64.


@infer_meta
def cells_of_points(op: str, points: Any, size: Any, origin: Any, count: Any) -> Any:
    require_rank(op, "points", points[0], 2)
    require_rank(op, "count", count, 0)
    return int32s(*points[0].shape)


def _voxel_cells(points: Terms, size: Terms, origin: Terms, count: Array) -> Array:
    """With no terms for `origin`, cells count from the lowest of the first `count` points."""
    # The arithmetic is that of known points, to the last bit. In float32, or with the reciprocal
    # that XLA puts for a divisor that it can see, a point beside a face would change sides.
    with jax.enable_x64(True):
        wide, side, corner = (
            sum(
                (term.astype(jnp.float64) for term in terms),
                jnp.zeros(points[0].shape, jnp.float64),
            )
            for terms in (points, size, origin)
        )
        cells = jnp.floor((wide - corner) / lax.optimization_barrier(side))
        if not origin:
            real = jnp.arange(len(wide))[:, None] < count
            cells -= jnp.min(cells, 0, initial=jnp.inf, where=real)
        return jnp.where((cells >= 0) & (cells < 2.0**31), cells, -1).astype(jnp.int32)


voxel_cells = SparsePrimitive("voxel_cells", _voxel_cells)

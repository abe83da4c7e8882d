"""Reduces a batched product to one product of matrices."""

import dataclasses
import math

import jax.numpy as jnp
from jax import Array


def require_inner(
    op: str, x_shape: tuple[int, ...], y_shape: tuple[int, ...], y: str = "y"
) -> None:
    inner = y_shape[-min(len(y_shape), 2)]
    if x_shape[-1] != inner:
        raise ValueError(
            f"{op}: x {x_shape} has {x_shape[-1]} columns, but {y} {y_shape} has {inner} rows"
        )


def broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    sizes = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in sizes)


def broadcast_batch(op: str, **shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The batch axes of a product of arrays with these shapes."""
    try:
        return jnp.broadcast_shapes(*(shape[:-2] for shape in shapes.values()))
    except ValueError:
        given = " and ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"{op}: the batch axes of {given} must be equal, or 1") from None


def with_rank(shape: tuple[int, ...], rank: int) -> tuple[int, ...]:
    return (1,) * (rank - len(shape)) + shape


@dataclasses.dataclass(frozen=True)
class Folding:
    """Where each batch axis of sparse @ dense goes.

    The sparse side's batches are stacked as rows. An axis that the dense side has too also goes
    into the columns, and one that only it has goes into the width.
    """

    sparse: tuple[int, ...]
    dense: tuple[int, ...]

    @classmethod
    def of(cls, sparse: tuple[int, ...], dense: tuple[int, ...]) -> "Folding":
        rank = max(len(sparse), len(dense))
        return cls(with_rank(sparse, rank), with_rank(dense, rank))

    def _order(self) -> tuple[list[int], list[int]]:
        axes = range(len(self.sparse))
        return [a for a in axes if self.sparse[a] != 1], [a for a in axes if self.sparse[a] == 1]

    def blocks(self, sparse_rank: int) -> tuple[int, ...]:
        """The shared axes, as numbered in a sparse array that has `sparse_rank` batch axes."""
        shift = len(self.sparse) - sparse_rank
        return tuple(axis - shift for axis in self._order()[0] if self.dense[axis] != 1)

    def fold(self, dense: Array) -> Array:
        """`(..., K, N)` as one matrix."""
        if not self.sparse:
            return dense
        (stacked, wide), rank = self._order(), len(self.sparse)
        moved = dense.reshape(self.dense + dense.shape[-2:]).transpose(*stacked, rank, *wide, -1)
        cut = len(stacked) + 1
        return moved.reshape(math.prod(moved.shape[:cut]), math.prod(moved.shape[cut:]))

    def unfold(self, product: Array, n_rows: int, width: int) -> Array:
        """The product of the folded matrices as `(..., n_rows, width)`."""
        if not self.sparse:
            return product
        (stacked, wide), rank = self._order(), len(self.sparse)
        sizes = [*(self.sparse[a] for a in stacked), n_rows, *(self.dense[a] for a in wide), width]
        order = [*stacked, rank, *wide, rank + 1]
        return product.reshape(sizes).transpose([order.index(axis) for axis in range(rank + 2)])

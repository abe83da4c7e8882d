"""The symbolic phase of sparse @ sparse."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._limits import MAX_INDEX
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows, in_layout_of, is_worth_compressing
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.derive import capacity_for, compiled, derived
from jsparse._patterns.tally import limited, raise_if_marked, tally_of
from jsparse.primitives import index, moves, sparse_products
from jsparse.primitives.rows import Rows


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class MatmulPlan:
    """The pattern of a product of sparse arrays, from `matmul_plan`. It is an opaque pytree."""

    _operands: tuple[Pattern, Pattern]
    _product: Pattern
    _rows: tuple[Rows, Rows, Rows]

    def __repr__(self) -> str:
        x, y = self._operands
        return f"MatmulPlan({x.extents} @ {y.extents}, capacity={self._product.capacity})"


def _renumbered(coordinates: tuple[Array, ...], extents: tuple[int, ...]) -> tuple[Array, Any]:
    """Each site's rank among the distinct ones, with their number for padding, and those sites."""
    ranks, _, distinct = index.merge_duplicates(coordinates, extents=extents)
    return jnp.where(ranks < 0, ranks.shape[0], ranks), distinct


@compiled
def _as_matrices(x: Pattern, y: Pattern, *, op: str) -> tuple[Rows, Rows, Any]:
    """Both as one matrix each. Where most rows or columns are empty, those in use are renumbered.

    The last result is then the sites that the product's rows and columns stand for.
    """
    sizes = math.prod(x.extents[:-1]), math.prod(y.extents[:-1]), y.extents[-1]
    if is_worth_compressing(max(sizes), x, y):
        a, b = as_rows(op, x, tuple(range(len(x.extents) - 2))), as_rows(op, y)
        return (
            Rows(a.offsets, a.cols, None, a.n_cols),
            Rows(b.offsets, b.cols, None, b.n_cols),
            None,
        )
    left, right = x.coordinates(), y.coordinates()
    rows, row_sites = _renumbered(left[:-1], x.extents[:-1])
    cols, (col_sites,) = _renumbered(right[-1:], y.extents[-1:])
    pairs = zip((*left[:-2], left[-1]), right[:-1], strict=True)
    inner, _ = _renumbered(tuple(map(jnp.concatenate, pairs)), y.extents[:-1])
    a = Rows(index.row_offsets(rows, n_rows=x.capacity), inner[: x.capacity], None, inner.shape[0])
    b = Rows(index.row_offsets(inner[x.capacity :], n_rows=a.n_cols), cols, None, y.capacity)
    return a, b, (row_sites, col_sites)


@compiled
def _product(
    x: Pattern, y: Pattern, matrices: Any, offsets: Array, *, op: str, capacity: int
) -> Any:
    (a, b, sites), extents = matrices, (*x.extents[:-1], y.extents[-1])
    cols = sparse_products.product_columns(a, b, offsets, capacity=capacity)
    tally = limited(tally_of(offsets[-1], x.mark, y.mark), capacity)
    rows = Rows(jnp.minimum(offsets, capacity), cols, None, b.n_cols)
    pattern: Pattern = CsrPattern((rows.offsets, cols), tally, extents)
    if sites is not None:
        row_of = rows.entry_rows()
        found = (*(moves.take(row_of, axis) for axis in sites[0]), moves.take(cols, sites[1]))
        pattern = CooPattern(index.pad_unless(row_of < rows.n_rows, found, extents), tally, extents)
    return in_layout_of(op, x, pattern), rows


@derived
def plan_product(x: Pattern, y: Pattern, *, op: str, capacity: int | None) -> MatmulPlan:
    """The plan for `x @ y`, whose batch axes are equal."""
    matrices = _as_matrices(x, y, op=op)
    offsets = sparse_products.product_offsets(*matrices[:2])
    if x.is_known and y.is_known:
        raise_if_marked(op, [x.host_tally, y.host_tally])
        if (count := int(offsets[-1])) == MAX_INDEX:
            raise ValueError(
                f"{op}: the product has {MAX_INDEX} entries or more, which is too many"
            )
        capacity = capacity_for(op, count, capacity)
    elif capacity is None:
        raise TypeError(
            f"{op}: with traced patterns, the size of sparse @ sparse is unknown. Pass capacity=, "
            "or plan= from matmul_plan, or freeze both arrays."
        )
    product, rows = _product(x, y, matrices, offsets, op=op, capacity=capacity)
    return MatmulPlan((x, y), product, (*matrices[:2], rows))

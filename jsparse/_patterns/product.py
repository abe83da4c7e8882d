"""The symbolic phase of sparse @ sparse."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jsparse._core.limits import MAX_INDEX
from jsparse._core.status import limited, make_status, raise_on_error
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows, in_layout_of, is_worth_compressing
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.index_op import capacity_for, index_op
from jsparse.primitives import indexing, indexing_patterns, matmul_sparse
from jsparse.primitives.indexing_rows import Rows


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class MatmulPlan:
    """The pattern of a product of two sparse arrays, as `matmul_plan` returns it.

    It is an opaque pytree, so it can be an argument of `jit`.
    """

    _operands: tuple[Pattern, Pattern]
    _product: Pattern
    _rows: tuple[Rows, Rows, Rows]
    _terms: matmul_sparse.ListedTerms | None

    def __repr__(self) -> str:
        x, y = self._operands
        return f"MatmulPlan({x.shape} @ {y.shape}, capacity={self._product.capacity})"


def _renumbered(coordinates: tuple[Array, ...], extents: tuple[int, ...]) -> tuple[Array, Any]:
    """Each site's rank among the distinct ones, with their number for padding, and those sites."""
    ranks, _, distinct = indexing_patterns.merge_duplicates(coordinates, extents=extents)
    return jnp.where(ranks < 0, ranks.shape[0], ranks), distinct


@index_op(cache=None)
def _as_matrices(x: Pattern, y: Pattern, *, op: str) -> tuple[Rows, Rows, Any]:
    """Both as one matrix each. Where most rows or columns are empty, those in use are renumbered.

    The last result is then the sites that the product's rows and columns stand for.
    """
    sizes = math.prod(x.shape[:-1]), math.prod(y.shape[:-1]), y.shape[-1]
    if is_worth_compressing(max(sizes), x, y):
        a, b = as_rows(op, x, tuple(range(len(x.shape) - 2))), as_rows(op, y)
        return (
            Rows(a.offsets, a.cols, None, a.n_cols),
            Rows(b.offsets, b.cols, None, b.n_cols),
            None,
        )
    left, right = x.coordinates(), y.coordinates()
    rows, row_sites = _renumbered(left[:-1], x.shape[:-1])
    cols, (col_sites,) = _renumbered(right[-1:], y.shape[-1:])
    pairs = zip((*left[:-2], left[-1]), right[:-1], strict=True)
    inner, _ = _renumbered(tuple(map(jnp.concatenate, pairs)), y.shape[:-1])
    a = Rows(
        indexing_patterns.row_offsets(rows, n_rows=x.capacity),
        inner[: x.capacity],
        None,
        inner.shape[0],
    )
    b = Rows(
        indexing_patterns.row_offsets(inner[x.capacity :], n_rows=a.n_cols), cols, None, y.capacity
    )
    return a, b, (row_sites, col_sites)


@index_op(cache=None)
def _product(
    x: Pattern, y: Pattern, matrices: Any, offsets: Array, *, op: str, capacity: int
) -> Any:
    (a, b, sites), extents = matrices, (*x.shape[:-1], y.shape[-1])
    cols = matmul_sparse.product_columns(a, b, offsets, capacity=capacity)
    status = limited(make_status(offsets[-1], x.error, y.error), capacity)
    rows = Rows(jnp.minimum(offsets, capacity), cols, None, b.n_cols)
    pattern: Pattern = CsrPattern((rows.offsets, cols), status, extents)
    if sites is not None:
        row_of = rows.entry_rows()
        found = (
            *(indexing.gather(row_of, axis) for axis in sites[0]),
            indexing.gather(cols, sites[1]),
        )
        pattern = CooPattern(
            indexing_patterns.pad_unless(row_of < rows.n_rows, found, extents), status, extents
        )
    return in_layout_of(op, x, pattern), rows


@index_op(jit=False)
def plan_product(
    x: Pattern, y: Pattern, *, op: str, capacity: int | None, with_terms: bool
) -> MatmulPlan:
    """The plan for `x @ y`, whose batch axes are equal. Only known patterns can list terms."""
    matrices = _as_matrices(x, y, op=op)
    offsets = matmul_sparse.product_offsets(*matrices[:2])
    if x.is_known and y.is_known:
        raise_on_error(op, [x.host_status, y.host_status])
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
    all_rows = (*matrices[:2], rows)
    lists_terms = with_terms and x.is_known and y.is_known
    terms = matmul_sparse.list_terms(*all_rows) if lists_terms else None
    return MatmulPlan((x, y), product, all_rows, terms)

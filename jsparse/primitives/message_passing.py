"""Primitives for graph attention."""

import functools
from typing import Any

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct

from jsparse._core.infer_meta import (
    infer_meta,
    require,
    require_indices,
    require_rank,
    require_same_dtype,
    require_status,
)
from jsparse._core.kernel_choice import Kernel
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.settings import current_settings
from jsparse._core.sharding import Split
from jsparse._core.status import mask_padding
from jsparse.kernels.cpu import gather_scatter
from jsparse.kernels.cpu import matmul as native
from jsparse.primitives import indexing
from jsparse.primitives import matmul as products
from jsparse.primitives.indexing_rows import Rows
from jsparse.primitives.indexing_slots import Slots


@infer_meta
def edge_scores_infer_meta(
    op: str, status: Any, coordinates: Any, row_terms: Any, col_terms: Any
) -> Any:
    require_status(op, status)
    rows, cols = (slots.index for slots in coordinates)
    require_indices(op, "coordinates", rows, cols)
    require_same_dtype(op, row_terms=row_terms, col_terms=col_terms)
    shapes = f"row_terms {row_terms.shape} and col_terms {col_terms.shape}"
    require(row_terms.shape[1:] == col_terms.shape[1:], op, f"the heads of {shapes} differ")
    return ShapeDtypeStruct(rows.shape + row_terms.shape[1:], row_terms.dtype)


def _one_head(op: str, **operands: Any) -> list[ShapeDtypeStruct]:
    shapes = {name: x.shape for name, x in operands.items()}
    require(len({shape[1] for shape in shapes.values()}) == 1, op, f"the heads of {shapes} differ")
    return [ShapeDtypeStruct(x.shape[:1] + x.shape[2:], x.dtype) for x in operands.values()]


@infer_meta
def aggregate_infer_meta(op: str, rows: Any, values: Any, dense: Any, *, transposed: bool) -> Any:
    require_rank(op, "values", values, 2)
    require_rank(op, "dense", dense, 3)
    one = products.matmul_infer_meta(
        op, rows, *_one_head(op, values=values, dense=dense), transposed=transposed
    )
    return ShapeDtypeStruct((one.shape[0], *dense.shape[1:]), dense.dtype)


@infer_meta
def head_dots_infer_meta(op: str, rows: Any, left: Any, right: Any) -> Any:
    require_rank(op, "left", left, 3)
    require_rank(op, "right", right, 3)
    one = products.masked_matmul_infer_meta(op, rows, *_one_head(op, left=left, right=right))
    return ShapeDtypeStruct((*one.shape, left.shape[1]), left.dtype)


def _edge_scores(
    status: Any, coordinates: tuple[Slots, Slots], row_terms: Array, col_terms: Array
) -> Array:
    rows, cols = coordinates
    return mask_padding(status, indexing.gather(rows, row_terms) + indexing.gather(cols, col_terms))


def _edge_scores_native(
    status: Any, coordinates: tuple[Slots, Slots], row_terms: Array, col_terms: Array
) -> Array:
    if row_terms.dtype not in (np.float32, np.float64):
        return _edge_scores(status, coordinates, row_terms, col_terms)
    rows, cols = coordinates
    return gather_scatter.edge_scores(status, rows.index, cols.index, row_terms, col_terms)


def _head_by_head(product: SparsePrimitive, rows: Rows, *operands: Array, **how: Any) -> Array:
    return jax.vmap(functools.partial(product, rows, **how), 1, 1)(*operands)


def _suits_all_heads_at_once(dense: Array) -> bool:
    """A single head, or wide ones, are quicker on the plain products' kernels."""
    _, heads, width = dense.shape
    is_narrow = isinstance(heads * width, int) and heads > 1 and 0 < width <= 32
    is_free = current_settings().backend != "pallas"
    return is_narrow and is_free and dense.dtype in (np.float32, np.float64)


def _sums_native(rows: Rows, values: Array, dense: Array, *, transposed: bool) -> Array:
    if not _suits_all_heads_at_once(dense):
        return _head_by_head(products.matmul, rows, values, dense, transposed=transposed)
    rows, order = rows.transposed() if transposed else (rows, None)
    return native.head_sums(rows.offsets, rows.cols, rows.status, values, dense, order)


def _dots_native(rows: Rows, left: Array, right: Array) -> Array:
    if not _suits_all_heads_at_once(right):
        return _head_by_head(products.masked_matmul, rows, left, right)
    return native.head_dots(rows.offsets, rows.cols, rows.status, left, right)


def _over_heads(name: str, product: SparsePrimitive, on_cpu: Any, *split: str) -> SparsePrimitive:
    kernels = [Kernel.xla(functools.partial(_head_by_head, product)), Kernel.native(on_cpu)]
    return SparsePrimitive(name, kernels, split=Split(dict.fromkeys(split, 1), 1))


edge_scores = SparsePrimitive(
    "edge_scores", [Kernel.xla(_edge_scores), Kernel.native(_edge_scores_native)]
)
aggregate = _over_heads("aggregate", products.matmul, _sums_native, "values", "dense")
head_dots = _over_heads("head_dots", products.masked_matmul, _dots_native, "left", "right")

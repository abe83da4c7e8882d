"""Primitives for graph attention."""

import functools
from typing import Any

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct

from jsparse._backend import current_settings
from jsparse.kernels.cpu import products as native
from jsparse.primitives import moves, products
from jsparse.primitives.base import SparsePrimitive, infer_meta
from jsparse.primitives.checks import (
    require,
    require_indices,
    require_rank,
    require_same_dtype,
    require_tally,
)
from jsparse.primitives.padding import seal
from jsparse.primitives.partitioning import Split
from jsparse.primitives.rows import Rows


@infer_meta
def paired_terms(op: str, tally: Any, coordinates: Any, row_terms: Any, col_terms: Any) -> Any:
    require_tally(op, tally)
    require_indices(op, "coordinates", *coordinates)
    require_same_dtype(op, row_terms=row_terms, col_terms=col_terms)
    fits = row_terms.shape[1:] == col_terms.shape[1:]
    require(
        fits, op, f"the heads of row_terms {row_terms.shape} and col_terms {col_terms.shape} differ"
    )
    return ShapeDtypeStruct(coordinates[0].shape + row_terms.shape[1:], row_terms.dtype)


def _one_head(op: str, **operands: Any) -> list[ShapeDtypeStruct]:
    shapes = {name: x.shape for name, x in operands.items()}
    require(len({shape[1] for shape in shapes.values()}) == 1, op, f"the heads of {shapes} differ")
    return [ShapeDtypeStruct(x.shape[:1] + x.shape[2:], x.dtype) for x in operands.values()]


@infer_meta
def head_spmm(op: str, rows: Any, values: Any, dense: Any, *, transposed: bool) -> Any:
    require_rank(op, "values", values, 2)
    require_rank(op, "dense", dense, 3)
    one = products.spmm(op, rows, *_one_head(op, values=values, dense=dense), transposed=transposed)
    return ShapeDtypeStruct((one.shape[0], *dense.shape[1:]), dense.dtype)


@infer_meta
def head_sddmm(op: str, rows: Any, left: Any, right: Any) -> Any:
    require_rank(op, "left", left, 3)
    require_rank(op, "right", right, 3)
    one = products.sddmm(op, rows, *_one_head(op, left=left, right=right))
    return ShapeDtypeStruct((*one.shape, left.shape[1]), left.dtype)


def _edge_scores(
    tally: Any, coordinates: moves.Coordinates, row_terms: Array, col_terms: Array
) -> Array:
    return seal(
        tally, moves.take(coordinates[0], row_terms) + moves.take(coordinates[1], col_terms)
    )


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
    rows, values = products.oriented(rows, values, transposed)
    return native.head_sums(rows.offsets, rows.cols, rows.tally, values, dense)


def _dots_native(rows: Rows, left: Array, right: Array) -> Array:
    if not _suits_all_heads_at_once(right):
        return _head_by_head(products.masked_matmul, rows, left, right)
    return native.head_dots(rows.offsets, rows.cols, rows.tally, left, right)


edge_scores = SparsePrimitive("edge_scores", _edge_scores)
aggregate = SparsePrimitive(
    "aggregate",
    functools.partial(_head_by_head, products.matmul),
    native=_sums_native,
    split=Split({"values": 1, "dense": 1}, 1),
)
head_dots = SparsePrimitive(
    "head_dots",
    functools.partial(_head_by_head, products.masked_matmul),
    native=_dots_native,
    split=Split({"left": 1, "right": 1}, 1),
)

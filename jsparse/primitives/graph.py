"""Primitives for graph attention."""

from typing import Any

from jax import Array, ShapeDtypeStruct

from jsparse.primitives.base import SparsePrimitive, infer_meta
from jsparse.primitives.checks import require, require_indices, require_same_dtype, require_tally
from jsparse.primitives.moves import Coordinates, gather
from jsparse.primitives.padding import seal
from jsparse.primitives.products import multiplying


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


def _edge_scores(tally: Any, coordinates: Coordinates, row_terms: Array, col_terms: Array) -> Array:
    return seal(tally, gather(row_terms, coordinates[0]) + gather(col_terms, coordinates[1]))


edge_scores = SparsePrimitive("edge_scores", _edge_scores)
aggregate = multiplying("aggregate")

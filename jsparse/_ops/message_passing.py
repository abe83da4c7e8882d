"""The parts of graph attention, for several heads at once. None makes an edges x width array."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jsparse._arrays import CooArray, SparseArray
from jsparse._arrays.dispatch import public_op
from jsparse._core.dtypes import in_dtype
from jsparse._core.inputs import as_dense
from jsparse._patterns.convert import as_rows, to_coo
from jsparse._patterns.guards import nan_grad_if_invalid, raise_if_invalid
from jsparse._patterns.slots import row_and_column_slots
from jsparse.primitives import message_passing


@public_op
def edge_scores(row_terms: ArrayLike, col_terms: ArrayLike, mask: SparseArray) -> Any:
    """Return `row_terms[i] + col_terms[j]` at each entry `(i, j)` of the matrix `mask`.

    Terms of shapes `(M, H)` and `(N, H)` give a hybrid COO array of shape `(M, N, H)`, which
    `softmax(..., axis=1)` normalises for each of the `H` heads. Terms that are vectors give a
    matrix.

    Example:
      >>> mask = jsparse.to_sparse_csr([[1.0, 0.0, 1.0], [0.0, 1.0, 0.0]])
      >>> scores = F.edge_scores(jnp.array([10.0, 20.0]), jnp.array([1.0, 2.0, 3.0]), mask)
      >>> scores.to_dense().tolist()
      [[11.0, 0.0, 13.0], [0.0, 22.0, 0.0]]
    """
    op, pattern = "edge_scores", mask.pattern
    rows, cols = as_dense(op, "row_terms", row_terms), as_dense(op, "col_terms", col_terms)
    if (rows.shape[0], cols.shape[0]) != pattern.shape:
        raise ValueError(
            f"{op}: row_terms {rows.shape} and col_terms {cols.shape} need a mask with the sparse "
            f"axes {(rows.shape[0], cols.shape[0])}, got {pattern.shape}"
        )
    dtype = jnp.result_type(rows, cols)
    terms = (nan_grad_if_invalid(pattern, in_dtype(x, dtype)) for x in (rows, cols))
    slots = row_and_column_slots(op, pattern)
    data = message_passing.edge_scores(pattern.padding_status, slots, *terms)
    return mask._on(to_coo(pattern) if data.ndim > 1 else pattern, data)


@public_op
def aggregate(weights: CooArray, features: ArrayLike) -> Array:
    """Return the product `weights[:, :, h] @ features[:, h]` for each head `h`.

    `weights` is a hybrid array of shape `(M, N, H)`, and `features` is a dense array of shape
    `(N, H, D)`. The result is dense, with shape `(M, H, D)`.

    Example:
      >>> # One node has two neighbours. Head 0 averages them, and head 1 takes the second.
      >>> weights = jsparse.sparse_coo_tensor([[0, 0], [0, 1]], [[0.5, 0.0], [0.5, 1.0]])
      >>> features = jnp.array([[[2.0], [2.0]], [[4.0], [4.0]]])
      >>> F.aggregate(weights, features).tolist()
      [[[3.0], [4.0]]]
    """
    op = "aggregate"
    features = as_dense(op, "features", features)
    ranks = weights.ndim, weights.sparse_dim(), features.ndim
    if ranks != (3, 2, 3) or features.shape[:2] != weights.shape[1:]:
        raise ValueError(
            f"{op}: weights must be (M, N, H) with sparse_dim=2, and features (N, H, D). Got "
            f"{weights.shape} with sparse_dim={weights.sparse_dim()}, and {features.shape}."
        )
    dtype, rows = jnp.result_type(weights.dtype, features), as_rows(op, weights.pattern)
    raise_if_invalid(op, weights.pattern, dtype)
    operands = in_dtype(weights.data, dtype), in_dtype(features, dtype)
    return message_passing.aggregate(rows, *operands, transposed=False)

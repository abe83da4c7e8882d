"""Matrix products."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jsparse._arrays import SparseArray
from jsparse._arrays.dispatch import layout_of, public_op
from jsparse._core._compat import current_trace
from jsparse._core.dtypes import accumulator, in_dtype
from jsparse._core.inputs import as_dense, as_scalar
from jsparse._ops.binary import add
from jsparse._ops.construct_conversion import to_dense
from jsparse._ops.elementwise import Sparse, scale, shown_as, through_masks
from jsparse._ops.matmul_batches import Folding, broadcast_batch, broadcasts_to, require_inner
from jsparse._ops.matmul_sparse import sparse_times_sparse
from jsparse._ops.message_passing_named import mean_of, require_reduction, working_dtype
from jsparse._patterns.convert import as_rows
from jsparse._patterns.guards import raise_if_invalid
from jsparse._patterns.inspection import rows_for_products
from jsparse._patterns.product import MatmulPlan
from jsparse.primitives import matmul as primitives
from jsparse.primitives.indexing_rows import Rows
from jsparse.primitives.message_passing_edges import Edges
from jsparse.primitives.message_passing_extrema import extreme_messages


def _operands(op: str, sparse: SparseArray, dense: Array) -> tuple[Array, Array]:
    dtype = sparse.dtype if sparse.dtype == dense.dtype else jnp.result_type(sparse.data, dense)
    raise_if_invalid(op, sparse.pattern, dtype)
    return in_dtype(sparse.data, dtype), in_dtype(dense, dtype)


def _means(op: str, rows: Rows, values: Array, dense: Array) -> Array:
    dtype = working_dtype(op, dense.dtype, "mean")
    operands = in_dtype(values, dtype), in_dtype(dense, dtype)
    sums = primitives.matmul.as_op[op](rows, *operands, transposed=False)
    return mean_of(sums, rows.offsets, dense.dtype)


def _extrema(op: str, rows: Rows, values: Array, dense: Array, reduce: str) -> Array:
    columns = dense[:, None] if dense.ndim == 1 else dense
    best, _ = extreme_messages.as_op[op](
        Edges.of_rows(rows),
        columns,
        values[:, None],
        adds=False,
        largest=reduce == "max",
        with_winners=False,
    )
    return best[:, 0] if dense.ndim == 1 else best


def _as_stored(x: SparseArray) -> tuple[SparseArray, bool]:
    """`x`, or the matrix that it has just been transposed from, and whether it is the latter.

    JAX then drops the transposition. One from outside a loop is done once, and is better used.
    """
    data, trace, origin = getattr(x, "_transposed_from", (None, None, x))
    return (origin, True) if data is x.data and trace == current_trace() else (x, False)


def _sparse_times_dense(op: str, x: SparseArray, y: Array, reduce: str = "sum") -> Array:
    stored, transposed = _as_stored(x) if reduce == "sum" else (x, False)
    values, y = _operands(op, stored, y)

    def times(dense: Array, blocks: tuple[int, ...] = ()) -> Array:
        if reduce in ("max", "min"):
            return _extrema(op, as_rows(op, x.pattern, blocks), values, dense, reduce)
        rows = rows_for_products(op, stored.pattern, dense.dtype, blocks)
        if reduce == "mean":
            return _means(op, rows, values, dense)
        return primitives.matmul.as_op[op](rows, values, dense, transposed=transposed)

    if y.ndim == 1 or x.ndim == y.ndim == 2:
        return times(y) if x.ndim == 2 else times(y).reshape(x.shape[:-1])
    folding = Folding.of(x.shape[:-2], y.shape[:-2])
    out = times(folding.fold(y), folding.blocks(len(x.shape[:-2])))
    out = folding.unfold(out, math.prod(x.shape[-2:-1]), y.shape[-1])
    return out[..., 0, :] if x.ndim == 1 else out


def _dense_times_sparse(op: str, x: Array, y: SparseArray) -> Array:
    """The transpose of `y.T @ x.T`, in which each batch of `y` is a block of its own."""
    if y.ndim == 1:
        return _sparse_times_dense(op, y, x if x.ndim == 1 else x.mT)
    stored, transposed = _as_stored(y)
    values, x = _operands(op, stored, x)

    def times(dense: Array, blocks: tuple[int, ...] = ()) -> Array:
        rows = rows_for_products(op, stored.pattern, dense.dtype, blocks)
        return primitives.matmul(rows, values, dense, transposed=not transposed)

    if x.ndim == 1 and y.ndim == 2:
        return times(x)
    columns = x[:, None] if x.ndim == 1 else x.mT
    batch = jnp.broadcast_shapes(columns.shape[:-2], y.shape[:-2])
    folding = Folding.of(y.shape[:-2], batch)
    columns = jnp.broadcast_to(columns, batch + columns.shape[-2:])
    out = times(folding.fold(columns), folding.blocks(y.ndim - 2))
    out = folding.unfold(out, y.shape[-1], columns.shape[-1])
    return out[..., 0] if x.ndim == 1 else out.mT


def _blocks_times_dense(op: str, x: SparseArray, y: Array) -> SparseArray:
    """A hybrid array's last axis is dense, so each entry is multiplied on its own."""
    if y.ndim > 2:
        raise ValueError(
            f"{op}: x is hybrid, so y must be a matrix or a vector for its last axis, got shapes "
            f"{x.shape} and {y.shape}. For other products of the values, use x.map_values."
        )
    dtype = x.dtype if x.dtype == y.dtype else jnp.result_type(x.data, y)

    def product(values: Array) -> Array:
        operands = in_dtype(values, dtype), in_dtype(y, dtype)
        wide = jnp.tensordot(*operands, 1, preferred_element_type=accumulator(dtype))
        return in_dtype(wide, dtype)

    return x._on(x.pattern, through_masks(op, x, product))


@public_op
def matmul(
    x: Any,
    y: Any,
    *,
    reduce: str = "sum",
    capacity: int | None = None,
    plan: MatmulPlan | None = None,
) -> Any:
    """Return the matrix product `x @ y`, where at least one operand is sparse.

    Batch axes broadcast and vectors are accepted, as in NumPy. If one operand is dense, the result
    is dense. Two sparse arrays give a sparse array in the layout of `x`. If their patterns are
    traced, you must pass either `capacity` or a `plan` from `matmul_plan`.

    A hybrid `x` is multiplied along its last dense axis, by a dense matrix or vector. That result
    is sparse, and keeps the pattern of `x`.

    For a sparse `x` and a dense `y`, `reduce` may also be "mean", "max" or "min". It is taken over
    the terms `x[i, k] * y[k, j]` of the entries that row `i` stores, and an empty row gives 0. Of
    equal terms, the first gets the gradient of a maximum or minimum.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.matmul(x, jnp.ones((3, 2))).tolist()
      [[3.0, 3.0], [3.0, 3.0]]
      >>> jsparse.matmul(x, jnp.ones(3), reduce="min").tolist()
      [1.0, 3.0]
      >>> jsparse.matmul(x, x.T)
      CsrArray(float32[2, 2], nnz=2, capacity=2, {(0, 0): 5.0, (1, 1): 9.0})
    """
    op = "matmul"
    require_reduction(op, reduce)
    if reduce != "sum" and (isinstance(y, SparseArray) or x.dense_dim()):
        raise TypeError(
            f'{op}: reduce="{reduce}" is over the entries in each row of x, so x must be sparse '
            f"without dense axes, and y dense. Got {layout_of(x)} and {layout_of(y)}."
        )
    if isinstance(x, SparseArray) and isinstance(y, SparseArray):
        return sparse_times_sparse(op, x, y, capacity, plan)
    if capacity is not None or plan is not None:
        raise TypeError(
            f"{op}: capacity and plan are for sparse @ sparse, but one operand is dense"
        )
    x = x if isinstance(x, SparseArray) else as_dense(op, "x", x)
    y = y if isinstance(y, SparseArray) else as_dense(op, "y", y)
    require_inner(op, x.shape, y.shape)
    if isinstance(x, SparseArray) and x.dense_dim():
        return _blocks_times_dense(op, x, y)
    if x.ndim > 2 and y.ndim > 2:
        broadcast_batch(op, x=x.shape, y=y.shape)
    if isinstance(x, SparseArray):
        return _sparse_times_dense(op, x, y, reduce)
    return _dense_times_sparse(op, x, y)


@public_op
def mv(x: SparseArray, vec: Any) -> Array:
    """Multiply the sparse matrix `x` by the dense vector `vec`, giving a dense vector.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.mv(x, jnp.array([1.0, 10.0, 100.0])).tolist()
      [201.0, 30.0]
    """
    vec = as_dense("mv", "vec", vec)
    if x.ndim != 2 or vec.ndim != 1:
        raise ValueError(
            f"mv: x must have rank 2 and vec rank 1, got shapes {x.shape} and {vec.shape}. "
            "matmul takes other ranks."
        )
    require_inner("mv", x.shape, vec.shape, "vec")
    return _sparse_times_dense("mv", x, vec)


@public_op
def addmm(
    input: Any,
    x: Any,
    y: Any,
    beta: ArrayLike = 1.0,
    alpha: ArrayLike = 1.0,
    *,
    capacity: int | None = None,
    plan: MatmulPlan | None = None,
) -> Any:
    """Return `beta * input + alpha * (x @ y)`.

    The result is sparse only if all three arrays are. A dense `input` is broadcast to the shape of
    the product. `capacity` and `plan` are as for `matmul`.

    Example:
      >>> x = jsparse.to_sparse_csr([[1.0, 0.0, 2.0], [0.0, 3.0, 0.0]])
      >>> jsparse.addmm(jnp.eye(2), x, jnp.ones((3, 2)), beta=10.0, alpha=2.0).tolist()
      [[16.0, 6.0], [6.0, 16.0]]
    """
    op = "addmm"
    require_inner(op, np.shape(x), np.shape(y))
    product = matmul(x, y, capacity=capacity if plan is None else None, plan=plan)
    if isinstance(input, SparseArray):
        if input.shape != product.shape:
            raise ValueError(f"{op}: input has shape {input.shape}, but x @ y {product.shape}")
        if isinstance(product, SparseArray):
            return shown_as(op, add(scale(input, beta), scale(product, alpha), capacity=capacity))
    input = to_dense(input) if isinstance(input, SparseArray) else as_dense(op, "input", input)
    product = to_dense(product) if isinstance(product, SparseArray) else product
    if not broadcasts_to(input.shape, product.shape):
        raise ValueError(f"{op}: input {input.shape} does not broadcast to x @ y {product.shape}")
    dtype = jnp.result_type(input, product, beta, alpha)
    return primitives.addmm(
        jnp.broadcast_to(in_dtype(input, dtype), product.shape),
        in_dtype(product, dtype),
        as_scalar(op, "beta", beta, dtype),
        as_scalar(op, "alpha", alpha, dtype),
    )


def _stacked(matrices: Array, batch: tuple[int, ...]) -> Array:
    if matrices.ndim == 2 and not batch:
        return matrices
    whole = jnp.broadcast_to(matrices, batch + matrices.shape[-2:])
    return whole.reshape(math.prod(whole.shape[:-1]), whole.shape[-1])


@public_op
def masked_matmul(x: Any, y: Any, mask: Sparse) -> Sparse:
    """Compute the product of the dense arrays `x` and `y` only where `mask` stores an entry.

    The result is a sparse array on the pattern of `mask`, whose own values are not read. The batch
    axes of `x` and `y` are broadcast to those of `mask`. Of a hybrid mask, only the sparse axes
    count.

    Example:
      >>> mask = jsparse.to_sparse_csr([[1.0, 0.0, 1.0], [0.0, 1.0, 0.0]])
      >>> x, y = jnp.array([[1.0], [10.0]]), jnp.array([[1.0, 2.0, 3.0]])
      >>> jsparse.masked_matmul(x, y, mask).to_dense().tolist()
      [[1.0, 0.0, 3.0], [0.0, 20.0, 0.0]]
    """
    op = "masked_matmul"
    x, y = as_dense(op, "x", x), as_dense(op, "y", y)
    sites = mask.pattern.shape
    if min(x.ndim, y.ndim, len(sites)) < 2:
        shapes = f"{x.shape}, {y.shape} and {sites}"
        raise ValueError(f"{op}: x, y and mask must have rank 2 or more, got shapes {shapes}")
    require_inner(op, x.shape, y.shape)
    batch = broadcast_batch(op, x=x.shape, y=y.shape, mask=sites)
    if (shape := (*batch, x.shape[-2], y.shape[-1])) != sites:
        has = "sparse axes" if mask.dense_dim() else "shape"
        raise ValueError(f"{op}: x @ y has shape {shape}, but mask has {has} {sites}")
    dtype, folding = jnp.result_type(x, y), Folding.of(batch, y.shape[:-2])
    left = _stacked(in_dtype(x, dtype), batch)
    right = _stacked(in_dtype(y, dtype).mT, folding.dense)
    rows = rows_for_products(op, mask.pattern, dtype, folding.blocks(len(batch)))
    return mask._on(mask.pattern, primitives.masked_matmul(rows, left, right))

"""Arithmetic on two arrays, at least one of them sparse."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

from jsparse._arrays import SparseArray
from jsparse._arrays.broadcasting import BROADCAST, refuse_huge_broadcast
from jsparse._arrays.dispatch import layout_of, public_op
from jsparse._core.dtypes import floating, in_dtype
from jsparse._core.inputs import as_capacity, as_dense
from jsparse._core.limits import require_index
from jsparse._core.primitive import SparsePrimitive
from jsparse._ops.construct_conversion import resized, to_dense, with_sparse_dim
from jsparse._ops.elementwise import apply, promoted, shown_as
from jsparse._ops.matmul_batches import broadcasts_to, with_rank
from jsparse._patterns import combine
from jsparse._patterns.base import Pattern
from jsparse._patterns.guards import nan_grad_if_invalid
from jsparse._patterns.index_op import with_error_of
from jsparse._patterns.reuse import shared
from jsparse._patterns.slots import broadcast_slots
from jsparse.primitives import binary, indexing
from jsparse.primitives.construct import mask_as
from jsparse.primitives.indexing_slots import Slots


def on_one_pattern(op: str, *operands: Any) -> list[Any]:
    """Operands that were given with `same_pattern=True`, on the first one's pattern, checked."""
    if not all(isinstance(x, SparseArray) for x in operands):
        given = ", ".join(map(layout_of, operands))
        raise TypeError(f"{op}: same_pattern=True needs operands that are all sparse, got {given}")
    pattern = operands[0].pattern
    for x in operands[1:]:
        pattern = shared(op, pattern, x.pattern)
    return [x._on(pattern, x.data) for x in operands]


def _aligned(op: str, x: SparseArray, y: SparseArray) -> tuple[SparseArray, SparseArray]:
    """Both with as many dense axes."""
    dense_dim = min(x.dense_dim(), y.dense_dim())
    return with_sparse_dim(op, x, x.ndim - dense_dim), with_sparse_dim(op, y, y.ndim - dense_dim)


def _alike(op: str, x: SparseArray, y: SparseArray) -> tuple[SparseArray, SparseArray]:
    """Both with the same sparse axes."""
    if x.shape != y.shape:
        raise ValueError(
            f"{op}: x has shape {x.shape}, but y has shape {y.shape}. Sparse operands broadcast "
            "against each other only in multiply and divide. To broadcast y at the entries of x "
            "alone, pass jsparse.full_like(x, 1) * y in its place."
        )
    return _aligned(op, x, y)


def _common_shape(op: str, x: tuple[int, ...], y: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return jnp.broadcast_shapes(x, y)
    except ValueError:
        raise ValueError(
            f"{op}: x has shape {x} and y has shape {y}, which do not broadcast"
        ) from None


def _sum_with_dense(primitive: SparsePrimitive, x: Any, y: Any, capacity: int | None) -> Any:
    op, is_left = primitive.spec.name, isinstance(x, SparseArray)
    sparse, name = (x, "y") if is_left else (y, "x")
    dense, block = as_dense(op, name, y if is_left else x), sparse.data.shape[1:]
    dtype = jnp.result_type(sparse.dtype, dense)
    fills_sparse = dense.ndim == sparse.ndim and broadcasts_to(dense.shape, sparse.shape)
    if dense.ndim >= sparse.ndim:
        refuse_huge_broadcast(op, sparse, dense.shape)
    if fills_sparse or broadcasts_to(sparse.shape, dense.shape):
        whole = to_dense(shown_as(op, sparse)).reshape(with_rank(sparse.shape, dense.ndim))
        left, right = (whole, dense) if is_left else (dense, whole)
        return left + right if op == "add" else left - right
    if dense.ndim == 0 or not broadcasts_to(dense.shape, block):
        bias = f"the dense axes {block}, to be a bias at stored sites, or " if block else ""
        is_per_sample = sparse.sparse_dim() > 1 and dense.shape == (sparse.shape[0], *block)
        advice = f" For a row for each sample, pass {BROADCAST}." * (is_per_sample and bool(block))
        raise ValueError(
            f"{op}: {name} has shape {dense.shape}. It must fit {bias}the whole shape "
            f"{sparse.shape}, for a dense result. To add a number to the stored values only, "
            f"use jsparse.scale(x, 1, number).{advice}"
        )
    operands = (
        in_dtype(sparse.data, dtype),
        jnp.broadcast_to(in_dtype(dense, dtype), sparse.data.shape),
    )
    left, right = operands if is_left else operands[::-1]
    data = primitive(sparse.pattern.padding_status, None, left, None, right, size=sparse.capacity)
    return resized(sparse._with_data(data), capacity)


def on_union(
    op: str, x: SparseArray, y: SparseArray, capacity: int | None
) -> tuple[Pattern, Array | None, Array, Array | None, Array]:
    """The union, and then each operand's slots in it and values. None means that entries stay."""
    x, y = _alike(op, x, y)
    dtype = x.dtype if x.dtype == y.dtype else jnp.result_type(x.dtype, y.dtype)
    left, right = in_dtype(x.data, dtype), in_dtype(y.data, dtype)
    if x.pattern.has_entries_of(y.pattern):
        return with_error_of(op, x.pattern, y.pattern), None, left, None, right
    room = as_capacity(op, capacity)
    pattern, x_slots, y_slots = combine.union(x.pattern, y.pattern, op=op, capacity=room)
    left, right = nan_grad_if_invalid(pattern, left), nan_grad_if_invalid(pattern, right)
    return pattern, x_slots, left, y_slots, right


def _sum(
    primitive: SparsePrimitive, x: Any, y: Any, capacity: int | None, same_pattern: bool
) -> Any:
    op = primitive.spec.name
    x, y = on_one_pattern(op, x, y) if same_pattern else (x, y)
    if not (isinstance(x, SparseArray) and isinstance(y, SparseArray)):
        return _sum_with_dense(primitive, x, y, capacity)
    if op == "subtract" and x.dtype == y.dtype == jnp.bool_:
        raise TypeError(f"{op}: x and y are both boolean. Cast one of them to a number type.")
    pattern, *operands = on_union(op, x, y, capacity)
    data = primitive(pattern.padding_status, *operands, size=pattern.capacity)
    return resized(x._on(pattern, data), capacity)


@public_op
def add(x: Any, y: Any, *, capacity: int | None = None, same_pattern: bool = False) -> Any:
    """Return `x + y`, where at least one operand is sparse.

    Two sparse arrays must have the same shape. Their sum stores the union of their patterns, in the
    layout of `x`.

    A dense operand that fits the dense axes of a hybrid array is a bias, which is added at the
    stored positions. A dense operand of full rank, or one to which the sparse one broadcasts,
    gives the ordinary sum, as a dense array. If that would have 2**31 elements or more, and the
    dense operand has fewer, it is refused: see `nn.functional.broadcast`.

    `same_pattern=True` says that two sparse operands store the same positions with the same
    capacity, which jsparse cannot see once one has been through `jit`, `scan`, `cond` or
    `nnx.remat`. The result then has the pattern and capacity of `x`. If the patterns differ, that
    raises an error, or under `jit` makes the result invalid.

    Example:
      >>> x = jsparse.to_sparse_coo([1.0, 2.0, 0.0])
      >>> y = jsparse.to_sparse_coo([0.0, 2.0, 4.0])
      >>> jsparse.add(x, y)
      CooArray(float32[3], nnz=3, capacity=3, {0: 1.0, 1: 4.0, 2: 4.0})
      >>> jsparse.add(x, jnp.ones(3)).tolist()
      [2.0, 3.0, 1.0]
    """
    return _sum(binary.add, x, y, capacity, same_pattern)


@public_op
def subtract(x: Any, y: Any, *, capacity: int | None = None, same_pattern: bool = False) -> Any:
    """Return `x - y`, for the same kinds of operands and options as `add`.

    Entries that cancel to 0 stay stored.

    Example:
      >>> x = jsparse.to_sparse_coo([1.0, 2.0, 0.0])
      >>> y = jsparse.to_sparse_coo([0.0, 2.0, 4.0])
      >>> jsparse.subtract(x, y)
      CooArray(float32[3], nnz=3, capacity=3, {0: 1.0, 1: 0.0, 2: -4.0})
    """
    return _sum(binary.subtract, x, y, capacity, same_pattern)


def _at_entries(op: str, name: str, dense: Array, x: SparseArray) -> Array:
    """What `dense` broadcasts to at each entry of `x`. Its dense axes are left unbroadcast."""
    shape, rank = with_rank(dense.shape, x.ndim), x.sparse_dim()
    if shape[:rank] == x.shape[:rank]:
        return mask_as(x.pattern.padding_status, x.pattern.coordinates(), dense.reshape(shape))
    require_index(op, f"the number of sites in {name}", math.prod(shape[:rank]))
    sites = dense.reshape(math.prod(shape[:rank]), *shape[rank:])
    if sites.shape[0] == 1:
        return sites
    slots = broadcast_slots(x.pattern, shape[:rank])
    return indexing.gather(slots, nan_grad_if_invalid(x.pattern, sites))


def _at_sources(pattern: Pattern, source: Array, operand: Pattern, data: Array) -> Array:
    """An operand's values for each entry of a result. Only a broadcast one repeats its values."""
    slots = Slots.distinct(source) if operand.shape == pattern.shape else Slots(source)
    return indexing.gather(slots, nan_grad_if_invalid(pattern, data))


def _repeated(op: str, x: SparseArray, shape: tuple[int, ...], capacity: int | None) -> SparseArray:
    """`x` broadcast to `shape`, with a copy of each entry for each position that it stands for."""
    pattern, data, rank = x.pattern, x.data, len(shape) - x.dense_dim()
    if pattern.shape != shape[:rank]:
        room = as_capacity(op, capacity)
        pattern, source = combine.repeated(pattern, op=op, shape=shape[:rank], capacity=room)
        data = _at_sources(pattern, source, x.pattern, data)
    return x._on(pattern, jnp.broadcast_to(data, (pattern.capacity, *shape[rank:])))


def _with_dense(
    primitive: SparsePrimitive, x: SparseArray, other: Any, name: str, capacity: int | None
) -> SparseArray:
    op = primitive.spec.name
    is_scalar = layout_of(other) == "scalar"
    other = other if is_scalar else as_dense(op, name, other)
    dtype = floating(promoted(x, other)) if op == "divide" else promoted(x, other)
    if is_scalar:
        return resized(apply(primitive, x, dtype, **{name: other}), capacity)
    shapes = (x.shape, other.shape) if name == "y" else (other.shape, x.shape)
    if (shape := _common_shape(op, *shapes)) != x.shape:
        x = _repeated(op, x, shape, capacity)
    operands = in_dtype(x.data, dtype), _at_entries(op, name, in_dtype(other, dtype), x)
    return resized(x._with_data(primitive(x.pattern.padding_status, *operands)), capacity)


def _dense_quotient(op: str, x: Any, y: SparseArray) -> Array:
    dense = as_dense(op, "x", x)
    if dense.ndim:
        refuse_huge_broadcast(op, y, dense.shape)
    if not broadcasts_to(y.shape, dense.shape):
        raise (ValueError if dense.ndim else TypeError)(
            f"{op}: x has shape {dense.shape}, to which the sparse y {y.shape} does not broadcast. "
            "For a dense result, write x / y.to_dense(). For the stored values only, write "
            "x * y ** -1."
        )
    dtype = floating(promoted(y, dense))
    whole = jnp.broadcast_to(to_dense(y.astype(dtype)), dense.shape)
    return binary.divide(None, in_dtype(dense, dtype), whole)


@public_op
def multiply(x: Any, y: Any, *, capacity: int | None = None, same_pattern: bool = False) -> Any:
    """Return the elementwise product `x * y`, where at least one operand is sparse.

    The product of two sparse arrays stores the intersection of their patterns, in the layout of
    `x`. Sparse operands broadcast as in NumPy, and if only one has the result's shape, the result
    has its layout. If one operand is a scalar, or a dense array that broadcasts to the sparse one,
    the result keeps the sparse operand's pattern. Against a larger dense array, each entry of the
    sparse one is repeated along the axes on which it is broadcast. `same_pattern` is as for `add`.

    Example:
      >>> x = jsparse.to_sparse_coo([1.0, 2.0, 0.0])
      >>> y = jsparse.to_sparse_coo([0.0, 2.0, 4.0])
      >>> jsparse.multiply(x, y)
      CooArray(float32[3], nnz=1, capacity=1, {1: 4.0})
      >>> jsparse.multiply(x, 10)
      CooArray(float32[3], nnz=2, capacity=2, {0: 10.0, 1: 20.0})
      >>> jsparse.multiply(x[:2, None], y).to_dense().tolist()
      [[0.0, 2.0, 4.0], [0.0, 4.0, 8.0]]
    """
    op = "multiply"
    x, y = on_one_pattern(op, x, y) if same_pattern else (x, y)
    if not isinstance(x, SparseArray):
        return _with_dense(binary.multiply, y, x, "x", capacity)
    if not isinstance(y, SparseArray):
        return _with_dense(binary.multiply, x, y, "y", capacity)
    shape = _common_shape(op, x.shape, y.shape)
    x, y = _aligned(op, x, y)
    dtype = jnp.result_type(x.dtype, y.dtype)
    pattern, left, right = x.pattern, in_dtype(x.data, dtype), in_dtype(y.data, dtype)
    if pattern.has_entries_of(y.pattern):
        pattern = with_error_of(op, pattern, y.pattern)
    else:
        room = as_capacity(op, capacity)
        pattern, x_source, y_source = combine.intersection(pattern, y.pattern, op=op, capacity=room)
        left = _at_sources(pattern, x_source, x.pattern, left)
        right = _at_sources(pattern, y_source, y.pattern, right)
    left = jnp.broadcast_to(left, (pattern.capacity, *shape[len(pattern.shape) :]))
    return resized(x._on(pattern, binary.multiply(pattern.padding_status, left, right)), capacity)


@public_op
def divide(x: Any, y: Any, *, capacity: int | None = None, same_pattern: bool = False) -> Any:
    """Return `x / y`, on the pattern of `x` if that is sparse.

    `y` may be a scalar, a dense array that broadcasts as in `multiply`, or a sparse array that
    broadcasts to `x`. Where a sparse `y` stores nothing, the value of `x` is divided by 0. If `x`
    is dense, so is the result, as in `(a @ features) / a.sum(1, keepdims=True)`. `same_pattern` is
    as for `add`.

    Example:
      >>> x = jsparse.to_sparse_coo([1.0, 2.0, 0.0])
      >>> y = jsparse.to_sparse_coo([0.0, 2.0, 4.0])
      >>> jsparse.divide(x, y).to_dense().tolist()
      [inf, 1.0, 0.0]
      >>> a = jsparse.to_sparse_csr([[1.0, 0.0, 3.0], [0.0, 0.0, 0.0]])
      >>> jsparse.divide(a, a.sum(1, keepdims=True)).to_dense().tolist()
      [[0.25, 0.0, 0.75], [0.0, 0.0, 0.0]]
    """
    op = "divide"
    x, y = on_one_pattern(op, x, y) if same_pattern else (x, y)
    if not isinstance(y, SparseArray):
        return _with_dense(binary.divide, x, y, "y", capacity)
    if not isinstance(x, SparseArray):
        return _dense_quotient(op, x, y)
    if not broadcasts_to(y.shape, x.shape):
        raise ValueError(
            f"{op}: y has shape {y.shape}, which does not broadcast to {x.shape}. To divide at the "
            "entries of y alone, write x * y ** -1."
        )
    x, y = _aligned(op, x, y)
    dtype = floating(jnp.result_type(x.dtype, y.dtype))
    pattern, divisor = with_error_of(op, x.pattern, y.pattern), in_dtype(y.data, dtype)
    if not pattern.has_entries_of(y.pattern):
        partners = combine.locate(x.pattern, y.pattern, op=op)
        divisor = _at_sources(pattern, partners, y.pattern, divisor)
    data = binary.divide(pattern.padding_status, in_dtype(x.data, dtype), divisor)
    return resized(x._on(pattern, data), capacity)

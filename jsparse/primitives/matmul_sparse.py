"""Primitives for sparse @ sparse: two symbolic ones, and a numeric one that is its own gradient.

A *term* is one real product, `x[i, k] * y[k, j]`. How many there are is known only at run time, so
the XLA lowerings walk through them in a loop, a chunk at a time, in the order of `x`'s entries.
For a GPU, a plan of known patterns lists its terms instead, if they are not too many.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct, lax

from jsparse._core.dtypes import accumulator
from jsparse._core.infer_meta import (
    infer_meta,
    int32s,
    require,
    require_entries,
    require_same_dtype,
)
from jsparse._core.kernel_choice import Kernel
from jsparse._core.long_sums import long_accumulator
from jsparse._core.platforms import by_platform
from jsparse._core.primitive import SparsePrimitive
from jsparse._core.status import mask_padding
from jsparse.kernels.cpu import matmul_sparse as native
from jsparse.primitives import indexing, indexing_patterns
from jsparse.primitives.indexing_masked import add_at, gather_or_zero
from jsparse.primitives.indexing_rows import Rows, require_rows
from jsparse.primitives.indexing_slots import Slots

X, Y, PRODUCT = range(3)  # Positions in `patterns`, and the values of `solve_for`.
_CHUNK, _GPU_CHUNK = 1 << 16, 1 << 22  # On a GPU the host waits after each chunk.
_MOST_LISTED = 1 << 24  # A listed term takes 32 bytes.

ListedTerms = tuple[Slots, Slots, Slots]  # Each term's entry in x, in y and in the product.


def given_roles(solve_for: int) -> list[int]:
    """Which patterns the operands `first` and `second` lie on."""
    return [role for role in (X, Y, PRODUCT) if role != solve_for]


@infer_meta
def product_offsets_infer_meta(op: str, x: Any, y: Any) -> ShapeDtypeStruct:
    require_rows(op, x)
    require_rows(op, y)
    require(x.n_cols == y.n_rows, op, f"x has {x.n_cols} columns, but y has {y.n_rows} rows")
    return x.offsets


@infer_meta
def product_columns_infer_meta(op: str, x: Any, y: Any, offsets: Any, *, capacity: int) -> Any:
    require_entries(op, "offsets", offsets, product_offsets_infer_meta(op, x, y).shape[0])
    return int32s(capacity)


@infer_meta
def sparse_product_infer_meta(
    op: str, patterns: Any, first: Any, second: Any, *, solve_for: int
) -> Any:
    x, y, product, _ = patterns
    require_rows(op, product)
    product_columns_infer_meta(op, x, y, product.offsets, capacity=0)
    require_same_dtype(op, first=first, second=second)
    for role, values in zip(given_roles(solve_for), (first, second), strict=True):
        require_entries(op, "values", values, patterns[role].capacity)
    return ShapeDtypeStruct((patterns[solve_for].capacity,), first.dtype)


class _Terms(NamedTuple):
    """A chunk of terms. Those past the last have entries of -1 and a row past the end."""

    x_entry: Array
    y_entry: Array
    row: Array
    col: Array
    next_row: Array  # Of the first term after this chunk.


def _fold_terms(x: Rows, y: Rows, size: int, step: Callable[[Any, _Terms], Any], state: Any) -> Any:
    if 0 in (x.capacity, y.capacity):
        return state
    # There may be more than 2**31 terms.
    with jax.enable_x64(True):
        rows, y_starts = x.entry_rows(), gather_or_zero(y.offsets[:-1], x.cols)
        counts = jnp.where(rows < x.n_rows, gather_or_zero(jnp.diff(y.offsets), x.cols), 0)
        ends = jnp.cumsum(lax.optimization_barrier(jnp.maximum(counts, 0)), dtype=jnp.int64)

        def chunk(carry: Any) -> Any:
            start, state = carry
            term = start + jnp.arange(size + 1, dtype=jnp.int64)
            real = term < ends[-1]
            entry = jnp.searchsorted(ends, term, side="right").astype(jnp.int32)
            entry = jnp.where(real, entry, -1)
            from_end = (term - gather_or_zero(ends, entry)).astype(jnp.int32)
            y_entry = jnp.where(real, gather_or_zero(y_starts + counts, entry) + from_end, -1)[:-1]
            row = jnp.where(real, gather_or_zero(rows, entry), x.n_rows)
            terms = _Terms(entry[:-1], y_entry, row[:-1], gather_or_zero(y.cols, y_entry), row[-1])
            return start + size, step(state, terms)

        return lax.while_loop(lambda carry: carry[0] < ends[-1], chunk, (jnp.int64(0), state))[1]


def _in_chunks(x: Rows, y: Rows, least: int, walk: Callable[[int], Any]) -> Any:
    """`walk(size)`, for the number of terms in a chunk that suits the platform."""
    on_gpu = max(min(16 * (x.capacity + y.capacity), _GPU_CHUNK), _CHUNK)
    sizes = (min(max(size, least), x.capacity * y.capacity) for size in (_CHUNK, on_gpu))
    return by_platform(walk, *sizes)


def _fold_entries(x: Rows, y: Rows, emit: Callable[..., Any], state: Any) -> Any:
    """Call `emit(state, rows, cols, is_entry)` on the product's entries, in order."""
    extents, held = (x.n_rows, y.n_cols), min(y.n_cols, y.capacity)

    # The columns of a row that is not yet finished are held over to the next chunk.
    def step(carry: Any, terms: _Terms) -> Any:
        (held_rows, held_cols), state = carry
        sites = jnp.concatenate([held_rows, terms.row]), jnp.concatenate([held_cols, terms.col])
        rows, cols = indexing_patterns.merge_duplicates(sites, extents=extents)[2]
        finished = rows < terms.next_row
        waiting = jnp.sum(finished, dtype=jnp.int32) + jnp.arange(held, dtype=jnp.int32)
        waiting_rows = jnp.where(waiting < rows.shape[0], gather_or_zero(rows, waiting), x.n_rows)
        return (waiting_rows, gather_or_zero(cols, waiting)), emit(state, rows, cols, finished)

    nothing = jnp.full(held, x.n_rows, jnp.int32), jnp.zeros(held, jnp.int32)
    return _in_chunks(x, y, held, lambda size: _fold_terms(x, y, size, step, (nothing, state))[1])


def _product_offsets_xla(x: Rows, y: Rows) -> Array:
    def count(lengths: Array, rows: Array, _: Array, is_entry: Array) -> Array:
        return add_at(lengths, rows + 1, is_entry)

    lengths = _fold_entries(x, y, count, jnp.zeros(x.n_rows + 1, jnp.int32))
    with jax.enable_x64(True):
        offsets = jnp.cumsum(lengths, dtype=jnp.int64)
        return jnp.minimum(offsets, jnp.iinfo(jnp.int32).max).astype(jnp.int32)


def _product_columns_xla(x: Rows, y: Rows, offsets: Array, *, capacity: int) -> Array:
    def write(state: Any, _: Array, cols: Array, is_entry: Array) -> Any:
        out, written = state
        places = jnp.where(is_entry, written + jnp.arange(cols.shape[0], dtype=jnp.int32), -1)
        written = jnp.minimum(written + jnp.sum(is_entry, dtype=jnp.int32), capacity)
        return add_at(out, places, cols - y.n_cols), written

    return _fold_entries(x, y, write, (jnp.full(capacity, y.n_cols, jnp.int32), jnp.int32(0)))[0]


def _find(rows: Rows, row: Array, col: Array) -> Array:
    """The entry at each (row, col), or -1."""
    stop = gather_or_zero(rows.offsets[1:], row)

    def halve(_: Array, bounds: Any) -> Any:
        low, high = bounds
        middle = low + (high - low) // 2
        below = (middle < high) & (gather_or_zero(rows.cols, middle) < col)
        return jnp.where(below, middle + 1, low), jnp.where(below, high, middle)

    steps = min(rows.capacity, rows.n_cols).bit_length()
    low, _ = lax.fori_loop(0, steps, halve, (gather_or_zero(rows.offsets[:-1], row), stop))
    return jnp.where((low < stop) & (gather_or_zero(rows.cols, low) == col), low, -1)


def _entries_of(terms: _Terms, product: Rows) -> tuple[Array, Array, Array]:
    return terms.x_entry, terms.y_entry, _find(product, terms.row, terms.col)


def list_terms(x: Rows, y: Rows, product: Rows) -> ListedTerms | None:
    """The terms of known patterns, or None if they would take too much memory."""
    inner = np.asarray(x.cols)[: int(x.offsets[-1])]
    count = int(np.diff(np.asarray(y.offsets))[inner].sum(dtype=np.int64))
    return _listed_terms(x, y, product, count) if count <= _MOST_LISTED else None


@functools.partial(jax.jit, static_argnums=3)
def _listed_terms(x: Rows, y: Rows, product: Rows, count: int) -> ListedTerms:
    unset = (jnp.zeros(count, jnp.int32),) * 3
    in_x, in_y, in_product = _fold_terms(x, y, count, lambda _, t: _entries_of(t, product), unset)
    return (
        Slots(in_x, "rising").with_segments(x.capacity),
        Slots(in_y).with_segments(y.capacity),
        Slots(in_product).with_segments(product.capacity),
    )


def _sparse_product_xla(patterns: Any, first: Array, second: Array, *, solve_for: int) -> Array:
    (x, y, product, listed), dtype = patterns, accumulator(first.dtype)
    capacity = patterns[solve_for].capacity

    def products(entries: Sequence[Array]) -> Array:
        pairs = zip((first, second), given_roles(solve_for), strict=True)
        factors = [gather_or_zero(values, entries[role]).astype(dtype) for values, role in pairs]
        return factors[0] * factors[1]

    def add(total: Array, terms: _Terms) -> Array:
        entries = _entries_of(terms, product)
        return add_at(total, entries[solve_for], products(entries))

    def walk(size: int) -> Array:
        longest = {X: y.n_cols, Y: x.n_rows, PRODUCT: x.n_cols}[solve_for]
        with jax.enable_x64(True):
            zeros = jnp.zeros(capacity, long_accumulator(first.dtype, longest))
            return _fold_terms(x, y, size, add, zeros).astype(first.dtype)

    if listed is None:
        total = _in_chunks(x, y, 0, walk)
    else:
        terms = products([slots.index for slots in listed])
        total = indexing.scatter_add(listed[solve_for], terms, size=capacity).astype(first.dtype)
    # The product's status carries the errors of all three.
    whole = None if product.status is None else product.status.at[0].set(total.shape[0])
    return mask_padding(whole, total)


def _buffers(*patterns: Rows) -> list[Array]:
    return [buffer for rows in patterns for buffer in (rows.offsets, rows.cols)]


def _product_offsets_native(x: Rows, y: Rows) -> Array:
    return native.product_offsets(_buffers(x, y), y.n_cols)


def _product_columns_native(x: Rows, y: Rows, offsets: Array, *, capacity: int) -> Array:
    return native.product_columns(_buffers(x, y), y.n_cols, offsets, capacity)


def _sparse_product_native(patterns: Any, *values: Array, solve_for: int) -> Array:
    product = patterns[PRODUCT]
    return native.sparse_product(
        _buffers(*patterns[: PRODUCT + 1]), product.n_cols, product.status, values, solve_for
    )


product_offsets = SparsePrimitive(
    "product_offsets", [Kernel.xla(_product_offsets_xla), Kernel.native(_product_offsets_native)]
)
product_columns = SparsePrimitive(
    "product_columns", [Kernel.xla(_product_columns_xla), Kernel.native(_product_columns_native)]
)
sparse_product = SparsePrimitive(
    "sparse_product", [Kernel.xla(_sparse_product_xla), Kernel.native(_sparse_product_native)]
)

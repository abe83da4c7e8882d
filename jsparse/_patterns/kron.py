"""The pattern of a Kronecker product, which has an entry for each pair of its factors' entries."""

import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jsparse._core.limits import MAX_INDEX, require_index
from jsparse._core.status import limited, make_status, raise_on_error
from jsparse._patterns import host
from jsparse._patterns.base import Pattern
from jsparse._patterns.convert import as_rows, in_layout_of, is_worth_compressing
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.host_build import merge_coordinates
from jsparse._patterns.index_op import capacity_for, index_op, traced_capacity
from jsparse.primitives import indexing, indexing_patterns
from jsparse.primitives.shape_joins import kron_rows

_Product = tuple[Pattern, Array, Array]
_Extents = tuple[int, ...]


def _on_host(op: str, x: Pattern, y: Pattern, extents: _Extents, capacity: int | None) -> _Product:
    raise_on_error(op, [x.host_status, y.host_status])
    room = capacity_for(op, count := x.host_status[0] * y.host_status[0], capacity)
    axes = zip(host.stored_coordinates(x), host.stored_coordinates(y), y.shape, strict=True)
    merged = merge_coordinates([np.add.outer(a * n, b).ravel() for a, b, n in axes], extents)
    pairs = merged.reduce(np.add, np.arange(count, dtype=np.int32))
    pattern = host.result_like(op, x, merged.buffers, extents, room)
    x_source, y_source = np.divmod(pairs, max(y.host_status[0], 1))
    return pattern, host.placed_sources(x_source, pattern), host.placed_sources(y_source, pattern)


def _by_sorting(x: Pattern, y: Pattern, extents: _Extents, status: Array, size: int) -> _Product:
    pair = jnp.arange(size, dtype=jnp.int32)
    a, b = jnp.divmod(pair, jnp.maximum(y.status[0], 1))
    axes = zip(x.coordinates(), y.coordinates(), y.shape, strict=True)
    moved = tuple(indexing.gather(a, p) * n + indexing.gather(b, q) for p, q, n in axes)
    order, _, ordered = indexing_patterns.sort_coordinates(
        indexing_patterns.pad_unless(pair < status[0], moved, extents), extents=extents
    )
    sources = jnp.divmod(order, jnp.maximum(y.status[0], 1))
    x_source, y_source = indexing_patterns.pad_unless(order >= 0, sources, (-1, -1))
    return CooPattern(ordered, status, extents), x_source, y_source


@index_op(cache=None)
def _product(x: Pattern, y: Pattern, *, op: str, extents: _Extents, size: int) -> _Product:
    with jax.enable_x64(True):
        count = x.status[0].astype(jnp.int64) * y.status[0].astype(jnp.int64)
        count = jnp.minimum(count, MAX_INDEX).astype(jnp.int32)
    status = limited(make_status(count, x.error, y.error), size)
    has_few_rows = all(is_worth_compressing(factor.shape[0], factor) for factor in (x, y))
    pattern: Pattern
    if len(extents) == 2 and has_few_rows and (x.layout == "csr" or extents[0] <= 4 * size):
        a, b = as_rows(op, x), as_rows(op, y)
        offsets, cols, x_source, y_source = kron_rows(
            a.offsets, a.cols, b.offsets, b.cols, n_cols=(a.n_cols, b.n_cols), size=size
        )
        pattern = CsrPattern((offsets, cols), status, extents)
    else:
        pattern, x_source, y_source = _by_sorting(x, y, extents, status, size)
    return in_layout_of(op, x, pattern), x_source, y_source


@index_op(jit=False)
def kron_pattern(x: Pattern, y: Pattern, *, op: str, capacity: int | None) -> _Product:
    """For factors of one rank: the pattern, and each entry's source in `x` and in `y`."""
    extents = tuple(map(operator.mul, x.shape, y.shape))
    for extent in extents:
        require_index(op, "a sparse axis of the result", extent)
    if x.layout == "csr":
        require_index(op, "the number of rows", math.prod(extents[:-1]))
    if x.is_known and y.is_known:
        return _on_host(op, x, y, extents, capacity)
    size = traced_capacity(op, capacity, x.capacity * y.capacity)
    return _product(x, y, op=op, extents=extents, size=size)

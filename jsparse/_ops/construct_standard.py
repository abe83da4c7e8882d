"""Arrays that are built without indices: empty, diagonal and random ones."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jsparse._arrays import CooArray, CsrArray, SparseArray, assemble
from jsparse._arrays.dispatch import layout_of, public_op
from jsparse._core.host import is_known, padded, suits_numpy, to_device
from jsparse._core.inputs import as_capacity, as_dtype, as_host_array, as_int, as_ints, unwrapped
from jsparse._core.limits import require_index
from jsparse._ops import construct_checks as checks
from jsparse._ops.construct_values import as_values, with_host_values
from jsparse._patterns.base import Pattern, resize
from jsparse._patterns.convert import to_csr
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.diagonals import diagonal_length, of_diagonals
from jsparse._patterns.host_build import Merged
from jsparse._patterns.index_op import capacity_for, index_op, with_error_of
from jsparse._patterns.sampling import is_mostly_stored, random_pattern
from jsparse.primitives.indexing import gather
from jsparse.primitives.indexing_slots import Slots

Layout = Literal["csr", "coo"]


def _as_shape(op: str, shape: Any) -> tuple[int, ...]:
    if not (extents := checks.as_shape(op, shape)):
        raise ValueError(f"{op}: shape must have at least one axis, got ()")
    return extents


def _wants_csr(op: str, layout: Any, shape: tuple[int, ...]) -> bool:
    if layout not in (None, "csr", "coo"):
        raise ValueError(f'{op}: layout must be "csr" or "coo", got {layout!r}')
    if layout == "csr" and len(shape) not in (2, 3):
        raise ValueError(f'{op}: layout="csr" needs rank 2 or 3, got shape {shape}')
    is_csr = layout != "coo" and len(shape) in (2, 3)
    if is_csr:
        require_index(op, 'without layout="coo", the number of rows', math.prod(shape[:-1]))
    return is_csr


def _either_name(op: str, layout: Any, format: Any) -> Any:
    if format is None:
        return layout
    if layout is not None:
        raise ValueError(f"{op}: pass layout or format, not both, got {layout!r} and {format!r}")
    if format not in ("csr", "coo"):
        raise ValueError(f'{op}: format must be "csr" or "coo", or be left out, got {format!r}')
    return format


def _value_dtype(op: str, dtype: DTypeLike | None) -> np.dtype:
    return as_dtype(op, "dtype", float if dtype is None else dtype)


def _without_entries(
    op: str, shape: tuple[int, ...], dtype: np.dtype, capacity: int | None, is_csr: bool
) -> Any:
    merged = Merged(CooPattern, (np.zeros(0, np.int32),) * len(shape), shape)
    merged = merged.compressed() if is_csr else merged
    return with_host_values(op, merged, np.zeros(0, dtype), capacity)


@public_op
def zeros(
    shape: int | Sequence[int],
    *,
    dtype: DTypeLike | None = None,
    capacity: int | None = None,
    layout: Layout | None = None,
) -> CooArray | CsrArray:
    """Build an array that stores nothing.

    Args:
      shape: The length of each axis. All axes are sparse.
      dtype: By default it is JAX's default floating-point type.
      capacity: The number of entries to make room for, by default no more than are stored.
      layout: "csr" or "coo". The default is CSR for ranks 2 and 3, and COO for the others. CSR
        takes 4 bytes for every row, so choose COO for a huge shape.

    Example:
      >>> jsparse.zeros((2, 3), capacity=4)
      CsrArray(float32[2, 3], nnz=0, capacity=4, {})
    """
    op = "zeros"
    extents, room = _as_shape(op, shape), as_capacity(op, capacity)
    is_csr = _wants_csr(op, layout, extents)
    return _without_entries(op, extents, _value_dtype(op, dtype), room, is_csr)


def _banded(
    op: str, shape: tuple[int, ...], offsets: Sequence[int], capacity: Any, layout: Any
) -> tuple[Merged, int]:
    """The pattern of these diagonals and its capacity, which is checked before memory is taken."""
    is_csr = _wants_csr(op, layout, shape)
    count = sum(max(diagonal_length(shape, offset), 0) for offset in offsets)
    room = capacity_for(op, count, as_capacity(op, capacity))
    merged = of_diagonals(shape, offsets)
    return merged.compressed() if is_csr else merged, room


@public_op
def eye(
    n: int,
    m: int | None = None,
    k: int = 0,
    *,
    dtype: DTypeLike | None = None,
    capacity: int | None = None,
    layout: Layout | None = None,
    format: Layout | None = None,
) -> CooArray | CsrArray:
    """Build a matrix that has ones on one diagonal.

    Args:
      n: The number of rows.
      m: The number of columns, by default `n`.
      k: The diagonal. It is above the main one if `k` is positive, and below it if negative.
      dtype, capacity, layout: These are as for `zeros`.
      format: This is SciPy's name for `layout`.

    Example:
      >>> jsparse.eye(2, 3, k=1)
      CsrArray(float32[2, 3], nnz=2, capacity=2, {(0, 1): 1.0, (1, 2): 1.0})
    """
    op = "eye"
    shape = _as_shape(op, (as_int(op, "n", n), as_int(op, "m", n if m is None else m)))
    wanted, layout = _value_dtype(op, dtype), _either_name(op, layout, format)
    merged, room = _banded(op, shape, [as_int(op, "k", k)], capacity, layout)
    return with_host_values(op, merged, np.ones(merged.count, wanted), room)


def _as_diagonal(op: str, name: str, value: Any) -> Any:
    """An array of rank 0 or 1, or a Python number, which adapts to the dtype of the others."""
    value = unwrapped(value)
    if isinstance(value, SparseArray) and value.ndim == 1:
        return value.to_dense()  # The result stores every position of it anyway.
    if layout_of(value) not in ("dense", "scalar"):
        raise TypeError(f"{op}: {name} must be a scalar or a vector, got {layout_of(value)}")
    if not isinstance(value, jax.Array | int | float | complex):
        value = as_host_array(op, name, value) if is_known(value) else jnp.asarray(value)
    if np.ndim(value) > 1:
        raise ValueError(
            f"{op}: {name} must be a scalar or a vector, got shape {value.shape}. "
            "For several diagonals, give a list of offsets."
        )
    return value


def _named_diagonals(op: str, diagonals: Any, offsets: Any) -> dict[str, Any]:
    if not isinstance(offsets, Sequence) and np.ndim(offsets) == 0:
        if isinstance(diagonals, list | tuple) and any(np.ndim(one) for one in diagonals[:1]):
            raise ValueError(
                f"{op}: diagonals is a list of {len(diagonals)} vectors, so offsets must be a list "
                f"too, got {offsets}"
            )
        return {"diagonals": diagonals}
    if isinstance(diagonals, SparseArray):
        raise TypeError(f"{op}: diagonals is sparse, so offsets must be an integer, got {offsets}")
    is_scalar = layout_of(diagonals) == "scalar"
    if is_scalar or len(diagonals) != len(offsets) or not len(offsets):
        raise ValueError(
            f"{op}: there must be one offset for each diagonal, and at least one, got "
            f"{len(offsets)} offsets and {'scalar' if is_scalar else len(diagonals)} diagonals"
        )
    return {f"diagonals[{at}]": one for at, one in enumerate(diagonals)}


def _fitted(op: str, name: str, diagonal: Any, offset: int, shape: tuple[int, ...]) -> Any:
    """One value for each position of a diagonal."""
    if (length := diagonal_length(shape, offset)) < 0:
        raise ValueError(f"{op}: offsets has {offset}, which lies outside shape {shape}")
    if diagonal.size != 1 and diagonal.size < length:
        raise ValueError(
            f"{op}: {name} has {diagonal.size} values, but the diagonal at offset {offset} of "
            f"shape {shape} takes {length}"
        )
    library = np if isinstance(diagonal, np.ndarray) else jnp
    return library.broadcast_to(diagonal.reshape(-1)[:length], (length,))


@public_op
def diags(
    diagonals: Any,
    offsets: int | Sequence[int] = 0,
    shape: Sequence[int] | None = None,
    *,
    dtype: DTypeLike | None = None,
    capacity: int | None = None,
    layout: Layout | None = None,
    format: Layout | None = None,
) -> CooArray | CsrArray:
    """Build a matrix from its diagonals, as `scipy.sparse.diags_array` does.

    Every position of each diagonal is stored, even if its value is 0. The pattern therefore stays
    known under `jit`, and gradients reach all the diagonals.

    Args:
      diagonals: One diagonal if `offsets` is an integer, and otherwise one for each offset. A
        diagonal is a dense or sparse vector, or a scalar that fills it. As in SciPy, the end of a
        vector that is longer than its diagonal is not used.
      offsets: Where each diagonal lies: above the main one if positive, and below it if negative.
      shape: By default it is the square that the first diagonal fills.
      dtype: By default it is the common dtype of the diagonals.
      capacity, layout: These are as for `zeros`.
      format: This is SciPy's name for `layout`.

    Example:
      >>> jsparse.diags([-1.0, [2.0, 3.0, 4.0]], [1, 0], shape=(3, 3)).to_dense().tolist()
      [[2.0, -1.0, 0.0], [0.0, 3.0, -1.0], [0.0, 0.0, 4.0]]
    """
    op = "diags"
    places, layout = as_ints(op, "offsets", offsets), _either_name(op, layout, format)
    if len(set(places)) != len(places):
        raise ValueError(f"{op}: offsets must name each diagonal once at most, got {list(places)}")
    named = _named_diagonals(op, diagonals, offsets)
    patterns = [one.pattern for one in named.values() if isinstance(one, SparseArray)]
    named = {name: _as_diagonal(op, name, one) for name, one in named.items()}
    wanted = jnp.result_type(*named.values()) if dtype is None else as_dtype(op, "dtype", dtype)
    if shape is None:
        shape = (np.size(next(iter(named.values()))) + abs(places[0]),) * 2
    if len(extents := checks.as_shape(op, shape)) != 2:
        raise ValueError(f"{op}: shape must have rank 2, got {extents}")
    on_host, parts = suits_numpy(list(named.values())), []
    for (name, one), offset in zip(named.items(), places, strict=True):
        values = as_values(op, name, np.asarray(one) if on_host else one, wanted)
        parts.append(_fitted(op, name, values, offset, extents))
    merged, room = _banded(op, extents, places, capacity, layout)
    if on_host:
        values = merged.reduce(np.add, np.concatenate(parts))
        out = with_host_values(op, merged, values, room, next(iter(named.values())))
    else:
        order = np.arange(merged.count) if merged.order is None else merged.order
        source = Slots.distinct(to_device(padded(order.astype(np.int32), room, -1)))
        out = assemble(merged.pattern(room), gather.as_op[op](source, jnp.concatenate(parts)))
    for given in patterns:
        out = assemble(with_error_of(op, out.pattern, given), out.data)
    return out.freeze() if patterns and all(given.frozen for given in patterns) else out


def _require_key(op: str, key: Any) -> None:
    dtype, shape = getattr(key, "dtype", None), getattr(key, "shape", None)
    is_typed = dtype is not None and jnp.issubdtype(dtype, jax.dtypes.prng_key)
    if not (shape == () if is_typed else dtype == np.uint32 and np.ndim(key) == 1):
        got = type(key).__name__ if dtype is None else f"{dtype}{list(shape or ())}"
        raise TypeError(
            f"{op}: key must be one key, such as jax.random.key(0), got {got}. "
            "For several keys, use jax.vmap."
        )


def _random_values(key: Array, count: int, dtype: np.dtype) -> Array:
    if dtype.kind == "b":
        return jnp.ones(count, bool)
    if dtype.kind in "iu":
        return jax.random.bits(key, (count,), f"uint{8 * dtype.itemsize}").view(dtype)
    if dtype.kind == "c":
        return lax.complex(*jax.random.uniform(key, (2, count), jnp.finfo(dtype).dtype))
    return jax.random.uniform(key, (count,), dtype)


@index_op()
def _drawn(key: Array, *, extents: Any, count: int, dtype: Any, room: int) -> tuple[Pattern, Array]:
    for_pattern, for_values = jax.random.split(key)
    pattern = random_pattern(for_pattern, extents=extents, count=count)
    return pattern.resized(room), resize(_random_values(for_values, count, dtype), room)


@public_op
def random(
    key: Array,
    shape: int | Sequence[int],
    nnz: int,
    *,
    dtype: DTypeLike | None = None,
    capacity: int | None = None,
    layout: Layout | None = None,
) -> CooArray | CsrArray:
    """Build an array with exactly `nnz` entries at random positions.

    Every set of `nnz` positions is equally likely. The positions depend only on `key`, `shape` and
    `nnz`, and drawing them takes time and memory in proportion to `nnz`.

    Floating-point values, and both parts of complex ones, are uniform in [0, 1). Integers are
    uniform over their whole range, and booleans are True. For other values, use `with_values`.

    Args:
      key: A key from `jax.random`. If it is traced, so is the pattern.
      shape: The length of each axis. All axes are sparse.
      nnz: The number of entries. It must not be traced.
      dtype, capacity, layout: These are as for `zeros`.

    Example:
      >>> x = jsparse.random(jax.random.key(0), (10**9, 10**9), 3, layout="coo")
      >>> x.nnz()
      3
    """
    op = "random"
    _require_key(op, key)
    if isinstance(nnz, float) and 0 < nnz < 1:
        raise TypeError(
            f"{op}: nnz is a number of entries, got {nnz}. For a density, pass "
            "round(density * math.prod(shape))."
        )
    extents, count = _as_shape(op, shape), as_int(op, "nnz", nnz)
    if not 0 <= count <= (size := math.prod(extents)):
        raise ValueError(
            f"{op}: nnz must be from 0 to the {size} positions of shape {extents}, got {count}"
        )
    is_csr, wanted = _wants_csr(op, layout, extents), _value_dtype(op, dtype)
    room = capacity_for(op, count, as_capacity(op, capacity))
    if count == 0:
        return _without_entries(op, extents, wanted, room, is_csr)
    if is_mostly_stored(extents, count):
        require_index(op, "with more than half of them stored, the number of positions", size)
    pattern, values = _drawn(key, extents=extents, count=count, dtype=wanted, room=room)
    return assemble(to_csr(op, pattern) if is_csr else pattern, values)

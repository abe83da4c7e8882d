"""`x[key]`, with NumPy's meaning."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jsparse._arrays import SparseArray, require_unstacked
from jsparse._core.host import is_known
from jsparse._core.inputs import unwrapped
from jsparse._ops import indexing_take as picking
from jsparse._ops.construct_conversion import with_sparse_dim
from jsparse._ops.indexing import as_slice, basic_index
from jsparse._ops.shape import with_shape

_OP, _ALL = "indexing", slice(None)


def _as_item(item: Any) -> Any:
    """An array of indices or a mask as an array, and anything else as it is."""
    if isinstance(item, SparseArray):
        raise TypeError(
            f"{_OP}: a sparse array cannot be an index. To keep the entries that it flags, call "
            "jsparse.select(x, keep). To pick rows by it, convert it with .to_dense()."
        )
    item = unwrapped(item)
    if not isinstance(item, list | tuple | range | jax.core.Tracer) and not np.ndim(item):
        return item
    array = picking.as_index_array(_OP, "an index", item)
    if array.dtype == np.bool_ and not is_known(array):
        raise TypeError(
            f"{_OP}: a mask sets the shape of the result, so it cannot be traced. Index with "
            "jnp.flatnonzero(mask, size=...), or keep the shape with jsparse.select(x, keep)."
        )
    return array


def _is_array(item: Any) -> bool:
    return isinstance(item, jax.core.Tracer) or (isinstance(item, np.ndarray) and item.ndim > 0)


def _axes_taken(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if _is_array(item) and item.dtype == np.bool_ else 1


def _one_per_axis(shape: tuple[int, ...], given: list[Any]) -> list[Any]:
    """An item for each axis, and None for each new one. A mask becomes the indices that it sets."""
    missing, ellipses = len(shape) - sum(map(_axes_taken, given)), sum(x is ... for x in given)
    if missing < 0 or ellipses > 1:
        raise IndexError(
            f"{_OP}: an array of shape {shape} takes {len(shape)} indices and one ... at most, "
            f"got {len(shape) - missing} and {ellipses}"
        )
    items: list[Any] = []
    for item in given if ellipses else [*given, ...]:
        axis = sum(x is not None for x in items)
        if item is ...:
            items += [_ALL] * missing
        elif _is_array(item) and item.dtype == np.bool_:
            if item.shape != shape[axis : axis + item.ndim]:
                raise IndexError(
                    f"{_OP}: the mask for axis {axis} has shape {item.shape}, but must have shape "
                    f"{shape[axis : axis + item.ndim]}"
                )
            items += np.nonzero(item)
        else:
            items.append(item)
    return items


def _is_pick(item: Any) -> bool:
    """Beside an array, NumPy counts integers as arrays too."""
    return not (item is None or item is ... or isinstance(item, slice))


def _as_picks(x: SparseArray, indices: list[Any]) -> dict[int, Any]:
    picks = {}
    for axis, item in enumerate(indices):
        if _is_pick(item):
            array = picking.as_index_array(_OP, "an index", item)
            if array.dtype == np.bool_:
                raise TypeError(f"{_OP}: an index must be an integer, got {item!r}")
            picks[axis] = picking.as_picks(_OP, "an index", array, axis, x.shape[axis])
    return picks


def _common_shape(picks: dict[int, Any]) -> tuple[int, ...]:
    shapes = [array.shape for array in picks.values()]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(
            f"{_OP}: indices of shapes {shapes} cannot be paired. For every combination of rows "
            "and columns, use x[rows][:, cols]."
        ) from None


def _is_outer(picks: dict[int, Any], shape: tuple[int, ...]) -> bool:
    """Whether each array runs along an axis of its own, as those of `np.ix_` do."""
    return len(shape) == len(picks) > 1 and all(
        array.size == size and (size == 1 or array.shape[place - len(shape)] == size)
        for place, (array, size) in enumerate(zip(picks.values(), shape, strict=True))
    )


def _along_one_axis(x: SparseArray, picks: Any, axis: int) -> Any:
    if axis >= x.sparse_dim():
        return picking.along_dense_axis(x, picks, axis)
    return picking.along_sparse_axes(x, {axis: picks}, axis)


def _paired(x: SparseArray, picks: dict[int, Any], shape: tuple[int, ...], at: int) -> Any:
    """The result with one axis, number `at`, for all of the picks."""
    numpy = np if is_known(picks) else jnp
    picks = {axis: numpy.broadcast_to(array, shape).ravel() for axis, array in picks.items()}
    if len(picks) == 1 and x.sparse_dim() <= at:
        return _along_one_axis(x, picks[at], at)
    x = with_sparse_dim(_OP, x, max(x.sparse_dim(), max(picks) + 1))
    if len(picks) == x.sparse_dim():
        return picking.at_positions(x, tuple(picks.values()))
    return picking.along_sparse_axes(x, picks, at)


def _sliced(x: Any, slices: list[slice]) -> Any:
    if all(part == _ALL for part in slices):
        return x
    return basic_index(x, slices) if isinstance(x, SparseArray) else x[tuple(slices)]


def _with_arrays(x: SparseArray, items: list[Any], are_adjacent: bool) -> Any:
    indices = [item for item in items if item is not None]
    picks = _as_picks(x, indices)
    shape, first = _common_shape(picks), min(picks)
    slices = [
        _ALL if axis in picks else as_slice(item, axis, x.shape[axis])
        for axis, item in enumerate(indices)
    ]
    if first > 0:  # Otherwise picking comes first, since its cost is that of its result.
        x, slices = _sliced(x, slices), [_ALL] * x.ndim
    if are_adjacent and _is_outer(picks, shape):
        for axis, array in picks.items():
            x = _along_one_axis(x, array.ravel(), axis)
        out = _sliced(x, slices)
        others = [size for axis, size in enumerate(out.shape) if axis not in picks]
    else:
        at, rest = first * are_adjacent, [x for a, x in enumerate(slices) if a not in picks]
        out = _sliced(_paired(x, picks, shape, at), [*rest[:at], _ALL, *rest[at:]])
        others = [*out.shape[:at], *out.shape[at + 1 :]]
    sizes = [1 if item is None else others.pop(0) for item in items if not _is_pick(item)]
    at = list(map(_is_pick, items)).index(True) * are_adjacent
    whole = (*sizes[:at], *shape, *sizes[at:])
    return with_shape(_OP, out, whole) if isinstance(out, SparseArray) else out.reshape(whole)


def getitem(x: SparseArray, key: Any) -> Any:
    require_unstacked(_OP, "x", x)
    given = list(map(_as_item, key if isinstance(key, tuple) else [key]))
    items = _one_per_axis(x.shape, given)
    if not any(map(_is_array, items)):
        return basic_index(x, items)
    places = [place for place, item in enumerate(given) if _is_pick(item)]
    return _with_arrays(x, items, are_adjacent=places[-1] - places[0] < len(places))

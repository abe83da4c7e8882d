"""Reads the arguments that describe a window, and gets its neighbour table."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jsparse._arrays import CooArray, SparseArray, require_unstacked
from jsparse._arrays.dispatch import layout_of
from jsparse._core.host import copied
from jsparse._core.inputs import as_capacity, as_ints
from jsparse._core.limits import require_index
from jsparse._patterns.base import Pattern
from jsparse._patterns.generate import TransposedTable, generated, transposed_table
from jsparse._patterns.guards import raise_if_invalid
from jsparse._patterns.neighbours import NeighbourTable, reached, table_between, table_within
from jsparse._patterns.reuse import checked_against
from jsparse.kernels.window import Window

Sizes = int | Sequence[int]
DATA_FORMATS = {0: "NC", 1: "NLC", 2: "NHWC", 3: "NDHWC"}
MOST_TAPS = 1 << 15


def require_channels_last(op: str, x: SparseArray, rank: int, data_format: str) -> None:
    """`x` has a batch axis and `rank` spatial axes that are sparse, and dense channels."""
    wanted = DATA_FORMATS.get(rank, "channels last")
    if data_format != wanted:
        raise ValueError(
            f"{op}: data_format must be {wanted!r}, got {data_format!r}. Transpose x to it."
        )
    if (x.ndim, x.sparse_dim()) != (rank + 2, rank + 1):
        raise ValueError(
            f"{op}: x must be {wanted}, of rank {rank + 2} with sparse_dim={rank + 1}, but has "
            f"shape {x.shape} and sparse_dim={x.sparse_dim()}"
        )


def spatial_rank(op: str, x: SparseArray) -> int:
    """The number of spatial axes of a grid, which may be any from 1 up."""
    if x.ndim < 3 or x.sparse_dim() != x.ndim - 1:
        raise ValueError(
            f"{op}: x must have shape (N, *spatial axes, C) with only the last axis dense, but has "
            f"shape {x.shape} and sparse_dim={x.sparse_dim()}"
        )
    return x.ndim - 2


def per_axis(op: str, name: str, value: Any, rank: int) -> tuple[int, ...]:
    """A positive int for each spatial axis, from one or from `rank`."""
    numbers = as_ints(op, name, value)
    if len(numbers) not in (1, rank) or min(numbers) < 1:
        raise ValueError(f"{op}: {name} must be a positive int, or {rank} of them, got {value}")
    return numbers * (rank // len(numbers))


def _explicit_padding(op: str, padding: Any, rank: int) -> list[tuple[int, ...]]:
    pairs: list[tuple[int, ...]]
    if isinstance(padding, list | tuple | np.ndarray) and all(np.ndim(p) == 1 for p in padding):
        pairs = [as_ints(op, "padding", pair) for pair in padding]
        if len(pairs) == rank + 2 and pairs[0] == pairs[-1] == (0, 0):
            pairs = pairs[1:-1]
    elif len(numbers := as_ints(op, "padding", padding)) == 2 * rank:
        pairs = [numbers[i : i + 2] for i in range(0, 2 * rank, 2)]
    else:
        pairs = [(n, n) for n in numbers * (rank if len(numbers) == 1 else 1)]
    if len(pairs) != rank or any(len(pair) != 2 or min(pair) < 0 for pair in pairs):
        raise ValueError(
            f"{op}: padding must be 'SAME', 'VALID', or not negative: an int, {rank} ints, "
            f"{2 * rank} as before, after, ..., or a pair for each axis, with (0, 0) for any of "
            f"batch and channels. Got {padding}."
        )
    return pairs


@dataclasses.dataclass(frozen=True)
class Geometry:
    """A window on a grid, and the grid that it gives. Both start with the batch axis."""

    window: Window
    out_extents: tuple[int, ...]
    is_submanifold: bool = False
    is_transposed: bool = False  # The window then slides over the result.


def _axes_of(op: str, rank: int, kernel_size: Any, stride: Any, dilation: Any) -> Any:
    """The sizes, strides and dilations of a window, and how many sites it spans."""
    named = {"kernel_size": kernel_size, "stride": stride, "dilation": dilation}
    sizes, strides, dilations = (per_axis(op, name, value, rank) for name, value in named.items())
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilations, strict=True)]
    return sizes, strides, dilations, spans


def _padding(op: str, padding: Any, for_same: list[int]) -> list[tuple[int, ...]]:
    """A pair for each axis. `for_same` is the total that "SAME" stands for on each."""
    if not isinstance(padding, str):
        return _explicit_padding(op, padding, len(for_same))
    if padding.upper() not in ("SAME", "VALID"):
        raise ValueError(f"{op}: padding by name must be 'SAME' or 'VALID', got {padding!r}")
    totals = [max(total, 0) * (padding.upper() == "SAME") for total in for_same]
    return [(total // 2, total - total // 2) for total in totals]


def _window_on(
    op: str, grid: Sequence[int], sizes: Any, strides: Any, dilations: Any, pairs: Any
) -> Window:
    for n, size, stride, step, pair in zip(grid, sizes, strides, dilations, pairs, strict=True):
        reach = n + sum(pair) + (size - 1) * step + 1 + stride
        require_index(op, "an axis with its padding and window", reach)
    window = Window((1, *sizes), (1, *strides), (1, *dilations), (0, *(pair[0] for pair in pairs)))
    if window.taps > MOST_TAPS:
        raise ValueError(
            f"{op}: kernel {sizes} has {window.taps} taps, but the limit is {MOST_TAPS}"
        )
    return window


def geometry_of(
    op: str,
    extents: tuple[int, ...],
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    *,
    submanifold: bool = False,
    ceil_mode: bool = False,
) -> Geometry:
    grid = extents[1:]
    sizes, strides, dilations, spans = _axes_of(op, len(grid), kernel_size, stride, dilation)
    axes = list(zip(grid, spans, strides, strict=True))
    pairs = _padding(op, padding, [span - 1 - (n - 1) % step for n, span, step in axes])
    if submanifold:
        strides, out = (1,) * len(grid), list(grid)
        pairs = [(size // 2 * step,) * 2 for size, step in zip(sizes, dilations, strict=True)]
    else:
        out = [_out_size(*axis, pair, ceil_mode) for axis, pair in zip(axes, pairs, strict=True)]
        if min(out) < 1:
            axis = out.index(min(out))
            raise ValueError(
                f"{op}: a window of {spans[axis]} does not fit an axis of {grid[axis]}. Kernel "
                f"{sizes} with dilation {dilations} needs a padded grid of at least "
                f"{tuple(spans)}, but got the grid {grid} with padding {pairs}."
            )
    window = _window_on(op, grid, sizes, strides, dilations, pairs)
    return Geometry(window, (extents[0], *out), submanifold)


def _out_size(n: int, span: int, stride: int, pair: tuple[int, ...], ceil_mode: bool) -> int:
    size = (n + sum(pair) - span + (stride - 1) * ceil_mode) // stride + 1
    if (
        ceil_mode
        and (size - 1) * stride >= n + pair[0]
        and size > (n + sum(pair) - span) // stride + 1
    ):
        size -= 1  # Rounding up adds no window that starts past the input.
    return size


def transposed_geometry_of(
    op: str,
    extents: tuple[int, ...],
    kernel_size: Any,
    stride: Any,
    padding: Any,
    output_padding: Any,
    dilation: Any,
) -> Geometry:
    grid, extra = extents[1:], as_ints(op, "output_padding", output_padding)
    sizes, strides, dilations, spans = _axes_of(op, len(grid), kernel_size, stride, dilation)
    extra *= len(grid) if len(extra) == 1 else 1
    if len(extra) != len(grid) or any(
        not 0 <= more < max(steps) for more, *steps in zip(extra, strides, dilations, strict=True)
    ):
        raise ValueError(
            f"{op}: output_padding must be an int, or {len(grid)} of them, from 0 to less than the "
            f"stride {strides} or the dilation {dilations}, got {output_padding}"
        )
    overlaps = [span - step for span, step in zip(spans, strides, strict=True)]
    pairs = _padding(op, padding, overlaps)
    is_same = isinstance(padding, str) and padding.upper() == "SAME"
    out = tuple(
        n * step + more + (0 if is_same else overlap - sum(pair))
        for n, step, overlap, pair, more in zip(grid, strides, overlaps, pairs, extra, strict=True)
    )
    if min(out) < 1:
        raise ValueError(
            f"{op}: padding {pairs} leaves nothing of the result. Kernel {sizes} with stride "
            f"{strides} and dilation {dilations} takes the grid {grid} to {out}, but every size "
            "must be at least 1."
        )
    window = _window_on(op, out, sizes, strides, dilations, pairs)
    return Geometry(window, (extents[0], *out), is_transposed=True)


def require_room_for_table(op: str, window: Window, *capacities: Any) -> None:
    """A table has an index for each tap of each site."""
    for sites in capacities:
        if isinstance(sites, int):
            what = f"the size of a table of {window.taps} taps for {sites} sites"
            require_index(op, what, window.taps * sites)


def _build(op: str, pattern: Pattern, geometry: Geometry, capacity: int | None) -> NeighbourTable:
    window, capacity = geometry.window, as_capacity(op, capacity)
    require_room_for_table(op, window, pattern.capacity, capacity)
    if geometry.is_submanifold:
        raise_if_invalid(op, pattern)
        return table_within(pattern, window)
    sites = generated if geometry.is_transposed else reached
    output = sites(pattern, op=op, window=window, extents=geometry.out_extents, capacity=capacity)
    require_room_for_table(op, window, output.capacity)
    return (transposed_table if geometry.is_transposed else table_between)(pattern, output, window)


def require_table(op: str, table: Any, geometry: Geometry) -> None:
    """`table` was built for this window."""
    if not isinstance(table, NeighbourTable):
        raise TypeError(f"{op}: table must come from neighbour_table, got {type(table).__name__}")
    if (is_transposed := isinstance(table, TransposedTable)) != geometry.is_transposed:
        raise ValueError(
            f"{op}: table was made with transposed={is_transposed}, but this call needs one with "
            f"transposed={geometry.is_transposed}"
        )
    if (table._window, table._is_submanifold) != (geometry.window, geometry.is_submanifold):
        raise ValueError(
            f"{op}: table was made for {table._window}, submanifold={table._is_submanifold}, but "
            f"this call has {geometry.window}, submanifold={geometry.is_submanifold}"
        )


def table_for(
    op: str,
    pattern: Pattern,
    geometry: Geometry,
    capacity: int | None,
    table: NeighbourTable | None,
) -> tuple[NeighbourTable, Pattern]:
    """The table that was given, once checked, or else a new one; and the result's pattern."""
    if table is None:
        table = _build(op, pattern, geometry, capacity)
        return table, table._output
    require_table(op, table, geometry)
    if capacity is not None:
        raise ValueError(f"{op}: a table has its own capacity. Pass capacity= to neighbour_table.")
    output = pattern if geometry.is_submanifold else table._output
    output = checked_against(op, "table", output, table._input, pattern)
    if output.shape != geometry.out_extents:
        raise ValueError(
            f"{op}: table gives the grid {output.shape}, but this call {geometry.out_extents}"
        )
    return table, output


def neighbour_table(
    x: CooArray | NeighbourTable,
    kernel_size: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    *,
    submanifold: bool = False,
    ceil_mode: bool = False,
    transposed: bool = False,
    output_padding: Any = 0,
    capacity: int | None = None,
) -> NeighbourTable:
    """Do the index work of a convolution or pooling ahead, to pass to it as `table=`.

    Only the pattern of `x` is read. If `x` is itself a table, the new table starts from the pattern
    of that table's result. Pass `submanifold=True` for a submanifold convolution, and
    `transposed=True`, with any `output_padding`, for `conv_transpose3d` and its relatives. An
    inverse convolution takes the table of the convolution that it reverses.

    Example:
      >>> row = np.array([1.0, 2.0, 0.0, 0.0])
      >>> x = jsparse.to_sparse_coo(row.reshape(1, 1, 1, 4, 1), sparse_dim=4)
      >>> table = F.neighbour_table(x, (1, 1, 3), submanifold=True)
      >>> F.subm_conv3d(x, jnp.ones((1, 1, 3, 1, 1)), table=table).to_dense().ravel().tolist()
      [3.0, 3.0, 0.0, 0.0]
    """
    op = "neighbour_table"
    if isinstance(x, NeighbourTable):
        pattern = x._output
    elif layout_of(x) in ("coo", "hybrid") and x.sparse_dim() > 1:
        require_unstacked(op, "x", x)
        pattern = x.pattern
    else:
        raise TypeError(
            f"{op}: x must be a table, or COO with a batch axis and spatial axes, got {x!r}"
        )
    if submanifold and capacity is not None:
        raise ValueError(f"{op}: a submanifold table keeps the capacity of x, so it takes none")
    window = op, pattern.shape, kernel_size, stride, padding
    if transposed:
        if submanifold or ceil_mode:
            raise ValueError(f"{op}: transposed=True goes with neither submanifold nor ceil_mode")
        geometry = transposed_geometry_of(*window, output_padding, dilation)
    elif any(as_ints(op, "output_padding", output_padding)):
        raise ValueError(f"{op}: output_padding={output_padding} needs transposed=True")
    else:
        geometry = geometry_of(
            *window, dilation, submanifold=bool(submanifold), ceil_mode=bool(ceil_mode)
        )
    table = _build(op, pattern, geometry, capacity)
    if not pattern.is_known:
        return table
    return dataclasses.replace(table, _taps=copied(table._taps))

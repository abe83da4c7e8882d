"""Neighbour tables: which sites a window reaches, and which entry lies under each tap."""

import dataclasses

import jax

from jsparse._core.settings import expects_gpu_kernels
from jsparse._core.status import limited, make_status
from jsparse._patterns.base import Pattern
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.index_op import fit, index_op
from jsparse.kernels.window import Window
from jsparse.primitives.convolution_neighbours import (
    Taps,
    find_neighbours,
    reverse_neighbours,
    schedule_of,
)
from jsparse.primitives.convolution_sites import most_reached, reach_sites


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class NeighbourTable:
    """The index work of a convolution or pooling, as `neighbour_table` returns it.

    It lists the input entry under each tap of each output site. It is an opaque pytree, so it can
    be an argument of `jit`.
    """

    _input: Pattern
    _output: Pattern
    _taps: Taps  # Without a status.
    _window: Window = dataclasses.field(metadata={"static": True})
    _is_submanifold: bool = dataclasses.field(metadata={"static": True})

    def _taps_for(self, output: Pattern) -> Taps:
        """The operand of a call whose result lies on `output`."""
        return dataclasses.replace(self._taps, status=output.padding_status)

    def __repr__(self) -> str:
        shapes = f"{self._input.shape} -> {self._output.shape}"
        return f"NeighbourTable({shapes}, {self._window}, capacity={self._output.capacity})"


@index_op(cache=None)
def _reached(
    pattern: Pattern, *, window: Window, extents: tuple[int, ...], size: int
) -> CooPattern:
    grids = {"extents": pattern.shape, "out_extents": extents}
    count, coordinates = reach_sites(pattern.coordinates(), window=window, size=size, **grids)
    return CooPattern(coordinates, limited(make_status(count, pattern.error), size), extents)


@index_op(cache="recent", jit=False)
def reached(
    pattern: Pattern, *, op: str, window: Window, extents: tuple[int, ...], capacity: int | None
) -> CooPattern:
    """Every site of a grid of `extents` whose window covers an entry of `pattern`."""
    size = most_reached(window) * pattern.capacity
    if capacity is not None and not pattern.is_known:
        size = int(capacity)
    output = _reached(pattern, window=window, extents=extents, size=size)
    return fit(op, output, capacity, bounded=True)


def _is_centred(window: Window) -> bool:
    return all(
        stride == 1 and 2 * before == (size - 1) * step
        for size, stride, step, before in window.axes()
    )


def _find_taps(
    input: Pattern, output: Pattern, window: Window, is_centred: bool, for_gpu: bool
) -> Taps:
    shapes = {"extents": input.shape, "query_extents": output.shape}
    sources = find_neighbours(input.coordinates(), output.coordinates(), window=window, **shapes)
    schedule = schedule_of(sources, n_inputs=input.capacity) if for_gpu else None
    if is_centred:
        return Taps(sources, None, None, schedule)
    targets = reverse_neighbours(sources, size=input.capacity)
    reverse = schedule_of(targets, n_inputs=output.capacity) if for_gpu else None
    return Taps(sources, targets, None, schedule, reverse)


@index_op(cache="recent")
def _within_one(pattern: Pattern, *, window: Window, for_gpu: bool) -> Taps:
    return _find_taps(pattern, pattern, window, _is_centred(window), for_gpu)


@index_op()
def _between(input: Pattern, output: Pattern, *, window: Window, for_gpu: bool) -> Taps:
    return _find_taps(input, output, window, False, for_gpu)


def table_within(pattern: Pattern, window: Window) -> NeighbourTable:
    """The table of a submanifold convolution."""
    taps = _within_one(pattern, window=window, for_gpu=expects_gpu_kernels())
    return NeighbourTable(pattern, pattern, taps, window, True)


def table_between(input: Pattern, output: Pattern, window: Window) -> NeighbourTable:
    taps = _between(input, output, window=window, for_gpu=expects_gpu_kernels())
    return NeighbourTable(input, output, taps, window, False)

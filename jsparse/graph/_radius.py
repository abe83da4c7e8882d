"""The graph of the points that lie within a cutoff of each other, in open or periodic space."""

import contextlib
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jsparse._core import status as statuses
from jsparse._core._compat import eagerly
from jsparse._core.dtypes import accumulator, floating, in_dtype
from jsparse._core.host import is_known, padded, to_device
from jsparse._core.inputs import as_capacity, as_dense, unwrapped
from jsparse._core.limits import MAX_INDEX
from jsparse._core.settings import standard_modes
from jsparse._ops.construct_checks import as_flags, as_indices, to_int32
from jsparse._patterns.build import narrowed
from jsparse._patterns.index_op import capacity_for
from jsparse.graph._carrying import carried
from jsparse.graph._cell_lists import MOST_IMAGES, Pairs, close_pairs, times
from jsparse.graph._graph import Graph, build
from jsparse.graph._making import with_first_edges
from jsparse.primitives import elementwise, indexing

_OP = "radius_graph"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Neighbours:
    """The pairs of points within a cutoff, as `radius_graph` returns them. It is a pytree.

    Attributes:
      graph: An edge in each direction for each pair, in the order of the receivers.
      shifts: For each edge, how many of each cell vector take its sender to the image that is near
        its receiver. They are int32, and 0 for padding and along open axes.
    """

    graph: Graph
    shifts: Array
    _cutoff: Array = dataclasses.field(repr=False)
    _periodic: Array = dataclasses.field(repr=False)
    _systems: Array = dataclasses.field(repr=False)
    _cell_shape: Any = dataclasses.field(repr=False, metadata={"static": True})

    def displacements(self, positions: Any, cell: Any = None) -> Array:
        """Return the vector from each edge's receiver to its sender's image.

        That is `positions[senders] - positions[receivers] + shifts @ cell`, and both arguments get
        gradients. Padding reads a constant vector as long as the cutoff, so that its norm, its
        direction and their derivatives are finite.

        Example:
          >>> positions, cell = jnp.array([[0.5], [9.5]]), jnp.array([[10.0]])
          >>> pairs = jsparse.graph.radius_graph(positions, 2.0, cell=cell, capacity=3)
          >>> pairs.displacements(positions, cell).tolist()
          [[-1.0], [1.0], [2.0]]
        """
        op = "displacements"
        edges, positions = self.graph._edges(op), _as_real(op, "positions", positions)
        status, shape = edges.status, (edges.senders.size, self.shifts.shape[-1])
        cell = None if cell is None else _as_real(op, "cell", cell)
        if positions.shape != shape:
            raise ValueError(
                f"{op}: positions has shape {positions.shape}, but the graph was made from {shape}"
            )
        if (given := None if cell is None else cell.shape) != self._cell_shape:
            made, got = (
                f"a cell of shape {x}" if x else "no cell" for x in (self._cell_shape, given)
            )
            raise ValueError(f"{op}: the graph was made with {made}, but got {got}")
        with standard_modes(positions):
            is_real = jnp.asarray(edges.senders.index) < shape[0]
            senders, receivers = (
                jnp.where(is_real, side.index, -1) for side in (edges.senders, edges.receivers)
            )
            vectors = carried(op, positions, senders, status)
            vectors -= indexing.gather(receivers, positions)
            if cell is not None:
                cell = elementwise.identity(status, in_dtype(cell, vectors.dtype))
                cell = jnp.where(
                    self._periodic[..., None], cell, 0
                )  # An open axis may be infinite.
                if cell.ndim == 3:
                    systems = indexing.gather(receivers, jnp.asarray(self._systems))
                    cell = indexing.gather(jnp.where(is_real, systems, -1), cell)
                vectors += times(self.shifts.astype(vectors.dtype), cell)
            spare = (self._cutoff * (jnp.arange(shape[1]) == 0)).astype(vectors.dtype)
            spare = statuses.nan_if_invalid(status, spare)
            return jnp.where(is_real[:, None], vectors, spare)


def _as_real(op: str, name: str, value: Any) -> Array:
    array = as_dense(op, name, value)
    if array.dtype.kind in "bc":
        raise TypeError(f"{op}: {name} must hold real numbers, got {array.dtype}")
    return in_dtype(array, floating(array.dtype))


def _as_cells(cell: Any, periodic: Any, rank: int, has_systems: bool) -> tuple[Any, Any]:
    if cell is None:
        if periodic is not None and not (is_known(periodic) and not np.any(periodic)):
            raise TypeError(f"{_OP}: periodic needs a cell")
        return np.zeros((rank, rank), np.float32), np.zeros(rank, bool)
    if cell.ndim not in (2, 3) or cell.shape[-2:] != (rank, rank) or not cell.size:
        raise ValueError(
            f"{_OP}: cell must have a row for each of its vectors, with shape ({rank}, {rank}) or "
            f"(systems, {rank}, {rank}), got {cell.shape}. For a box, pass jnp.diag(lengths)."
        )
    if cell.ndim == 3 and not has_systems:
        raise TypeError(f"{_OP}: there are {len(cell)} cells, so pass each point's as systems=")
    periodic = True if periodic is None else periodic
    return cell, as_flags(_OP, "periodic", periodic, (), (rank,), cell.shape[:-1])


def _operands(
    positions: Array, cutoff: Any, cell: Any, periodic: Any, systems: Any, mask: Any
) -> tuple[Array, ...]:
    if positions.ndim != 2 or not 1 <= positions.shape[1] <= 3:
        raise ValueError(
            f"{_OP}: positions must have shape (points, 1, 2 or 3 axes), got {positions.shape}"
        )
    (count, rank), dtype, cutoff = positions.shape, accumulator(positions.dtype), unwrapped(cutoff)
    if np.ndim(cutoff) or (is_known(cutoff) and not 0 < np.asarray(cutoff) < np.inf):
        raise ValueError(f"{_OP}: cutoff must be a positive, finite number, got {cutoff}")
    cell, periodic = _as_cells(cell, periodic, rank, systems is not None)
    systems = np.zeros(count, np.int32) if systems is None else systems
    systems = narrowed(jnp.asarray(to_int32(as_indices(_OP, "systems", systems, 1))))
    if len(systems) != count:
        raise ValueError(f"{_OP}: there are {count} points, but systems has {len(systems)} items")
    mask = as_flags(_OP, "mask", np.ones(count, bool) if mask is None else mask, (count,))
    reals = (lax.stop_gradient(jnp.asarray(x, dtype)) for x in (positions, cutoff, cell))
    return *reals, jnp.broadcast_to(periodic, cell.shape[:-1]), systems, mask


def _search(operands: tuple[Array, ...], capacity: int) -> Pairs:
    positions, cutoff, cells, periodic, systems, mask = operands
    if len(positions) == 0:  # Nothing can be gathered from no points, so add one as padding.
        positions = jnp.zeros((1, positions.shape[1]), positions.dtype)
        systems, mask = jnp.zeros(1, jnp.int32), jnp.zeros(1, bool)
    return close_pairs(positions, cutoff, cells, periodic, systems, mask, capacity=capacity)


def _raise_for(pairs: Pairs, operands: tuple[Array, ...]) -> None:
    fault, at = int(pairs.fault), int(pairs.culprit)
    positions, cutoff, cells, _, systems, _ = map(np.asarray, operands)
    if fault == statuses.BAD_POSITION:
        raise ValueError(
            f"{_OP}: positions[{at}] is {positions[at].tolist()}, which is not finite or is too "
            "far away. For padding, pass mask=."
        )
    if fault == statuses.BAD_SYSTEM:
        problem = "negative" if systems[at] < 0 else f"out of range for {len(cells)} cells"
        raise ValueError(
            f"{_OP}: systems[{at}] is {systems[at]}, which is {problem}. For padding, pass mask=."
        )
    if fault == statuses.BAD_CELL:
        name, cell = (
            (f"cell[{systems[at]}]", cells[systems[at]]) if cells.ndim == 3 else ("cell", cells)
        )
        raise ValueError(
            f"{_OP}: {name} is {cell.tolist()}. Its periodic vectors must be finite, and span at "
            f"least 1/{MOST_IMAGES} of the cutoff {cutoff:g} between opposite faces."
        )
    if fault:
        raise ValueError(f"{_OP}: the cutoff is {cutoff} in {cutoff.dtype}")
    if int(pairs.total) == MAX_INDEX:
        raise ValueError(f"{_OP}: a cutoff of {cutoff:g} gives more pairs than int32 can count")


def _known(operands: tuple[Array, ...], capacity: int | None) -> tuple[Graph, Array]:
    """Searches with room for a power of 2, so that few sizes are compiled, and again if need be."""
    room = capacity if isinstance(capacity, int) else 1 << (32 * len(operands[0])).bit_length()
    pairs = _search(operands, room)
    _raise_for(pairs, operands)
    capacity = capacity_for(_OP, count := int(pairs.total), capacity, "edges")
    if count > room:
        pairs = _search(operands, min(1 << count.bit_length(), max(count, 2**30)))
    senders, receivers, shifts = (np.asarray(x)[:count] for x in pairs[:3])
    graph = build(_OP, senders, receivers, len(operands[0]), capacity, None)
    return graph, to_device(padded(shifts, capacity))


def _traced(operands: tuple[Array, ...], capacity: int | None) -> tuple[Graph, Array]:
    if capacity is None:
        raise TypeError(
            f"{_OP}: traced points cannot set the number of edges, so pass capacity=. A call "
            "outside jit gives the number for a typical input, as graph.count."
        )
    pairs, num_nodes = _search(operands, int(capacity)), len(operands[0])
    ends = pairs.senders, pairs.receivers
    return with_first_edges(_OP, *ends, num_nodes, pairs.total, pairs.fault), pairs.shifts


def radius_graph(
    positions: Any,
    cutoff: Any,
    *,
    cell: Any = None,
    periodic: Any = None,
    systems: Any = None,
    mask: Any = None,
    capacity: int | None = None,
) -> Neighbours:
    """Join each two points that are less than `cutoff` apart, and return the `Neighbours`.

    Each periodic image within the cutoff makes an edge, so a small cell gives parallel edges and
    edges from a point to its own images. Time and memory grow linearly with the points and edges.
    Every argument but `capacity` may be traced. Gradients come from `Neighbours.displacements`.

    Args:
      positions: Of shape `(points, axes)`, with 1 to 3 axes. They may lie outside the cell.
      cutoff: A positive number.
      cell: The vectors of a periodic cell as the rows of a matrix, or one such matrix for each
        system. By default space is open.
      periodic: Whether the cell repeats along each of its vectors, which by default it does. It is
        a boolean, one for each axis, or one for each system and axis.
      systems: For a batch, the number of each point's system. Edges stay within a system.
      mask: A boolean for each point. Where it is false the point is padding, and has no edges.
      capacity: The number of edges that there is room for. It is required under `jit`, and else is
        by default the number that there are.

    Example:
      >>> positions = jnp.array([[0.0, 0.0], [1.0, 0.0], [9.5, 0.0]])
      >>> jsparse.graph.radius_graph(positions, 1.2).graph.in_degrees().tolist()
      [1, 1, 0]
      >>> pairs = jsparse.graph.radius_graph(positions, 1.2, cell=10 * jnp.eye(2))
      >>> pairs.graph.in_degrees().tolist()
      [2, 1, 1]
    """
    capacity, positions = as_capacity(_OP, capacity), unwrapped(positions)
    given = positions, cutoff, cell, periodic, systems, mask
    with eagerly() if is_known(given) else contextlib.nullcontext():
        positions = _as_real(_OP, "positions", positions)
        cell = None if cell is None else _as_real(_OP, "cell", cell)
        with standard_modes(positions):
            operands = _operands(positions, cutoff, cell, periodic, systems, mask)
            if is_known(operands):  # As they also are under `grad` alone.
                graph, shifts = _known(operands, capacity)
            else:
                graph, shifts = _traced(operands, capacity)
    _, cutoff, _, periodic, systems, _ = operands
    return Neighbours(
        graph, shifts, cutoff, periodic, systems, None if cell is None else cell.shape
    )

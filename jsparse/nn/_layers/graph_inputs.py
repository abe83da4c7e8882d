"""Checks the options and the arguments of the graph layers."""

import numbers
from typing import Any

from jax import Array

from jsparse._arrays import SparseArray
from jsparse._core.dtypes import floating
from jsparse._core.inputs import as_dense, as_int
from jsparse.graph import Graph
from jsparse.graph._graph import Reduction, sizes_of
from jsparse.nn._layers.parameters import cast

Features = Array | SparseArray
Nodes = Features | tuple[Features, Features | None]
Widths = int | tuple[int, int]


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real)


def as_width(op: str, name: str, width: Any) -> int:
    if (width := as_int(op, name, width)) < 1:
        raise ValueError(f"{op}: {name} must be at least 1, got {width}")
    return width


def as_widths(op: str, widths: Any) -> tuple[int, int]:
    """The widths of the senders' features and of the receivers'."""
    pair = widths if isinstance(widths, tuple | list) else (widths, widths)
    if len(pair) != 2:
        raise ValueError(f"{op}: in_features must be a number or a pair of them, got {widths}")
    return as_width(op, "in_features", pair[0]), as_width(op, "in_features", pair[1])


def as_reduction(op: str, name: str, reduce: Any) -> Reduction:
    if not isinstance(reduce, str) or reduce not in ("sum", "add", "mean", "max", "min"):
        raise ValueError(f'{op}: {name} must be "sum", "mean", "max" or "min", got {reduce!r}')
    return "sum" if reduce == "add" else reduce  # type: ignore[return-value]


def node_counts(graph: Graph) -> tuple[int, int]:
    return sizes_of(graph.num_nodes)


def _nodes(op: str, name: str, x: Any, count: int, width: int | None, dtype: Any) -> Any:
    x = x if isinstance(x, SparseArray) else as_dense(op, name, x)
    if x.ndim != 2 or x.shape[0] != count or width not in (None, x.shape[1]):
        raise ValueError(
            f"{op}: {name} has shape {x.shape}, but it needs the shape "
            f"({count}, {width or 'features'}), with a row for each node"
        )
    return cast(x, dtype or floating(x.dtype))


def node_pair(
    op: str, graph: Any, x: Any, widths: tuple[Any, Any], dtype: Any, *, needs_dst: bool = False
) -> tuple[Any, Any]:
    """The features of the senders and of the receivers. They are one object if `x` is one array."""
    if not isinstance(graph, Graph):
        raise TypeError(
            f"{op}: the first argument must be a jsparse.graph.Graph, got {type(graph).__name__}. "
            "The order is layer(graph, x, edge)."
        )
    counts = node_counts(graph)
    if not isinstance(x, tuple):
        if counts[0] != counts[1] or widths[0] != widths[1]:
            raise ValueError(
                f"{op}: x must be a pair (x_src, x_dst), as there are {counts[0]} senders and "
                f"{counts[1]} receivers, and in_features is {widths}"
            )
        return (_nodes(op, "x", x, counts[0], widths[0], dtype),) * 2
    if len(x) != 2 or x[0] is None or (needs_dst and x[1] is None):
        given = ", ".join(type(part).__name__ for part in x)
        raise TypeError(f"{op}: x must be an array or a pair of arrays, got ({given})")
    src = _nodes(op, "x_src", x[0], counts[0], widths[0], dtype)
    return src, None if x[1] is None else _nodes(op, "x_dst", x[1], counts[1], widths[1], dtype)


def require_dense(op: str, x: Any, reason: str) -> None:
    if isinstance(x, SparseArray):
        raise TypeError(f"{op}: the node features must be dense {reason}. Pass x.to_dense().")


def edge_rows(op: str, edge: Any, width: int | None) -> Array | None:
    """Edge features as a matrix of `width` columns, or None if the layer takes none."""
    if width is None and edge is None:
        return None
    if width is None:
        raise TypeError(f"{op}: got edge features, but the layer was made without edge_dim")
    if edge is None:
        raise TypeError(f"{op}: the layer needs edge features of width {width}, got None")
    edge = as_dense(op, "edge", edge)
    if edge.ndim == 1 and width == 1:
        return edge[:, None]
    if edge.shape[1:] != (width,):
        raise ValueError(
            f"{op}: edge has shape {edge.shape}, but it needs the shape (edges, {width})"
        )
    return edge

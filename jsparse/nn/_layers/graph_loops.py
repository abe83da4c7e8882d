"""Gives each node one self loop without changing the graph, which therefore stays sorted.

The loops that the graph has are masked, and each node's new loop is one more term of its sum.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jsparse._core.dtypes import accumulator
from jsparse.graph import Graph
from jsparse.nn._layers.graph_inputs import node_counts


def _is_real(graph: Graph) -> Array:
    """Unlike `valid_mask`, this does not raise for an invalid traced graph, which gives NaN."""
    return graph.senders < node_counts(graph)[0]


def joins_two_nodes(graph: Graph) -> Array:
    """Which edges are neither self loops nor padding."""
    return _is_real(graph) & (graph.senders != graph.receivers)


def loop_weights(graph: Graph, weights: Array, default: float) -> Array:
    """The weight of each node's last self loop, or `default` if it has none."""
    count, capacity = node_counts(graph)[1], graph.capacity
    nodes = jnp.where(joins_two_nodes(graph), count, graph.receivers)
    numbers = jnp.arange(capacity, dtype=jnp.int32)
    last = jnp.full(count, -1, jnp.int32).at[nodes].max(numbers, mode="drop")
    return jnp.append(weights, jnp.full(1, default, weights.dtype))[last]


def loop_features(graph: Graph, edge: Array, fill: Any) -> Array:
    """Features for the new loops: the number `fill`, or that reduction of a node's other edges."""
    if not isinstance(fill, str):
        return jnp.full((node_counts(graph)[1], edge.shape[1]), fill, jnp.result_type(edge, 1.0))
    dtype, is_kept = accumulator(jnp.result_type(edge, 1.0)), joins_two_nodes(graph)
    neutral = {"max": -jnp.inf, "min": jnp.inf}.get(fill, 0)
    reduced = graph.propagate(
        lambda s, d, e: jnp.where(e[1], e[0].astype(dtype), neutral),
        edge=(edge, is_kept),
        reduce="sum" if fill == "mean" else fill,  # type: ignore[arg-type]
    )
    counts = graph.propagate(edge=is_kept.astype(dtype))[:, None]
    reduced = reduced / jnp.maximum(counts, 1) if fill == "mean" else reduced
    return jnp.where(counts == 0, 0, reduced).astype(jnp.result_type(edge, 1.0))


def at_receivers(graph: Graph, src: Array) -> Array:
    """What each receiver's loop carries. Those with no sender of their number get zeros."""
    count = node_counts(graph)[1]
    return jnp.pad(src[:count], [(0, max(count - len(src), 0))] + [(0, 0)] * (src.ndim - 1))


def attend_with_loops(
    graph: Graph, scores: Array, own: Array, values: Array, drop: Callable[[Array], Array]
) -> Array:
    """Sums `values` by a softmax over each receiver's edges and its loop, whose score is `own`."""
    senders, receivers = node_counts(graph)
    if 0 in (senders, receivers):
        return graph.propagate(src=values)
    dtype, is_kept = accumulator(scores.dtype), joins_two_nodes(graph)
    scores = jnp.where(is_kept[:, None], scores.astype(dtype), -jnp.inf)
    own = jnp.where(jnp.arange(receivers)[:, None] < senders, own.astype(dtype), -jnp.inf)

    # The maximum of no edges reads 0, which may be far above the loop's score.
    is_alone = graph.propagate(edge=is_kept.astype(dtype))[:, None] == 0
    peaks = graph.propagate(edge=lax.stop_gradient(scores), reduce="max")
    peaks = jnp.maximum(jnp.where(is_alone, -jnp.inf, peaks), lax.stop_gradient(own))
    peaks = jnp.where(jnp.isneginf(peaks), 0, peaks)

    terms = jnp.exp(scores - peaks.at[graph.receivers].get(mode="clip"))
    own_terms = jnp.exp(own - peaks)
    totals = graph.propagate(edge=terms) + own_terms
    sums = graph.propagate("mul", src=values, edge=drop(terms)[..., None])
    sums += drop(own_terms)[..., None] * at_receivers(graph, values).astype(dtype)
    scale = lax.reciprocal(jnp.where(totals == 0, 1, totals))
    return (sums * scale[..., None]).astype(values.dtype)

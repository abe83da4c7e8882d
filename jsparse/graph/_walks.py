"""Draws the edges around some seeds: in the native library, or else the same edges in NumPy."""

from typing import Any, NamedTuple

import numpy as np

from jsparse._core import native_library
from jsparse._core.host import padded
from jsparse._core.status import NO_ERROR
from jsparse._patterns.index_op import capacity_for
from jsparse.graph._graph import Graph
from jsparse.graph._making import on_host
from jsparse.kernels.cpu import sampling as native


class Walk(NamedTuple):
    """Vectors of int32. The first three are the receivers' side of the whole graph."""

    offsets: np.ndarray
    senders: np.ndarray
    order: np.ndarray
    fanouts: np.ndarray
    seeds: np.ndarray
    table: np.ndarray  # Scratch for the new number of each node. It is all -1 before and after.


def _below(key: int, numbers: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """SplitMix64 of each draw's number, scaled to lie below its bound."""
    x, bounds = numbers.astype(np.uint64), bounds.astype(np.uint64)
    x = x * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    x ^= x >> 31
    return (((x >> 32) * bounds + ((x & 0xFFFFFFFF) * bounds >> 32)) >> 32).astype(np.int32)


def _choices(key: int, starts: np.ndarray, degrees: np.ndarray, fanout: int) -> np.ndarray:
    """A column of `fanout` distinct places for each node, by Floyd's algorithm.

    Unlike a shuffle, it costs no more for a hub than for another node.
    """
    turns = np.arange(fanout, dtype=np.int32)[:, None]
    tops = degrees - fanout + turns
    picks = _below(key, starts + turns, tops + 1)
    for turn in range(1, fanout):
        np.copyto(picks[turn], tops[turn], where=(picks[:turn] == picks[turn]).any(0))
    return starts + picks


def _draw(offsets: np.ndarray, nodes: np.ndarray, fanout: int, key: int) -> tuple[Any, Any]:
    """The places of the edges that each node draws, end to end, and how many it draws."""
    starts = offsets.take(nodes)
    degrees = offsets.take(nodes + 1) - starts
    counts = np.minimum(degrees, fanout)
    firsts = counts.cumsum(dtype=np.int32) - counts
    places = (starts - firsts).repeat(counts)
    places += np.arange(len(places), dtype=np.int32)
    if (crowded := np.flatnonzero(degrees > fanout)).size:
        slots = firsts[crowded] + np.arange(fanout)[:, None]
        places[slots] = _choices(key, starts[crowded], degrees[crowded], fanout)
    return places, counts


def _in_numpy(walk: Walk, key: int) -> list[np.ndarray]:
    """The nodes, and each edge's sender, receiver and number."""
    table, none, count = walk.table, walk.seeds[:0], len(walk.seeds)
    table[walk.seeds] = np.arange(count, dtype=np.int32)
    nodes, senders, receivers, edges = [walk.seeds], [none], [none], [none]
    for fanout in walk.fanouts.tolist():
        places, counts = _draw(walk.offsets, nodes[-1], fanout, key)
        receivers.append(np.arange(count - len(counts), count, dtype=np.int32).repeat(counts))
        reached = walk.senders.take(places)
        unseen = reached[table.take(reached) < 0]
        # Each node keeps the mark of its first edge, which finds the distinct ones without a sort.
        marks = np.arange(-1 - len(unseen), -1, dtype=np.int32)
        np.minimum.at(table, unseen, marks)
        nodes.append(fresh := unseen[table.take(unseen) == marks])
        table[fresh] = np.arange(count, count := count + len(fresh), dtype=np.int32)
        senders.append(table.take(reached))
        edges.append(walk.order.take(places))
    found = [np.concatenate(parts) for parts in (nodes, senders, receivers, edges)]
    table[found[0]] = -1
    return found


def sampled(op: str, walk: Walk, key: int, num_nodes: Any, capacity: Any) -> tuple[Graph, Any, Any]:
    """The sample's graph, and the numbers that its nodes and edges have in the whole graph."""

    def room(nodes: int, edges: int) -> tuple[int, int]:
        nodes = capacity_for(op, nodes, num_nodes, "nodes", "num_nodes")
        return nodes, capacity_for(op, edges, capacity, "edges")

    if native_library.is_available() and isinstance(num_nodes, int) and isinstance(capacity, int):
        found, count, (nodes, edges, *sides) = native.walk(walk, key, num_nodes, capacity)
        room(found, count)
        status = np.array([count, NO_ERROR], np.int32)
        return Graph._unflatten(num_nodes, (status, *sides)), nodes, edges
    nodes, senders, receivers, edges = _in_numpy(walk, key)
    sizes = room(len(nodes), len(edges))
    graph = on_host(senders, receivers, *sizes)
    return graph, padded(nodes, sizes[0], -1), padded(edges, sizes[1], -1)

"""What a graph network's loader does for each step: joining small graphs, and sampling a large one.

Every contender leaves its result on the host. Only jsparse's is also padded to fixed shapes, and
sorted by both ends of its edges, which the others leave to the step.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import jsparse
from benchmarks.peers import to_torch
from benchmarks.timing import Contender, Race
from jsparse.graph import Graph, NeighbourSampler, batch

GRAPHS, SEEDS = 128, 512
FANOUTS = (25, 10), (15, 10, 5)  # GraphSAGE's, and the usual ones for Open Graph Benchmark.


def molecule(rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Edges, and the features of nodes, edges and the graph, in about the sizes of ZINC."""
    size = int(rng.integers(9, 38))
    bonds = rng.integers(size, size=(2, size + 2))
    features = (rng.random(shape, np.float32) for shape in ((size, 9), (2 * size + 4, 3), (1,)))
    return np.hstack([bonds, bonds[::-1]]), *features


def batching(as_graphs: bool) -> Iterator[Contender]:
    rng = np.random.default_rng(0)
    molecules = [molecule(rng) for _ in range(GRAPHS)]
    nodes, edges = (sum(len(one[at]) for one in molecules) for at in (1, 2))
    room = {"num_nodes": nodes * 5 // 4, "capacity": edges * 5 // 4, "num_graphs": GRAPHS}
    items = [
        (Graph(*ends, len(x)) if as_graphs else (ends, len(x)), x, *rest)
        for ends, x, *rest in molecules
    ]

    def read(b: Any) -> Any:
        ends = np.stack([b.graph.senders, b.graph.receivers])[:, :edges]
        features = b.node_features[:nodes], b.edge_features[:edges], b.graph_features[:, 0]
        return ends, *features, b.graph_index[:nodes]

    yield Contender("jsparse", lambda: batch(*zip(*items, strict=True), **room), read)
    try:
        from torch_geometric.data import Batch, Data
    except ImportError:
        return
    names = "edge_index", "x", "edge_attr", "y"
    data = [Data(**dict(zip(names, to_torch(*one), strict=True))) for one in molecules]
    yield Contender(
        "pyg", lambda: Batch.from_data_list(data), lambda b: [b[name] for name in (*names, "batch")]
    )


def _by_sorting(rng: Any, degrees: np.ndarray, fanout: int) -> np.ndarray:
    """Each node's edges with the least random keys. One sort of packed words serves all nodes."""
    starts = degrees.cumsum() - degrees
    places = np.arange(degrees.sum()) - starts.repeat(degrees)
    keys = np.arange(len(degrees)).repeat(degrees) << 44 | places
    keys |= rng.integers(1 << 22, size=len(keys)) << 22
    keys.sort()
    return keys[starts[:, None] + np.arange(fanout)] & (1 << 22) - 1


def _by_floyd(rng: Any, degrees: np.ndarray, fanout: int) -> np.ndarray:
    tops = degrees + np.arange(-fanout, 0, dtype=np.int32)[:, None]
    picks = (rng.random(tops.shape) * (tops + 1)).astype(np.int32)
    for turn in range(1, fanout):
        np.copyto(picks[turn], tops[turn], where=(picks[:turn] == picks[turn]).any(0))
    return picks.T


def numpy_sampler(matrix: Any, fanouts: Any, choose: Any) -> Callable[..., Any]:
    """It numbers nodes through a table, which is several times faster than `np.unique`."""
    offsets, cols = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
    table = np.full(matrix.shape[0], -1, np.int32)

    def sample(seeds: np.ndarray, rng: Any) -> Any:
        table[seeds], count = np.arange(len(seeds)), len(seeds)
        nodes, senders, receivers, edges = [seeds], [], [], []
        for fanout in fanouts:
            starts = offsets.take(nodes[-1])
            degrees = offsets.take(nodes[-1] + 1) - starts
            counts = np.minimum(degrees, fanout)
            firsts, crowded = counts.cumsum() - counts, np.flatnonzero(degrees > fanout)
            places = (starts - firsts).repeat(counts) + np.arange(counts.sum())
            picks = starts[crowded, None] + choose(rng, degrees[crowded], fanout)
            places[firsts[crowded, None] + np.arange(fanout)] = picks
            receivers.append(np.arange(count - len(counts), count).repeat(counts))
            reached = cols.take(places)
            unseen = reached[table.take(reached) < 0]
            table[unseen] = marks = np.arange(len(unseen), dtype=np.int32)
            nodes.append(fresh := unseen[table.take(unseen) == marks])
            table[fresh] = np.arange(count, count := count + len(fresh))
            senders.append(table.take(reached))
            edges.append(places)
        found = [np.concatenate(parts) for parts in (nodes, senders, receivers, edges)]
        table[found[0]] = -1
        return found

    return sample


def sampling(data: Any, fanouts: tuple[int, ...]) -> Iterator[Contender]:
    matrix, rng = data.adjacency.copy(), np.random.default_rng(0)
    matrix.setdiag(0)
    matrix.eliminate_zeros()
    size, (receivers, senders) = matrix.shape[0], matrix.nonzero()
    g, n_seeds = Graph(senders, receivers, size), min(SEEDS, size)
    batches = [rng.permutation(size)[:n_seeds].astype(np.int32) for _ in range(40)]

    def sampler(room: Any) -> NeighbourSampler:
        return NeighbourSampler(g, fanouts, n_seeds, num_nodes=room["n"], capacity=room["e"])

    def read(nodes: Any, own_senders: Any, own_receivers: Any, edges: Any) -> Any:
        """The draws differ, so compare how many the seeds made, and that all are real edges."""
        own = own_senders[edges >= 0], own_receivers[edges >= 0]
        pairs = zip(own, (senders, receivers), strict=True)
        is_real = [(nodes[ends] == whole[edges[edges >= 0]]).mean() for ends, whole in pairs]
        return np.bincount(own[1], minlength=n_seeds)[:n_seeds], np.array(is_real)

    def contender(name: str, sample: Any, read: Any) -> Contender:
        turns = itertools.cycle(batches)
        return Contender(name, lambda: sample(next(turns), rng), read)

    room = jsparse.measure_capacities(lambda seeds, room: sampler(room).sample(seeds, rng), batches)
    yield contender(
        "jsparse",
        sampler(room).sample,
        lambda s: read(s.nodes, s.graph.senders, s.graph.receivers, s.edges),
    )
    for choose in (_by_sorting, _by_floyd):
        yield contender("numpy", numpy_sampler(matrix, fanouts, choose), lambda found: read(*found))


def races(options: Any) -> Iterator[Race]:
    if options.wants("graph_batching"):
        for form, as_graphs in (("edge lists", False), ("Graph objects", True)):
            yield Race("graph_batching", f"{GRAPHS} {form}", list(batching(as_graphs)))
    for data in options.graphs if options.wants("neighbour_sampling") else ():
        for fanouts in FANOUTS:
            case = f"{data.name} {'-'.join(map(str, fanouts))}"
            yield Race("neighbour_sampling", case, list(sampling(data, fanouts)))

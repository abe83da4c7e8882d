"""Samples the neighbourhoods of a few nodes of a large graph, on the host."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jsparse._core.host import is_known
from jsparse._core.inputs import as_capacity, as_host_array, as_int, as_ints
from jsparse._ops.construct_checks import as_flags, as_indices
from jsparse._patterns.index_op import capacity_for
from jsparse.graph import _sorting
from jsparse.graph._graph import Graph
from jsparse.graph._making import num_nodes_of, require_distinct
from jsparse.graph._subgraphs import Subgraph
from jsparse.graph._walks import Walk, sampled


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Sample(Subgraph):
    """A `Subgraph` whose first nodes are the seeds, as a `NeighbourSampler` returns it.

    Attributes:
      seed_mask: A boolean for each of the first `batch_size` nodes, which is true for the seeds.
    """

    seed_mask: Array


def _as_generator(op: str, rng: Any) -> np.random.Generator:
    if isinstance(rng, Array):
        raise TypeError(f"{op}: rng must be a NumPy Generator or an integer, got a JAX array")
    return np.random.default_rng(rng)


class NeighbourSampler:
    """Samples mini-batches from a large graph, as GraphSAGE does, with fixed shapes.

    Each seed draws `fanouts[0]` of the edges that it receives, uniformly and without replacement,
    or takes them all if it has no more. The nodes that this reaches for the first time then draw
    `fanouts[1]` edges, and so on. It runs on the host and compiles nothing. The time for a sample
    depends on the fan-outs, and not on the size of the graph. Threads may share a sampler.

    Args:
      g: The whole graph.
      fanouts: A number of edges for each hop, from the seeds outwards. -1 takes every edge.
      batch_size: The largest number of seeds in a sample.
      num_nodes, capacity: The numbers of nodes and edges to make room for in each sample. The
        defaults hold any sample, and are often several times what is needed.

    Example:
      >>> g = jsparse.graph.Graph([1, 2, 3, 4], [0, 0, 0, 1], num_nodes=5)
      >>> sampler = jsparse.graph.NeighbourSampler(g, fanouts=[2], batch_size=1)
      >>> sampler.sample([0], rng=0).graph
      Graph(num_nodes=3, count=2, capacity=2)
    """

    def __init__(
        self,
        g: Graph,
        fanouts: Sequence[int],
        batch_size: int,
        *,
        num_nodes: int | None = None,
        capacity: int | None = None,
    ) -> None:
        op = "NeighbourSampler"
        whole = num_nodes_of(op, g)
        if not is_known(g):
            raise TypeError(f"{op}: g is traced. Sample on the host, before the jitted step.")
        fanouts = as_ints(op, "fanouts", fanouts)
        if any(fanout < -1 for fanout in fanouts):
            raise ValueError(f"{op}: a fan-out is a number of edges or -1 for all, got {fanouts}")
        self._batch_size = as_int(op, "batch_size", batch_size)
        if self._batch_size < 1:
            raise ValueError(f"{op}: batch_size must be at least 1, got {batch_size}")
        side = g._edges(op).receivers
        # Copies, because a view would not outlive the donation of the graph.
        self._offsets, self._senders, self._order = (
            np.array(x, np.int32) for x in (side.offsets, side.others, side.order)
        )
        self._whole_sizes, degrees = (whole, g.capacity), np.diff(self._offsets)
        self._require_sound(op, degrees)
        most = int(degrees.max(initial=0))
        self._fanouts = np.array([most if k < 0 else min(k, most) for k in fanouts], np.int32)
        most_nodes, most_edges = self._bounds(np.sort(degrees)[::-1])
        num_nodes, capacity = as_capacity(op, num_nodes, "num_nodes"), as_capacity(op, capacity)
        self._num_nodes = most_nodes if num_nodes is None else num_nodes
        self._capacity = most_edges if capacity is None else capacity
        capacity_for(op, self._batch_size, self._num_nodes, "nodes", "num_nodes")
        self._spare_tables: list[np.ndarray] = []

    def _require_sound(self, op: str, degrees: np.ndarray) -> None:
        """The native walk trusts these buffers, which a damaged checkpoint may have supplied."""
        whole, count = self._whole_sizes[0], int(self._offsets[-1])
        rises = len(degrees) == whole and self._offsets.min() == 0 <= degrees.min(initial=0)
        if not rises or count > min(len(self._senders), len(self._order)):
            raise ValueError(f"{op}: the graph's indices were overwritten")
        _sorting.require_nodes(op, "senders", self._senders[:count], whole)

    def _bounds(self, degrees: np.ndarray) -> tuple[int, int]:
        """The most nodes and edges in a sample, from falling degrees. No node draws twice."""
        frontier, edges = self._batch_size, 0
        for fanout in self._fanouts:
            frontier = int(np.minimum(degrees[:frontier], fanout).sum(dtype=np.int64))
            edges += frontier
        widest = self._fanouts.max(initial=0)
        edges = min(edges, int(np.minimum(degrees, widest).sum(dtype=np.int64)))
        return max(min(self._batch_size + edges, len(degrees)), self._batch_size), edges

    def _nodes(self, op: str, name: str, nodes: Any) -> np.ndarray:
        whole = self._whole_sizes[0]
        if not is_known(nodes):
            raise TypeError(f"{op}: {name} is traced. Sample on the host, before the jitted step.")
        if (nodes := as_host_array(op, name, nodes)).dtype == bool:
            nodes = np.flatnonzero(as_flags(op, f"the mask of {name}", nodes, (whole,)))
        nodes = as_indices(op, name, nodes, 1)
        _sorting.require_nodes(op, name, nodes, whole)
        require_distinct(op, name, nodes)
        return nodes.astype(np.int32)

    def _sample(self, op: str, seeds: np.ndarray, rng: np.random.Generator) -> Sample:
        try:  # A table is as long as the graph, so each is used again, by one thread at a time.
            table = self._spare_tables.pop()
        except IndexError:
            table = np.full(self._whole_sizes[0], -1, np.int32)
        key = int(rng.integers(2**64, dtype=np.uint64))
        walk = Walk(self._offsets, self._senders, self._order, self._fanouts, seeds, table)
        parts = sampled(op, walk, key, self._num_nodes, self._capacity)
        self._spare_tables.append(table)
        seed_mask: Any = np.arange(self._batch_size) < len(seeds)
        return Sample(*parts, self._offsets[-1], self._whole_sizes, seed_mask)

    def sample(self, seeds: Any, rng: np.random.Generator | int | None) -> Sample:
        """Return a `Sample` around up to `batch_size` distinct seeds, in NumPy arrays.

        `rng` is a NumPy `Generator`, or a seed for one.

        Example:
          >>> g = jsparse.graph.Graph([1, 2, 3], [0, 1, 2], num_nodes=4)
          >>> sampler = jsparse.graph.NeighbourSampler(g, fanouts=[5, 5], batch_size=2)
          >>> sample = sampler.sample([1], np.random.default_rng(0))
          >>> sample.nodes.tolist(), sample.seed_mask.tolist()
          ([1, 2, 3, -1], [True, False])
        """
        op = "sample"
        if len(seeds := self._nodes(op, "seeds", seeds)) > self._batch_size:
            raise ValueError(
                f"{op}: there are {len(seeds)} seeds, but batch_size is {self._batch_size}"
            )
        return self._sample(op, seeds, _as_generator(op, rng))

    def epoch(
        self, nodes: Any, rng: np.random.Generator | int | None, *, shuffle: bool = True
    ) -> Iterator[Sample]:
        """Return an iterator over samples, in which each of `nodes` is a seed once.

        `nodes` is a list of distinct nodes, or a boolean for each node. The last sample may have
        fewer seeds, and has the same shapes as the others.

        Example:
          >>> g = jsparse.graph.Graph([1, 2, 3], [0, 1, 2], num_nodes=4)
          >>> sampler = jsparse.graph.NeighbourSampler(g, fanouts=[5], batch_size=2)
          >>> [sample.seed_mask.tolist() for sample in sampler.epoch([0, 1, 3], rng=0)]
          [[True, True], [True, False]]
        """
        op, size = "epoch", self._batch_size
        nodes, generator = self._nodes(op, "nodes", nodes), _as_generator(op, rng)
        if shuffle:
            generator.shuffle(nodes)
        starts = range(0, len(nodes), size)
        return (self._sample(op, nodes[at : at + size], generator) for at in starts)

"""Samples a graph's neighbourhoods in NumPy's memory, without XLA, so that nothing compiles."""

import ctypes
import itertools
from collections.abc import Sequence

import numpy as np

from jsparse._core import native_library

_INPUTS = "offsets", "senders", "order", "fanouts", "seeds", "table"
_SIZES = "hops", "n_seeds", "num_nodes", "capacity", "found_nodes", "found_edges"


class _Walk(ctypes.Structure):
    """`Walk` in src/sampling.cc."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in (*_INPUTS, "out")),
        ("key", ctypes.c_uint64),
        *((name, ctypes.c_int64) for name in _SIZES),
    )


def walk(
    inputs: Sequence[np.ndarray], key: int, num_nodes: int, capacity: int
) -> tuple[int, int, list[np.ndarray]]:
    """The numbers of nodes and edges that were found, and buffers that hold them if they fit.

    `inputs` are the contiguous int32 vectors that `_INPUTS` names, with every index in range. The
    buffers are the nodes and edges of the whole graph, and then the two sides of the sample's.
    """
    side = capacity, num_nodes + 1, capacity, capacity
    offsets = [0, *itertools.accumulate((num_nodes, capacity, *side, *side))]
    out = np.empty(offsets[-1], np.int32)
    sizes = len(inputs[3]), len(inputs[4]), num_nodes, capacity
    job = _Walk(*(x.ctypes.data for x in (*inputs, out)), key, *sizes)
    run = native_library.loaded().jsparse_sample_neighbours
    run.restype = ctypes.c_bool
    if not run(ctypes.byref(job)):
        raise MemoryError("there is no memory for the sample")
    return job.found_nodes, job.found_edges, [out[a:b] for a, b in itertools.pairwise(offsets)]

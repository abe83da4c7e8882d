"""Contents of files, and a bound on the memory that reading one takes."""

import contextlib
import tracemalloc

import numpy as np

BANNER = "%%MatrixMarket matrix coordinate real general\n"


TEXT = BANNER + "% A comment.\n2 3 2\n1 2 1.5\n2 1 -2e3\n"


ENTRIES = {(0, 1): 1.5, (1, 0): -2000}


DENSE = np.array([[[0, 1 / 3, 0], [2, 0, 3]], [[0, 0, 0], [0, 4, 0]]])


def mtx(kind, *lines):
    return "\n".join([f"%%MatrixMarket matrix {kind}", *lines, ""])


@contextlib.contextmanager
def taking_less_than(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()

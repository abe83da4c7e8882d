"""The pattern of whole diagonals. It follows from sizes alone, so it is always known."""

from collections.abc import Sequence

import numpy as np

from jsparse._patterns.host_build import Merged, merge_coordinates


def diagonal_length(shape: tuple[int, ...], offset: int) -> int:
    """It is negative for a diagonal that does not even touch a corner of the matrix."""
    return min(shape[0] + min(offset, 0), shape[1] - max(offset, 0))


def of_diagonals(shape: tuple[int, ...], offsets: Sequence[int]) -> Merged:
    """The entries are given one diagonal after another, each from its top."""
    runs: list[np.ndarray] = [np.zeros((2, 0), np.int32)]
    for offset in offsets:
        if (length := diagonal_length(shape, offset)) > 0:
            top = np.array([[max(-offset, 0)], [max(offset, 0)]], np.int32)
            runs.append(top + np.arange(length, dtype=np.int32))
    return merge_coordinates(np.concatenate(runs, axis=1), shape)

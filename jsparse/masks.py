"""Patterns for attention, as CSR matrices of True.

Each takes memory for its stored entries only. `a + b` is their union, and `a * b` their
intersection. They are built on the host, so they are constants under `jit`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jsparse._arrays import CsrArray
from jsparse._core._compat import eagerly
from jsparse._core.inputs import as_int, as_ints
from jsparse._core.limits import MAX_INDEX, require_index
from jsparse._ops.construct import sparse_csr_tensor

__all__ = ["block", "causal", "global_tokens", "sliding_window"]

_PIECE = 1 << 16


def _size(op: str, name: str, value: Any, least: int = 0) -> int:
    if (size := as_int(op, name, value)) < least:
        raise ValueError(f"{op}: {name} must be at least {least}, got {size}")
    require_index(op, name, size)
    return size


def _lengths(op: str, length: int, key_length: int | None) -> tuple[int, int]:
    length = _size(op, "length", length)
    return length, length if key_length is None else _size(op, "key_length", key_length)


def _runs(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and columns of rows that are each one run of columns."""
    crows = np.concatenate([[0], np.cumsum(counts)])
    cols = np.repeat((starts - crows[:-1]).astype(np.int32), counts)
    return crows, cols + np.arange(crows[-1], dtype=np.int32)


def _mask(crows: np.ndarray, cols: np.ndarray, n_keys: int) -> CsrArray:
    with eagerly():
        shape = len(crows) - 1, n_keys
        return sparse_csr_tensor(
            crows, cols, np.ones(len(cols), bool), shape, assume_canonical=True
        )


def _between(op: str, length: int, n_keys: int, bounds: Callable[[np.ndarray], Any]) -> CsrArray:
    """`bounds` takes where queries are among the keys, and gives the keys' starts and stops."""

    def runs(first: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        starts, stops = np.clip(bounds(np.arange(first, stop, dtype=np.int64)), 0, n_keys)
        return starts, np.maximum(stops - starts, 0)

    # A mask that could be too large is counted a piece at a time, before any of it is made.
    count, first = 0, n_keys - length
    for stop in range(n_keys, first, -_PIECE) if length * n_keys > MAX_INDEX else ():
        count += int(runs(start := max(stop - _PIECE, first), stop)[1].sum())
        require_index(op, f"the number of entries in the last {n_keys - start} rows", count)
    return _mask(*_runs(*runs(first, n_keys)), n_keys)


def causal(length: int, *, key_length: int | None = None) -> CsrArray:
    """Return the mask in which each query sees the keys up to and including its own position.

    It stores about half of all pairs. There are `length` queries, and as many keys unless
    `key_length` is given. In that case the last query is aligned with the last key.

    Example:
      >>> print(jsparse.masks.causal(4).to_dense().astype(int))
      [[1 0 0 0]
       [1 1 0 0]
       [1 1 1 0]
       [1 1 1 1]]
      >>> print(jsparse.masks.causal(2, key_length=4).to_dense().astype(int))
      [[1 1 1 0]
       [1 1 1 1]]
    """
    op = "causal"
    return _between(op, *_lengths(op, length, key_length), lambda at: (0 * at, at + 1))


def sliding_window(
    length: int, width: int, *, causal: bool = False, key_length: int | None = None
) -> CsrArray:
    """Return the mask in which each query sees a window of `width` keys.

    The window starts `width // 2` keys before the query, or if `causal` is true, it ends at the
    query. With `key_length`, the last query is aligned with the last key.

    Example:
      >>> print(jsparse.masks.sliding_window(4, 3).to_dense().astype(int))
      [[1 1 0 0]
       [1 1 1 0]
       [0 1 1 1]
       [0 0 1 1]]
    """
    op = "sliding_window"
    lengths, width = _lengths(op, length, key_length), _size(op, "width", width, 1)
    before = width - 1 if causal else width // 2
    return _between(op, *lengths, lambda at: (at - before, at - before + width))


def block(
    length: int, size: int, *, causal: bool = False, key_length: int | None = None
) -> CsrArray:
    """Return the mask in which each query sees the keys in its own block of `size` positions.

    If `causal` is true, it sees only those up to and including its own position. With `key_length`,
    the last query is aligned with the last key.

    Example:
      >>> print(jsparse.masks.block(4, 2).to_dense().astype(int))
      [[1 1 0 0]
       [1 1 0 0]
       [0 0 1 1]
       [0 0 1 1]]
    """
    op = "block"
    lengths, size = _lengths(op, length, key_length), _size(op, "size", size, 1)

    def bounds(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = at // size * size
        return starts, at + 1 if causal else starts + size

    return _between(op, *lengths, bounds)


def global_tokens(length: int, tokens: int | Sequence[int]) -> CsrArray:
    """Return the mask in which some tokens see all tokens, and are seen by all.

    `tokens` is either a list of their positions, or a number `n` that stands for the first `n`.

    Example:
      >>> print(jsparse.masks.global_tokens(4, [1]).to_dense().astype(int))
      [[0 1 0 0]
       [1 1 1 1]
       [0 1 0 0]
       [0 1 0 0]]
    """
    op = "global_tokens"
    length = _size(op, "length", length)
    listed = np.ndim(tokens) > 0
    given = set(as_ints(op, "tokens", tokens)) if listed else range(_size(op, "tokens", tokens))
    count = min(len(given), length)
    require_index(op, "the number of entries", count * (2 * length - count))
    chosen = np.array(sorted(given), np.int64)
    if chosen.size and not 0 <= chosen[0] <= chosen[-1] < length:
        raise ValueError(
            f"{op}: tokens must lie from 0 to {length - 1}, got {chosen[0]} to {chosen[-1]}"
        )
    is_global = np.isin(np.arange(length), chosen)
    crows, places = _runs(np.where(is_global, 0, length), np.where(is_global, length, chosen.size))
    return _mask(crows, np.concatenate([np.arange(length), chosen])[places], length)

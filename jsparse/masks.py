"""Patterns for attention, as CSR matrices of True.

Each takes memory for its stored entries only. `a + b` is their union, and `a * b` their
intersection. They are built on the host, so they are constants under `jit`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jsparse._arrays import CsrArray
from jsparse._inputs import as_int, as_ints
from jsparse._ops.construct import sparse_csr_tensor
from jsparse._patterns.derive import eagerly
from jsparse._patterns.tally import require_index

__all__ = ["block", "causal", "global_tokens", "sliding_window"]


def _size(op: str, name: str, value: Any, least: int = 0) -> int:
    if (size := as_int(op, name, value)) < least:
        raise ValueError(f"{op}: {name} must be at least {least}, got {size}")
    require_index(op, name, size)
    return size


def _positions(op: str, length: int, key_length: int | None) -> tuple[np.ndarray, int]:
    """Where each query is among the keys: the last query is at the last key."""
    length = _size(op, "length", length)
    n_keys = length if key_length is None else _size(op, "key_length", key_length)
    return np.arange(n_keys - length, n_keys, dtype=np.int64), n_keys


def _runs(op: str, starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and columns of rows that are each one run of columns."""
    crows = np.concatenate([[0], np.cumsum(counts)])
    require_index(op, "the number of entries", int(crows[-1]))
    cols = np.repeat((starts - crows[:-1]).astype(np.int32), counts)
    return crows, cols + np.arange(crows[-1], dtype=np.int32)


def _mask(crows: np.ndarray, cols: np.ndarray, n_keys: int) -> CsrArray:
    with eagerly():
        shape = len(crows) - 1, n_keys
        return sparse_csr_tensor(
            crows, cols, np.ones(len(cols), bool), shape, assume_canonical=True
        )


def _between(op: str, starts: np.ndarray, stops: np.ndarray, n_keys: int) -> CsrArray:
    starts, stops = np.clip(starts, 0, n_keys), np.clip(stops, 0, n_keys)
    return _mask(*_runs(op, starts, np.maximum(stops - starts, 0)), n_keys)


def causal(length: int, *, key_length: int | None = None) -> CsrArray:
    """Each query sees the keys up to its own position. That is half of all pairs.

    With `key_length`, here and below, the last query is at the last key.
    """
    position, n_keys = _positions("causal", length, key_length)
    return _between("causal", 0 * position, position + 1, n_keys)


def sliding_window(
    length: int, width: int, *, causal: bool = False, key_length: int | None = None
) -> CsrArray:
    """Each query sees `width` keys: from `width // 2` before it, or if `causal`, up to itself."""
    op = "sliding_window"
    (position, n_keys), width = _positions(op, length, key_length), _size(op, "width", width, 1)
    starts = position - (width - 1 if causal else width // 2)
    return _between(op, starts, starts + width, n_keys)


def block(
    length: int, size: int, *, causal: bool = False, key_length: int | None = None
) -> CsrArray:
    """Each query sees the keys in its own block of `size`: all, or if `causal`, up to itself."""
    op = "block"
    (position, n_keys), size = _positions(op, length, key_length), _size(op, "size", size, 1)
    starts = position // size * size
    return _between(op, starts, position + 1 if causal else starts + size, n_keys)


def global_tokens(length: int, tokens: int | Sequence[int]) -> CsrArray:
    """Some tokens see, and are seen by, all: the first `tokens`, or those listed."""
    op = "global_tokens"
    length = _size(op, "length", length)
    given = (
        range(_size(op, "tokens", tokens))
        if np.ndim(tokens) == 0
        else as_ints(op, "tokens", tokens)
    )
    chosen = np.unique(np.array(given, np.int64))
    if chosen.size and not 0 <= chosen[0] <= chosen[-1] < length:
        raise ValueError(
            f"{op}: tokens must lie from 0 to {length - 1}, got {chosen[0]} to {chosen[-1]}"
        )
    is_global = np.isin(np.arange(length), chosen)
    crows, places = _runs(
        op, np.where(is_global, 0, length), np.where(is_global, length, chosen.size)
    )
    return _mask(crows, np.concatenate([np.arange(length), chosen])[places], length)

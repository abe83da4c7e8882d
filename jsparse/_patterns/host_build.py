"""Sorts known indices and merges their duplicates, without compiling anything."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jsparse._core.host import with_padding
from jsparse._patterns import host
from jsparse._patterns.base import Pattern
from jsparse._patterns.coo import CooPattern
from jsparse._patterns.csr import CsrPattern
from jsparse._patterns.index_op import capacity_for
from jsparse.kernels.cpu import triplets


@dataclasses.dataclass(frozen=True)
class Merged:
    """Canonical buffers without padding, and which of the given entries make each of theirs."""

    kind: type[Pattern]
    buffers: host.Vectors
    extents: tuple[int, ...]
    order: np.ndarray | None = None  # The given entries, sorted. None if they came canonical.
    starts: np.ndarray | None = None  # Where each site's run begins. None if all are single.

    @property
    def count(self) -> int:
        return len(self.buffers[-1])

    def compressed(self) -> "Merged":
        buffers = host.compress_rows(self.buffers, self.extents)
        return dataclasses.replace(self, kind=CsrPattern, buffers=buffers)

    def pattern(self, capacity: int, beside: Any = None) -> Any:
        return host.placed(self.kind, self.buffers, self.extents, capacity, beside)

    def multiplicities(self) -> np.ndarray:
        """How many given entries each site has."""
        if self.order is None or self.starts is None:
            return np.ones(self.count, np.int64)
        return np.diff(self.starts, append=len(self.order))

    def slots(self, size: int) -> np.ndarray:
        """The site of each of `size` given entries, and -1 for those that did not count."""
        slots, sites = np.full(size, -1, np.int32), np.arange(self.count, dtype=np.int32)
        given = slice(self.count) if self.order is None else self.order
        slots[given] = np.repeat(sites, self.multiplicities())
        return slots

    def reduce(self, ufunc: np.ufunc, values: np.ndarray, dtype: Any = None) -> np.ndarray:
        """Each site's values, combined. `dtype` is that of the work, if there is any."""
        ordered = values[: self.count] if self.order is None else values.take(self.order, axis=0)
        if self.starts is None:
            return ordered
        with np.errstate(over="ignore", invalid="ignore"):
            return ufunc.reduceat(ordered, self.starts, axis=0, dtype=dtype)

    def sums(self, op: str, values: np.ndarray) -> np.ndarray:
        """Each site's sum, in 64 bits if there are duplicates, so that it can be checked."""
        sums = self.reduce(np.add, values, _widest(values.dtype))
        if self.starts is None or values.dtype.itemsize < 8:
            return sums
        if values.dtype.kind in "iu":
            is_lost = np.abs(self.reduce(np.add, values, np.float64) - sums) > 2.0**63
        elif (is_lost := ~np.isfinite(sums)).any():
            is_lost &= self.reduce(np.logical_and, np.isfinite(values))
        if is_lost.any():
            raise ValueError(
                f"{op}: the values at one position sum to more than {sums.dtype} holds"
            )
        return sums


def _widest(dtype: np.dtype) -> Any:
    if jnp.issubdtype(dtype, jnp.floating):
        return np.float64
    return {"b": np.bool_, "u": np.uint64, "c": np.complex128}.get(dtype.kind, np.int64)


def _sorted_by_axes(coordinates: Sequence[np.ndarray]) -> tuple[Any, Any, host.Vectors]:
    order = np.lexsort(coordinates[::-1])
    ordered = [axis.take(order).astype(np.int32) for axis in coordinates]
    starts = _starts(np.any([axis[1:] != axis[:-1] for axis in ordered], axis=0))
    return order, starts, tuple(axis if starts is None else axis.take(starts) for axis in ordered)


def _starts(changes: np.ndarray) -> np.ndarray | None:
    return None if changes.all() else np.flatnonzero(np.concatenate([[True], changes]))


def _sorted_by_keys(
    coordinates: Sequence[np.ndarray], widths: list[int]
) -> tuple[Any, Any, host.Vectors]:
    keys = coordinates[0].astype(np.int64)
    for axis, width in zip(coordinates[1:], widths[1:], strict=True):
        keys <<= width
        np.bitwise_or(keys, axis, out=keys, dtype=np.int64, casting="unsafe")
    if (keys[1:] > keys[:-1]).all():
        return None, None, tuple(axis.astype(np.int32, copy=False) for axis in coordinates)
    position_bits = len(keys).bit_length()
    if sum(widths) + position_bits < 64:  # NumPy sorts words much faster than it orders them.
        keys <<= position_bits
        keys |= np.arange(len(keys), dtype=np.int32)
        keys.sort()
        order = keys & ((1 << position_bits) - 1)
        keys >>= position_bits
    else:
        keys = keys.take(order := keys.argsort(kind="stable"))
    starts = _starts(keys[1:] != keys[:-1])
    keys = keys if starts is None else keys.take(starts)
    shifts = [*itertools.accumulate(widths[:0:-1], initial=0)][::-1]
    fields = zip(shifts, widths, strict=True)
    return order, starts, tuple((keys >> at).astype(np.int32) & ((1 << n) - 1) for at, n in fields)


def merge_coordinates(coordinates: Any, extents: tuple[int, ...]) -> Merged:
    """The COO form of coordinates that lie within `extents`."""
    widths = [max(extent - 1, 0).bit_length() for extent in extents]
    order, starts, distinct = (
        _sorted_by_keys(coordinates, widths) if sum(widths) < 64 else _sorted_by_axes(coordinates)
    )
    return Merged(CooPattern, distinct, extents, order, starts)


def merge_rows(lengths: np.ndarray, cols: np.ndarray, extents: tuple[int, ...]) -> Merged:
    """The CSR form of rows of these lengths, whose columns lie within `extents`."""
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    rises = np.ones(len(cols) + 1, bool)
    rises[1:-1] = cols[1:] > cols[:-1]
    rises[offsets] = True
    if rises.all():
        return Merged(CsrPattern, (offsets, cols.astype(np.int32, copy=False)), extents)
    return merge_coordinates((*host.expand_rows(lengths, extents[:-1]), cols), extents).compressed()


def assembled(
    op: str, coordinates: Any, values: np.ndarray, extents: tuple[int, ...], capacity: int | None
) -> tuple[CooPattern, np.ndarray] | None:
    """A large matrix's pattern and padded values, from the native library, if that can serve.

    It checks the coordinates on its way, and leaves the faults that it finds for NumPy to name.
    """
    if (merged := triplets.merge(coordinates, values, extents)) is None:
        return None
    count, shape = merged.count, (capacity_for(op, merged.count, capacity),)
    rows, cols = (with_padding(count, shape, np.int32, extent) for extent in extents)
    merged.write(rows, cols, sums := with_padding(count, shape, values.dtype))
    return host.adopted(CooPattern, (rows, cols), extents, count), sums

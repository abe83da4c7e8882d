"""The index kernels against NumPy and SciPy, at sizes that they share among threads."""

import jax
import numpy as np
import pytest

from jsparse.primitives import binary, indexing, indexing_patterns
from tests.helpers import on_cpu_backends
from tests.kernels.matrices import skewed

pytestmark = on_cpu_backends


def assert_equal(actual, expected):
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("size", "extents"),
    [
        *[(0, (3,)), (1, (1,)), (40, (3, 3)), (70_000, (300, 200))],
        # With an entry's position, these take 64, 64, 65 and 81 bits.
        *[(70_000, (2**24 - 1, 2**23)), (16, (0, 2**30, 2**30)), (70_000, (2**24, 2**23))],
        (70_000, (2**31 - 1, 5, 2**30)),
    ],
)
def test_sorting_and_merging(backend, size, extents):
    rng = np.random.default_rng(size)
    sites = np.stack([rng.integers(-1, n + 1, size, np.int32, False) for n in extents])
    inside = np.flatnonzero(((sites >= 0) & (sites < np.array(extents)[:, None])).all(0))

    def padded(kept):
        pairs = zip(kept, extents, strict=True)
        return [np.pad(axis, (0, size - len(axis)), constant_values=n) for axis, n in pairs]

    order = inside[np.lexsort(sites[::-1, inside])]
    source = np.pad(order, (0, size - len(order)), constant_values=-1)
    sorted_ = indexing_patterns.sort_coordinates(tuple(sites), extents=extents)
    assert_equal(sorted_, (source, len(order), padded(sites[:, order])))

    distinct, inverse = np.unique(sites[:, inside], axis=1, return_inverse=True)
    slots = np.full(size, -1)
    slots[inside] = inverse
    merged = indexing_patterns.merge_duplicates(tuple(sites), extents=extents)
    assert_equal(merged, (slots, distinct.shape[1], padded(distinct)))
    starts = np.searchsorted(slots[order], np.arange(size + 1))
    grouped = indexing_patterns.group_coordinates(tuple(sites), extents=extents)
    assert_equal(grouped, (merged, source, starts))

    in_order = indexing_patterns.sort_coordinates(sorted_[2], extents=extents)
    assert_equal(in_order, (np.where(source < 0, -1, np.arange(size)), *sorted_[1:]))


@pytest.mark.parametrize("shape", [(5, 3), (3000, 2500), (40_000, 30)])
def test_compressing_expanding_and_transposing(backend, shape):
    matrix = skewed(*shape)
    matrix.data = np.arange(matrix.nnz)

    def padded(buffer, fill):
        return np.pad(buffer.astype(np.int32), (0, 70), constant_values=fill)

    offsets, rows = matrix.indptr.astype(np.int32), padded(matrix.tocoo().row, shape[0])
    assert_equal(indexing_patterns.row_offsets(rows, n_rows=shape[0]), offsets)
    assert_equal(indexing_patterns.entry_rows(offsets, capacity=len(rows)), rows)
    mirror = matrix.tocsc()
    assert_equal(
        indexing_patterns.transpose_rows(
            offsets, padded(matrix.indices, shape[1]), n_cols=shape[1]
        ),
        (
            mirror.indptr,
            padded(mirror.indices, shape[0]),
            padded(mirror.data, -1),
            padded(mirror.tocoo().col, shape[1]),
        ),
    )


@pytest.mark.parametrize(
    ("size", "n_rows", "n_cols"),
    [
        (50_000, 900, 70),
        (270_000, 900, 50_000),
        # An entry's column, row and position take 65 bits.
        pytest.param(270_000, 2**22, 2**22, marks=pytest.mark.extended),
    ],
)
def test_transposing_rows_that_are_not_sorted(backend, size, n_rows, n_cols):
    rng = np.random.default_rng(0)
    rows, cols = np.sort(rng.integers(0, n_rows, size)), rng.integers(0, n_cols, size, np.int32)
    offsets, source = np.searchsorted(rows, np.arange(n_rows + 1)), np.argsort(cols, kind="stable")
    assert_equal(
        indexing_patterns.transpose_rows(offsets.astype(np.int32), cols, n_cols=n_cols),
        (np.searchsorted(cols[source], np.arange(n_cols + 1)), rows[source], source, cols[source]),
    )


@pytest.mark.parametrize("shape", [(5, 3), (3, 40_000), (30_000, 50)])
def test_uniting_rows_that_agree_in_places(backend, shape):
    rng, size, room = np.random.default_rng(0), shape[0] * shape[1], 60_000
    x = np.unique((size * rng.random(min(size, 50_000)) ** 2).astype(int))
    # The first half is shared, the third quarter has a few more, and the last is unrelated.
    extra = rng.integers(size // 2, size, len(x) // 100), rng.integers(size * 3 // 4, size, 9000)
    y = np.unique(np.concatenate([x[x < size * 3 // 4], *extra]))
    union = np.union1d(x, y)

    def padded(buffer, fill, capacity=room):
        return np.pad(buffer.astype(np.int32), (0, capacity - len(buffer)), constant_values=fill)

    def compressed(sites, capacity=room):
        offsets = np.searchsorted(sites // shape[1], np.arange(shape[0] + 1)).astype(np.int32)
        return offsets, padded(sites % shape[1], shape[1], capacity)

    *rows, x_slots, y_slots = indexing_patterns.unite_rows(
        *compressed(x), *compressed(y), n_cols=shape[1]
    )
    assert_equal(rows, compressed(union, 2 * room))
    assert_equal((x_slots, y_slots), [padded(np.searchsorted(union, v), -1) for v in (x, y)])
    values = [padded(v % 999, 7).astype(np.float32) for v in (x, y)]
    difference = binary.subtract(None, x_slots, values[0], y_slots, values[1], size=2 * room)
    expected = union % 999 * (1 * np.isin(union, x) - np.isin(union, y))
    assert_equal(difference, padded(expected, 0, 2 * room))


@pytest.mark.parametrize("size", [0, 3, 900])
def test_compacting(backend, size):
    keep = np.random.default_rng(0).random(1000) < 0.5
    source = np.pad(np.flatnonzero(keep), (0, 900), constant_values=-1)[:size]
    assert_equal(indexing_patterns.compact(keep, size=size), (source, keep.sum()))


@pytest.mark.parametrize(("block", "dtype"), [((), "f2"), ((), "f4"), ((), "f8"), ((3, 4), "f4")])
def test_moving_values_ignores_wild_positions(backend, block, dtype):
    rng = np.random.default_rng(0)
    values = rng.integers(-3, 4, (30_000, *block)).astype(dtype)
    places = rng.integers(-50, 30_050, 30_000, np.int32)
    valid = (places >= 0) & (places < 30_000)
    taken, summed = np.zeros_like(values), np.zeros_like(values)
    taken[valid] = values[places[valid]]
    np.add.at(summed, places[valid], values[valid])
    assert_equal(indexing.gather(places, values), taken)
    assert_equal(indexing.scatter_add(places, values, size=30_000), summed)

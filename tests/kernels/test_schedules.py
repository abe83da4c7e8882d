"""Products of frozen patterns, which follow schedules, against SciPy."""

import signal

import jax
import numpy as np
import pytest
import scipy.sparse

import jsparse
from jsparse._patterns.inspection import rows_for_products
from jsparse.kernels.cpu import schedules
from tests.helpers import needs_native
from tests.kernels.matrices import assert_exact, skewed, small_integers

pytestmark = needs_native


@jax.jit
def both_ways(a, operands):
    return [(a @ right, a.T @ left) for left, right in operands]


def assert_products(matrix, widths, dtype=np.float32, calls="scheduled_spmm"):
    a = jsparse.from_scipy(matrix, dtype, capacity=matrix.nnz + 5).freeze()
    operands = [[small_integers(n, w, seed=n).astype(dtype) for n in matrix.shape] for w in widths]
    assert f'kernel = "{calls}"' in both_ways.lower(a, operands).as_text()
    for actual, (left, right) in zip(both_ways(a, operands), operands, strict=True):
        assert_exact(actual, (matrix @ right, matrix.T @ left), dtype)


def scattered(n_rows, n_cols, entries):
    rng = np.random.default_rng(0)
    ends = (n_rows * rng.random(entries) ** 2).astype(int), rng.integers(n_cols, size=entries)
    return scipy.sparse.coo_array((np.ones(entries), ends), (n_rows, n_cols)).tocsr()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_width(instruction_set, dtype):
    assert_products(skewed(90, 1100), [1, 2, 3, 7, 8, 16, 17, 33, 64, 65, 100, 128, 300], dtype)


@pytest.mark.parametrize("n_cols", [2**16, 2**16 + 1])
def test_columns_on_both_sides_of_16_bits_and_far_operands(instruction_set, n_cols):
    matrix = scattered(9000, n_cols, 40_000).tolil()
    matrix[5, n_cols - 1] = 2
    assert_products(matrix.tocsr(), [1, 24, 64])


def test_a_row_or_column_that_is_much_of_the_pattern_is_shared_among_threads():
    for matrix in (skewed(6, 40_000), skewed(6, 40_000).T.tocsr()):
        assert_products(matrix, [1, 5], calls="spmm")


def test_a_column_that_is_most_of_the_pattern_is_transposed_only_once():
    matrix = skewed(6, 40_000).T.tocsr()
    assert_products(matrix, [1, 20], calls="spmm")
    a, x = jsparse.from_scipy(matrix).freeze(), jax.ShapeDtypeStruct((40_000, 100), np.float32)
    assert "transpose_rows" not in jax.jit(lambda a, x: a.T @ x).lower(a, x).as_text()


def test_a_tall_matrix_is_transposed_in_stripes():
    matrix = scattered(30_000, 300, 600_000)
    rows = rows_for_products("test", jsparse.from_scipy(matrix).freeze().pattern, float)
    assert rows.schedules[1][1] == 8 * 300  # The second word is the number of rows.
    assert_products(matrix, [1, 16])


def in_tiles(n_tiles, n_cols, density):
    """Runs of 1 to 9 rows with the same columns, and likewise of columns."""
    shared = np.random.default_rng(0).random((n_tiles, n_cols)) < density
    for axis, size in enumerate(shared.shape):
        shared = shared.repeat(np.arange(size) % 9 + 1, axis)
    matrix = scipy.sparse.csr_array(shared, dtype=float)
    matrix.data = small_integers(matrix.nnz).astype(float)
    return matrix


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tiles_of_every_height(instruction_set, dtype):
    assert_products(in_tiles(40, 27, 0.3), [1, 2, 7, 16, 17, 48, 64, 100, 300], dtype)


def test_tiles_with_long_rows_and_far_operands(instruction_set):
    assert_products(in_tiles(9, 4000, 0.06), [1, 3, 48])


def test_a_tile_lists_its_columns_once():
    matrix = scipy.sparse.kron(scattered(50, 900, 5000), np.ones((4, 1)), "csr")
    schedule = schedules.inspect(matrix.indptr, matrix.indices, 900, transposed=False)
    assert schedule.nbytes < 0.4 * 2 * matrix.nnz


def test_an_empty_pattern():
    assert_products(scipy.sparse.csr_array((4, 5)), [3], calls="spmm")


@pytest.mark.parametrize("shift", [0, 1], ids=["tiles", "rows"])
def test_long_rows_keep_their_precision(x32, instruction_set, shift):
    n, rows = 16_000, np.arange(20)[:, None]
    parts = np.full(20 * n, 0.1), (np.arange(n) + shift * rows).ravel(), n * np.arange(21)
    a = jsparse.from_scipy(scipy.sparse.csr_array(parts, (20, n + 20)), np.float32).freeze()
    for width in (1, 16, 128):
        np.testing.assert_allclose(a @ np.ones((n + 20, width), np.float32), 1600, rtol=6e-6)


def test_a_row_reads_no_value_or_dense_row_of_another():
    a = jsparse.from_scipy(scipy.sparse.eye_array(50, format="csr"), capacity=60).freeze()
    x = np.where(np.arange(50) == 7, np.inf, 1.0)
    np.testing.assert_array_equal(a._with_data(a.data.at[50:].set(np.nan)) @ x, x)


@pytest.mark.parametrize("transposed", [False, True])
def test_the_size_of_a_schedule_is_as_documented(transposed):
    for n, column_bytes in ((3000, 2), (70_000, 4)):
        matrix = scattered(n, n, 200_000)
        size = schedules.inspect(matrix.indptr, matrix.indices, n, transposed=transposed).nbytes
        assert size <= (column_bytes + 4 * transposed) * matrix.nnz + 16 * n + 1024


@pytest.mark.parametrize(
    ("offsets", "cols"), [([0, 2], [0, 3]), ([0, 2], [-1, 0]), ([0, 3], [0, 1]), ([1, 2], [0, 1])]
)
def test_a_corrupt_pattern_gets_no_schedule(offsets, cols):
    assert schedules.inspect(np.array(offsets), np.array(cols), 3, transposed=False) is None


def test_an_interrupt_while_inspecting_is_raised():
    n = 100_000
    offsets, cols = np.int32(10 * np.arange(n + 1)), np.int32(np.arange(10 * n) * 7919 % n)

    def inspect_until_interrupted():
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
        for _ in range(100):
            schedules.inspect(offsets, cols, n, transposed=True)

    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            inspect_until_interrupted()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)

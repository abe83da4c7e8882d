"""The native products: each instruction set, dtype and width, against SciPy."""

import mmap

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jsparse
from jsparse._core import native_library
from jsparse.nn import functional
from jsparse.tuning import NativeProductConfig, pin
from tests.helpers import needs_native
from tests.kernels.matrices import (
    all_products,
    assert_exact,
    corrupted,
    expected_products,
    skewed,
    small_integers,
)

pytestmark = [needs_native, pytest.mark.parametrize("backend", ["native"], indirect=True)]

WIDTHS = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 48, 64, 65, 100, 112, 128, 129, 256, 300]
products = jax.jit(all_products)


@jax.jit
def products_at_each_width(x, operands):
    return [all_products(x, left, right) for left, right in operands]


@jax.jit
def aggregated(graph, weights, x, g):
    out, pullback = jax.vjp(lambda w, x: functional.aggregate(graph.with_values(w), x), weights, x)
    return out, *pullback(g)


def problem(matrix, width, dtype=np.float32):
    left, right = (small_integers(n, width, seed=n) for n in matrix.shape)
    x = jsparse.from_scipy(matrix, dtype, capacity=matrix.nnz + 5)
    return (
        x,
        (left.astype(dtype), right.astype(dtype)),
        expected_products(matrix, left, right, x.capacity),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, jnp.bfloat16, np.float16])
def test_every_width(backend, instruction_set, dtype):
    arrays, operands, expected = zip(
        *(problem(skewed(37, 150), w, dtype) for w in WIDTHS), strict=True
    )
    for actual, wanted in zip(products_at_each_width(arrays[0], operands), expected, strict=True):
        assert_exact(actual, wanted, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize(("longest", "padding"), [(6, 0), (40, 0), (40, 20)])
def test_at_width_1_no_row_sees_its_neighbours(backend, instruction_set, dtype, longest, padding):
    rng = np.random.default_rng(0)
    mask = rng.random((200, 60)).argsort(1) < rng.integers(0, longest + 1, (200, 1))
    matrix = scipy.sparse.csr_array(mask, dtype=float)
    matrix.data[matrix.indptr[10:190:7]] = np.inf
    left, right = small_integers(200, 1), small_integers(60, 1)
    left[::50] = right[7] = np.nan
    x = jsparse.from_scipy(matrix, dtype, capacity=matrix.nnz + padding)
    expected = expected_products(matrix, left, right, x.capacity)
    assert_exact(products(x, left.astype(dtype), right.astype(dtype)), expected, dtype)


def test_every_float16_is_read_exactly(backend, instruction_set):
    numbers = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(1, -1)
    one = jsparse.sparse_csr_tensor([0, 1], [0], [1], dtype="float16")
    np.testing.assert_array_equal(one @ numbers, numbers)


@pytest.mark.parametrize(
    ("shape", "width"), [((3000, 2000), 1), ((2000, 3000), 150), ((6, 10**5), 20)]
)
def test_work_shared_among_threads(backend, instruction_set, shape, width):
    x, operands, expected = problem(skewed(*shape), width)
    for array in (x, x.to_sparse_coo(), x.freeze()):
        assert_exact(products(array, *operands), expected, np.float32)
    with pin("matmul", config=NativeProductConfig(transpose_first=False)):
        assert_exact(products(x, *operands), expected, np.float32)


@pytest.mark.parametrize(("width", "columns"), [(33, 32), (100, 32), (128, 64), (300, 128)])
def test_products_in_blocks_of_columns(backend, instruction_set, width, columns):
    x, operands, expected = problem(skewed(300, 200), width)
    config = NativeProductConfig(columns=columns, grain=1 << 14)
    with pin("matmul", config=config), pin("masked_matmul", config=config):
        assert_exact(products(x, *operands), expected, np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("heads", "width"), [(2, 1), (3, 7), (8, 8), (17, 13), (4, 32)])
def test_all_heads_at_once(backend, instruction_set, dtype, heads, width):
    matrix = skewed(300, 200)
    (rows, cols), stored = matrix.tocoo().coords, matrix.nnz
    graph = jsparse.from_scipy(matrix.tocoo(), capacity=stored + 5)
    shapes = (stored + 5, heads), (200, heads, width), (300, heads, width)
    weights, x, g = (small_integers(*shape, seed=len(shape)).astype(dtype) for shape in shapes)
    out, d_x = np.zeros_like(g), np.zeros_like(x)
    np.add.at(out, rows, weights[:stored, :, None] * x[cols])
    np.add.at(d_x, cols, weights[:stored, :, None] * g[rows])
    d_weights = np.pad((g[rows] * x[cols]).sum(2), [(0, 5), (0, 0)])
    assert_exact(aggregated(graph, weights, x, g), (out, d_weights, d_x), dtype)


def test_one_long_row_is_shared_out(backend):
    # After 2**24 a float32 sum swallows ones, so only sums that start afresh can count them.
    values = np.r_[2**24, np.ones(10**5 - 1)]
    x = jsparse.from_scipy(scipy.sparse.csr_array(values[None]), np.float32)
    counted = np.asarray(x @ np.ones((10**5, 64), np.float32)) - 2**24
    assert ((counted > 0.9 * 10**5) & (counted <= 10**5)).all()


@pytest.mark.parametrize("width", [1, 5, 40])
def test_wild_indices_reach_nothing_outside_the_buffers(backend, instruction_set, layout, width):
    x, (left, right), _ = problem(skewed(700, 900), width)
    x = jsparse.full_like(x if layout == "csr" else x.to_sparse_coo(), 1)
    for seed in range(4):
        # Sums of ones are whole numbers, which memory from elsewhere would hardly be.
        for result in products(corrupted(x, seed), np.ones_like(left), np.ones_like(right)):
            result = np.asarray(result)
            assert ((result >= 0) & (result <= x.capacity) & (result == np.round(result))).all()


def test_a_dense_operand_of_more_elements_than_int32_counts(backend):
    n_rows, width = 2**21 + 1, 1024
    try:
        memory = mmap.mmap(-1, 2 * n_rows * width, mmap.MAP_PRIVATE)  # Untouched pages are free.
    except (OSError, AttributeError):
        pytest.skip("4 GiB of address space could not be mapped")
    dense = np.frombuffer(memory, np.float16).reshape(n_rows, width)
    dense[-1] = np.arange(width)
    x = jsparse.sparse_csr_tensor([0, 1], [n_rows - 1], [2], dtype="float16")
    np.testing.assert_array_equal((x @ jax.device_put(dense, may_alias=True))[0], 2 * dense[-1])


def test_the_default_prefetch_follows_the_instruction_set(backend, instruction_set):
    a = jsparse.from_scipy(skewed(40, 40))
    (decision,) = jsparse.tuning.explain(lambda a, x: a @ x, a, np.ones((40, 8)))
    is_avx512 = native_library.active_instruction_set() == "avx512"
    assert decision.config.prefetch == (32 if is_avx512 else 16)

"""The thread-level helpers: their plain meaning against NumPy, their lowering, and their errors."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import ShapeDtypeStruct

from jsparse import pallas
from jsparse._core import _compat
from jsparse.kernels import grids
from jsparse.tuning import UnsupportedError
from tests.helpers import mosaic_kernels
from tests.kernels.matrices import small_integers

WILD = np.int32([2, -1, 0, 3, 2**31 - 1, -(2**31), 1])


def take_rows(rows, x, **how):
    def kernel(rows, x, out):
        (part, _), i = pallas.block(), pallas.thread()
        vector = pallas.load(x, (pallas.load(rows, i), part), 4, other=9)
        pallas.store(out, (i, part), vector)

    result = ShapeDtypeStruct((len(rows), x.shape[1]), x.dtype)
    return pallas.launch(kernel, [rows, x], result, grid=(3, 1), name="jsparse_take", **how)


def taken(rows, x):
    return np.where(((rows >= 0) & (rows < len(x)))[:, None], x[rows % len(x)], 9)


@pytest.mark.parametrize(("width", "dtype"), [(8, "f4"), (7, jnp.bfloat16), (10, "i4"), (0, "f8")])
def test_accesses_out_of_range_read_the_constant_and_write_nothing(width, dtype):
    x = small_integers(3, width).astype(dtype)
    np.testing.assert_array_equal(take_rows(WILD, x), taken(WILD, x))


def test_a_vector_index_that_would_overflow_is_out_of_range():
    def kernel(x, out):
        pallas.store(out, pallas.thread(), pallas.load(x, 2**30 + pallas.thread(), 4, other=9))

    assert pallas.launch(kernel, [np.ones(4)], jnp.zeros(4), grid=1).tolist() == [9] * 4


def test_nested_vmaps_batch_any_operands():
    rows, x = np.stack([WILD, WILD[::-1]], 1), small_integers(3, 5, 8)
    inner = jax.vmap(take_rows, (1, None))
    expected = [[taken(some, table) for some in rows.T] for table in x.swapaxes(0, 1)]
    np.testing.assert_array_equal(jax.vmap(inner, (None, 1))(rows, x), expected)


def test_an_array_as_the_result_is_updated_under_vmap_and_left_unchanged():
    def kernel(place, out):
        pallas.store(out, pallas.load(place, 0), 7, where=pallas.thread() == 0)

    start = jnp.arange(3.0)
    marked = jax.vmap(lambda i: pallas.launch(kernel, [i], start, grid=1))(np.int32([[0], [2]]))
    assert (marked.tolist(), start.tolist()) == ([[7, 1, 2], [0, 1, 7]], [0, 1, 2])


def test_an_element_that_no_thread_writes_is_nan():
    out = pallas.launch(
        lambda out: pallas.store(out, 0, 1), [], ShapeDtypeStruct((2,), "f4"), grid=1
    )
    np.testing.assert_array_equal(out, [1, np.nan])


def test_each_thread_has_its_own_steps_and_stores_only_in_them():
    def kernel(steps, out, last):
        def step(i, total):
            pallas.when(i != 1, lambda _: pallas.store(out, (pallas.thread(), i), 1))
            return total + i

        total = pallas.loop(pallas.load(steps, pallas.thread()), step, pallas.full(2, 0, "i4"))
        pallas.store(last, (pallas.thread(), 0), total)

    steps, results = np.int32([3, -5, 1, 4]), [jnp.zeros((4, 4)), jnp.zeros((4, 2))]
    marks, totals = pallas.launch(kernel, [steps], results, grid=1)
    np.testing.assert_array_equal(marks, (np.arange(4) < steps[:, None]) & (np.arange(4) != 1))
    assert totals.tolist() == [[3, 3], [0, 0], [0, 0], [6, 6]]


def test_each_of_many_blocks_has_shared_memory_of_its_own():
    def kernel(x, out, shared):
        (block,), i = pallas.block(), pallas.thread()
        pallas.copy_to_shared(x, (block, i), shared, i, 1)
        pallas.barrier()
        pallas.store(
            out, (block, i), pallas.team_reduce(jnp.maximum, pallas.load(shared, 127 - i), 8)
        )

    x, shared = np.random.default_rng(0).random((2051, 128)), [ShapeDtypeStruct((128,), "f8")]
    out = pallas.launch(kernel, [x], ShapeDtypeStruct(x.shape, x.dtype), grid=len(x), shared=shared)
    np.testing.assert_array_equal(out, x[:, ::-1].reshape(-1, 16, 8).max(2).repeat(8, 1))


def test_each_warp_multiplies_its_own_matrices():
    def kernel(a, b, out):
        warp, i, j = pallas.thread() >> 5, pallas.thread() >> 2 & 7, pallas.thread() & 3
        left = [pallas.load(a, (warp, 4 * i + row, j), 8) for row in range(4)]
        right = pallas.transpose([pallas.load(b, (warp, 8 * j + row, i), 3) for row in range(8)])
        for row, sums in enumerate(pallas.mma([pallas.full(6, 1, "f4")] * 4, left, right)):
            pallas.store(out, (warp, 4 * i + row, j), sums)

    a, b = small_integers(4, 32, 32), small_integers(4, 32, 24, seed=1)
    operands = [x.astype(jnp.bfloat16) for x in (a, b)]
    out = pallas.launch(kernel, operands, ShapeDtypeStruct(b.shape, "f4"), grid=1)
    np.testing.assert_array_equal(out, 1 + a @ b)


def test_a_buffer_of_more_than_two_to_the_31_numbers_lowers():
    def on_gpu(rows, x):
        return take_rows(rows, x, interpret=False)

    assert mosaic_kernels(on_gpu, WILD, ShapeDtypeStruct((2**30, 12), "f4")) == {"take"}


def test_launches_beyond_the_card_are_refused(monkeypatch):
    def launch(grid=1, shared=1, **how):
        memory = [ShapeDtypeStruct((shared,), "f4")]
        return pallas.launch(lambda *_: None, [], jnp.zeros(1), grid=grid, shared=memory, **how)

    with pytest.raises(UnsupportedError, match="2147483647 blocks at most"):
        launch(grid=(2**16, 2**15))
    monkeypatch.setattr(grids, "assumed_gpu", lambda: "NVIDIA L4")
    with pytest.raises(UnsupportedError, match="101376 bytes of shared memory at most"):
        launch(shared=26_000)
    monkeypatch.setattr(_compat, "LEAST_MOSAIC_CAPABILITY", 9.0)
    with pytest.raises(UnsupportedError, match="compute capability 9.0, and this GPU has 8.9"):
        launch(interpret=False)


def test_a_grid_may_be_of_numpy_integers():
    def kernel(out):
        pallas.store(out, pallas.block()[0], 1, where=pallas.thread() == 0)

    assert pallas.launch(kernel, [], jnp.zeros(3), grid=np.prod([1, 2])).tolist() == [1, 1, 0]


def vectors(count, length, dtype="f4"):
    return [pallas.full(length, 0, dtype)] * count


@pytest.mark.parametrize(
    ("kernel", "error", "message"),
    [
        (lambda x, out: pallas.store(x, (0, 0), 1), TypeError, "not operand ones"),
        (lambda x, out: pallas.load(out, 0), TypeError, "not result ones"),
        (
            lambda x, out: pallas.load(jnp.ones(2), 0),
            TypeError,
            "a buffer that the kernel was given",
        ),
        (lambda x, out: pallas.load(x, 0), IndexError, r"\(2, 2\) cannot take 1 indices"),
        (lambda x, out: pallas.load(x, (0, 0.5)), TypeError, "an index must be int32"),
        (lambda x, out: pallas.load(x, (0, pallas.full(2, 0))), TypeError, "got a vector of 2"),
        (lambda x, out: pallas.load(x, (0, 0), where=1), TypeError, "where must be bool"),
        (lambda x, out: pallas.load(x, (0, 0), 0), ValueError, "count must be a positive int"),
        (lambda x, out: pallas.team_reduce(jnp.add, 1, 3), ValueError, "a power of two"),
        (lambda x, out: pallas.mma(*[vectors(1, 2)] * 3), ValueError, "an even number"),
        (lambda x, out: pallas.mma(*[vectors(2, 2)] * 3), ValueError, "total must be 2 x 4"),
    ],
)
def test_misuse_is_named(kernel, error, message):
    with pytest.raises(error, match=message):
        pallas.launch(kernel, [np.ones((2, 2))], jnp.zeros(2), grid=1)


def test_a_helper_outside_a_kernel_says_so():
    with pytest.raises(RuntimeError, match="thread: it works only in a kernel"):
        pallas.thread()
